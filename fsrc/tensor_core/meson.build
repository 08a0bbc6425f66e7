plain = ['tensor_units.f90']
modules = {
  'tensor_core': {
    'routines': ['tensor_product', 'fused_product'],
    'bits': ['64'],
    # Every rounding is spelled out there. Without traps, AINT becomes a vector instruction.
    'flags': ['-ffp-contract=off', '-fno-trapping-math', '-fno-loop-unroll-and-jam'],
  },
  'double_double': {'routines': ['double_double_product'], 'bits': ['64'], 'flags': ['-ffp-contract=off']},
}

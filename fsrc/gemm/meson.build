plain = ['gemm_plan.f90']
modules = {
  'gemm_loops': {},
  # Both passes copy the inner loop, and the copies no longer fit the registers.
  'gemm_tile': {'flags': ['-fno-loop-unroll-and-jam', '-fno-version-loops-for-strides']},
  'gemm_pack': {},
  'gemm_blocks': {},
  'gemm_vector': {'flags': ['-fno-loop-unroll-and-jam']},
  'gemm_threads': {},
  'gemm': {'routines': ['gemm', 'cache_blocks']},
}

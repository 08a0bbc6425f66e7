modules = {
  'probes': {'routines': ['stream', 'peak', 'empty_loop'], 'bits': ['64'], 'flags': ['-fno-loop-unroll-and-jam']},
}

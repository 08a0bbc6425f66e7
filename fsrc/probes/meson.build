modules = {
  'probes': {'routines': ['stream', 'peak', 'empty_loop'], 'bits': ['64'], 'flags': ['-fno-loop-unroll-and-jam']},
  # Packing scalars into vectors would measure the peak again.
  'ceilings': {'routines': ['ceiling_rate'], 'bits': ['64'], 'flags': ['-fno-tree-slp-vectorize', '-fno-loop-unroll-and-jam']},
}

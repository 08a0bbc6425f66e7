modules = {
  'axpy': {'routines': ['axpy', 'axpy_batch'], 'flags': ['-funroll-loops'], 'includes': files('axpy_loops.f90')},
}

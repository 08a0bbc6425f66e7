plain = ['requests.f90', 'system_calls.f90', 'scheduling.f90', 'teams.f90']
modules = {
  'precision': {},
  'transposes': {},
  'matrices': {},
  'blas_calls': {},
  'first_touch': {'routines': ['first_touch']},
}

plain = ['gemm_problem.f90', 'gemm_plan.f90', 'gemm_division.f90']
# The first two passes copy an inner loop, and the result no longer fits the registers. The last flag lets
# arithmetic under a mask be vectorised, and changes no result.
tight = ['-fno-loop-unroll-and-jam', '-fno-version-loops-for-strides', '-fno-trapping-math']
modules = {
  'gemm_loops': {},
  'gemm_grid': {'includes': files('tile_shapes.fypp')},
  'gemm_short_tile': {'flags': tight, 'prefetches': true},
  'gemm_tile': {
    'prefetches': true,
    'includes': files('tile_shapes.fypp'),
    # Four steps a turn, with the same sums. Fewer instructions pay whenever another thread shares the core.
    'flags': tight + [
      '-funroll-loops', '-fno-web', '--param=max-unroll-times=4', '--param=max-unrolled-insns=400',
      '--param=max-average-unrolled-insns=400',
    ],
  },
  'gemm_dot_tile': {'flags': tight, 'prefetches': true},
  'gemm_vector': {'flags': tight},
  'gemm_panels': {},
  'gemm_pack': {},
  'gemm_updates': {'flags': tight},
  'gemm_short_dots': {'flags': tight},
  'gemm_small_a': {'flags': tight},
  'gemm_costs': {},
  'gemm_choice': {},
  'gemm_recall': {},
  'gemm_strips': {},
  'gemm_blocks': {},
  'gemm_dots': {},
  'gemm_brief': {},
  'gemm_threads': {},
  'gemm_variants': {},
  'gemm_batches': {},
  'gemm': {'routines': ['gemm', 'plan_gemm', 'cost_gemm']},
}

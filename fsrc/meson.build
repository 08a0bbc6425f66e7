# The ISA table, best first: the first row whose features the CPU has is the one that runs.
#   vector_bytes            the width of a register
#   vectors, columns        GEMM's register tile is so many vectors high, and so many columns wide
#   dot_rows, dot_columns   its tile of dot products
#   l1_percent, l2_percent  how much of L1 a panel of B takes, and of L2 a block of A
#   strip_columns           up to so many columns of C, strips read a column-major A of any size
#   strip_l2_percent        or else how much of L2 all three operands may take
#   strips_read_b_across    1 if they may then read a row-major B too
#   ..._depth               the columns of an A from memory that strips read at a time: for one pass over B,
#                           for several, for several with prefetching, and where the columns fall in the same cache sets
#   prefetch_l2_percent     strips prefetch an operand that is larger than so much of L2
#   deep_l2_percent         strips take hundreds of columns at a time from an A within so much of L2
#   rows_to_pack_b          for fewer rows of A, a row-major B that lies in L3 is read in place
#   ..._costs               cycles for each count in gemm/gemm_costs.fypp, which bench/fit_gemm.py fits
# The numbers of avx2 are from a Zen 3. Those of avx512's strips, tiles and dots are from an Emerald Rapids.
# The rest are estimates.
isa_table = [
  {
    'name': 'avx512', 'family': 'x86_64',
    'features': ['avx512f', 'avx512vl', 'avx512dq', 'avx512bw', 'avx2', 'fma'],
    'flags': ['-mprefer-vector-width=512'],
    'sizes': {'vector_bytes': 64, 'vectors': 3, 'columns': 8,
              'dot_rows': 4, 'dot_columns': 6, 'l1_percent': 44, 'l2_percent': 50,
              'strip_columns': 128, 'strip_l2_percent': 200, 'strips_read_b_across': 1,
              'one_pass_depth': 32, 'usual_strip_depth': 48, 'cold_strip_depth': 48, 'crowded_strip_depth': 32,
              'prefetch_l2_percent': 50, 'deep_l2_percent': 50, 'rows_to_pack_b': 0,
              'tile_costs': '[0, 0.4, 3, 5.5, 0, 0, 6.5, 10, 1.45, 0, 0, 0.7, 60, 0, 0, 0, 0]',
              'dot_costs': '[0, 2.1, 8.2, 1.4, 0, 0, 0, 0, 0]',
              'column_costs': '[0, 0.8, 3.6, 0, 1.45, 0, 0, 0]',
              'update_costs': '[0, 0.6, 1.5, 40, 6.5, 1.45, 0.3, 0, 20, 2, 30, 0, 0, 0]',
              'short_dot_costs': '[0, 2.52, 5, 10, 0, 0, 0]',
              'small_a_costs': '[0, 0.6, 1.5, 20, 1.45, 0, 0, 0]'},
  },
  {
    'name': 'avx2', 'family': 'x86_64',
    'features': ['avx2', 'fma'],
    'flags': ['-mno-avx256-split-unaligned-load', '-mno-avx256-split-unaligned-store'],
    'sizes': {'vector_bytes': 32, 'vectors': 2, 'columns': 6,
              'dot_rows': 3, 'dot_columns': 4, 'l1_percent': 56, 'l2_percent': 50,
              'strip_columns': 0, 'strip_l2_percent': 25, 'strips_read_b_across': 0,
              'one_pass_depth': 24, 'usual_strip_depth': 112, 'cold_strip_depth': 56, 'crowded_strip_depth': 112,
              'prefetch_l2_percent': 1600, 'deep_l2_percent': 15, 'rows_to_pack_b': 56,
              'tile_costs': '[402, 0.491, 0.481, 0.338, 10.5, 0, 2.08, 1.79, 0.579, 8.84, 0.222, 0.682, 58.4, 0, 1.03, 0.793, 1.92]',
              'dot_costs': '[290, 0.704, 5.6, 1.37, 0.173, 0, 0.132, 0.338, 1.34]',
              'column_costs': '[316, 0.901, 6.06, 0.383, 0, 0.734, 0.364, 0.654]',
              'update_costs': '[363, 0.162, 0.85, 22.3, 3.36, 0.784, 0.622, 6.62, 19.1, 0.837, 0, 0.803, 0.208, 1.89]',
              'short_dot_costs': '[203, 0.985, 1.68, 18.6, 0.746, 1.53, 0]',
              'small_a_costs': '[294, 0.466, 0.732, 13.5, 3.79, 0.403, 0.773, 0]'},
  },
  {
    'name': 'neon', 'family': 'aarch64', 'features': [], 'flags': [],
    'sizes': {'vector_bytes': 16, 'vectors': 4, 'columns': 5,
              'dot_rows': 4, 'dot_columns': 4, 'l1_percent': 32, 'l2_percent': 50,
              'strip_columns': 0, 'strip_l2_percent': 25, 'strips_read_b_across': 0,
              'one_pass_depth': 20, 'usual_strip_depth': 112, 'cold_strip_depth': 112, 'crowded_strip_depth': 112,
              'prefetch_l2_percent': 50, 'deep_l2_percent': 50, 'rows_to_pack_b': 0,
              'tile_costs': '[0, 0.4, 3, 5.5, 0, 0, 2, 10, 1.45, 0, 0, 0.7, 60, 0, 0, 0, 0]',
              'dot_costs': '[0, 0.9, 8.2, 1.4, 0, 0, 0, 0, 0]',
              'column_costs': '[0, 0.8, 3.6, 0, 1.45, 0, 0, 0]',
              'update_costs': '[0, 0.6, 1.5, 40, 2, 1.45, 0.3, 0, 20, 2, 30, 0, 0, 0]',
              'short_dot_costs': '[0, 1.08, 5, 10, 0, 0, 0]',
              'small_a_costs': '[0, 0.6, 1.5, 20, 1.45, 0, 0, 0]'},
  },
  {
    'name': 'baseline', 'family': 'any', 'features': [], 'flags': [],
    'sizes': {'vector_bytes': 16, 'vectors': 2, 'columns': 4,
              'dot_rows': 2, 'dot_columns': 4, 'l1_percent': 50, 'l2_percent': 50,
              'strip_columns': 0, 'strip_l2_percent': 25, 'strips_read_b_across': 0,
              'one_pass_depth': 20, 'usual_strip_depth': 112, 'cold_strip_depth': 112, 'crowded_strip_depth': 112,
              'prefetch_l2_percent': 50, 'deep_l2_percent': 50, 'rows_to_pack_b': 0,
              'tile_costs': '[0, 0.4, 3, 5.5, 0, 0, 2, 10, 1.45, 0, 0, 0.7, 60, 0, 0, 0, 0]',
              'dot_costs': '[0, 0.9, 8.2, 1.4, 0, 0, 0, 0, 0]',
              'column_costs': '[0, 0.8, 3.6, 0, 1.45, 0, 0, 0]',
              'update_costs': '[0, 0.6, 1.5, 40, 2, 1.45, 0.3, 0, 20, 2, 30, 0, 0, 0]',
              'short_dot_costs': '[0, 1.08, 5, 10, 0, 0, 0]',
              'small_a_costs': '[0, 0.6, 1.5, 20, 1.45, 0, 0, 0]'},
  },
]

# Each folder's meson.build lists its `plain` sources, and the `modules` that are generated once per
# ISA and precision. A module may have `flags` of its own, `routines` that Python calls, files that it
# `includes`, and fewer `bits` than both precisions, and may say that it `prefetches`. A folder may use
# those before it.
folders = [
  'core',
  'probes',
  'axpy',
  'gemm',
  'attention',
  'spmv',
  'tensor_core',
]

# meson starts Python twice for each library, which can cost more than compiling it. So a run of
# modules that need nothing of their own is one batch, and a batch is one library for each ISA.
plain_sources = []
batches = []
ordinary = []
routines = []
foreach folder : folders
  plain = []
  subdir(folder)
  foreach name : plain
    plain_sources += files(folder / name)
  endforeach
  foreach name, module : modules
    module = {'name': name, 'folder': folder, 'flags': [], 'routines': [], 'includes': [], 'bits': ['64', '32'], 'prefetches': false} + module
    if module['flags'] == [] and not module['prefetches']
      ordinary += module
    else
      batches += ordinary == [] ? [[module]] : [ordinary, [module]]
      ordinary = []
    endif
    foreach routine : module['routines']
      routines += ':'.join(name, routine, ','.join(module['bits']))
    endforeach
  endforeach
endforeach
batches += ordinary == [] ? [] : [ordinary]

fortran = meson.get_compiler('fortran')
if fortran.get_id() != 'gcc'
  error('objblas is written for gfortran, but the Fortran compiler is', fortran.get_id(), '- set FC=gfortran.')
endif
# Older ones lack omp_pause_resource_all and -fno-version-loops-for-strides.
if fortran.version().version_compare('<9')
  error(
    'objblas needs gfortran 9 or later, and this is', fortran.version(), '- set FC and CC to a newer GCC:',
    'gcc-toolset on RHEL, a gcc module on a cluster, or gcc and gfortran from conda-forge.',
  )
endif
checked = get_option('checked')
family = host_machine.cpu_family()
openmp = dependency('openmp', language: 'fortran')
fypp = [python, '-m', 'fypp', '--line-length=1000']

# A site's -mavx2 outlives a later -march, so the extensions are switched off by name as well.
portable = {
  'x86_64': ['-march=x86-64', '-mtune=generic', '-mno-sse3'],
  'aarch64': ['-march=armv8-a'],
}.get(family, [])
fortran_flags = portable + [
  '-std=f2018', '-ffree-line-length-none', '-fno-fast-math', '-fno-semantic-interposition',
  # A short loop that becomes a call to memcpy costs more than the copy.
  '-fno-tree-loop-distribute-patterns',
  # Pointers here aim at the caller's arrays, which outlive every call.
  '-Wno-target-lifetime',
  # All routines have one interface, whatever each needs of it.
  '-Wno-unused-dummy-argument',
]
fortran_flags += checked ? ['-Og', '-fcheck=bounds,pointer,do'] : ['-O3']

# Fortran has no prefetch, so link-time optimisation inlines one from C, a module at a time. gfortran
# compiles the C too, since both must come from one version of GCC. Failing that, there is none.
prefetch = files('core/prefetch.c')
inlining = [fortran.cmd_array(), '-r', '-nostdlib', '-flto', '-flto-partition=one', '-flinker-output=nolto-rel', '-fPIC', '-O3']
inlining += ['-fno-semantic-interposition', '-w']  # the C compiler would warn of the linker's flag
can_prefetch = not checked and run_command(
  inlining, prefetch, '-o', meson.current_build_dir() / 'prefetch_trial.o', check: false,
).returncode() == 0
if not can_prefetch and not checked
  warning('This gfortran lacks link-time optimisation, so the kernels will not prefetch.')
endif

shared = static_library(
  'shared', plain_sources,
  # A vector load of fields that were just stored one by one must wait for those stores.
  fortran_args: fortran_flags + ['-fno-tree-slp-vectorize'], dependencies: openmp, pic: true,
)

libraries = [shared]
inlined = []
isa_names = []
isa_tests = []
isa_facts = []
foreach isa : isa_table
  if not checked and isa['family'] not in [family, 'any']
    continue
  endif
  isa_flags = []
  tests = ['1']
  if not checked
    isa_flags += isa['flags']
    foreach feature : isa['features']
      isa_flags += '-m' + feature
      tests += f'__builtin_cpu_supports("@feature@")'
    endforeach
  endif
  sizes = isa['sizes']
  isa_names += isa['name']
  isa_tests += ' && '.join(tests)
  isa_facts += '@0@:@1@:@2@:@3@'.format(isa['name'], sizes['vector_bytes'], sizes['vectors'], sizes['columns'])

  definitions = ['-Dcan_prefetch=@0@'.format(can_prefetch.to_int())]
  foreach name, size : sizes
    definitions += f'-D@name@=@size@'
  endforeach
  earlier = [shared]
  foreach batch : batches
    sources = {}
    foreach module : batch
      foreach bits : module['bits']
        tag = '@0@_fp@1@'.format(isa['name'], bits)
        name = module['name'] + '_' + tag
        sources += {name: custom_target(
          input: module['folder'] / module['name'] + '.fypp', output: name + '.f90', depend_files: module['includes'],
          command: [fypp, definitions, f'-Dtag="@tag@"', f'-Dbits=@bits@', '@INPUT@', '@OUTPUT@'],
        )}
      endforeach
    endforeach
    generated = []
    foreach name, source : sources
      generated += source
    endforeach
    inlines = batch[0]['prefetches'] and can_prefetch
    library = static_library(
      batch[0]['name'] + '_' + isa['name'], generated,
      fortran_args: fortran_flags + isa_flags + batch[0]['flags'] + (inlines ? ['-flto'] : []),
      link_with: earlier, dependencies: openmp, pic: true,
    )
    if inlines  # linked ahead of the library, which then serves only to order the modules
      foreach name, source : sources
        inlined += custom_target(
          input: [library.extract_objects(source), prefetch], output: name + '.o',
          command: [inlining, portable, isa_flags, '@INPUT@', '-o', '@OUTPUT@'],
        )
      endforeach
    endif
    earlier += library
    libraries += library
  endforeach
endforeach

dispatch = custom_target(
  input: 'core/dispatch.fypp', output: 'dispatch.f90',
  command: [
    fypp, '-Disas="@0@"'.format(' '.join(isa_names)), '-Droutines="@0@"'.format(' '.join(routines)),
    '@INPUT@', '@OUTPUT@',
  ],
)
boundary = static_library(
  'boundary', dispatch, 'core/boundary.f90',
  fortran_args: fortran_flags, link_with: libraries, dependencies: openmp, pic: true,
)

facts = configuration_data()
facts.set('ISA_TESTS', ', '.join(isa_tests))
facts.set_quoted('ROUTINES', ' '.join(routines))
facts.set_quoted('ISA_FACTS', ' '.join(isa_facts))
facts.set_quoted('COMPILER', 'gfortran ' + fortran.version() + (checked ? ' (checked)' : ''))
configure_file(output: 'build_facts.h', configuration: facts)
layout = custom_target(
  input: plain_sources, output: 'layout.h', capture: true,
  command: [python, files('core/export_layout.py'), '@INPUT@'],
)

numpy_paths = run_command(
  python, '-c', 'import numpy, numpy.f2py as f; print(numpy.get_include()); print(f.get_include())',
  check: true,
).stdout().strip().split('\n')
wrapper = custom_target(
  input: 'core/extension.pyf', output: '_extensionmodule.c',
  command: [python, '-m', 'numpy.f2py', '@INPUT@', '--build-dir', '@OUTDIR@', '--quiet'],
)
python.extension_module(
  '_extension', wrapper, layout, numpy_paths[1] / 'fortranobject.c', 'core/workspace.c', 'core/pool.c', 'core/transpose.c',
  inlined,
  include_directories: 'core',
  # Plain flags, since meson refuses include directories in a virtual environment in the checkout.
  c_args: portable + ['-I' + numpy_paths[0], '-I' + numpy_paths[1]],
  link_args: ['-Wl,-Bsymbolic-functions'],  # so that one module calls another directly
  link_with: boundary, link_language: 'fortran', dependencies: [openmp, dependency('threads'), meson.get_compiler('c').find_library('dl')],
  subdir: 'objblas/kernels', install: true,
)
python.extension_module('_quick_call', 'core/quick_call.c', c_args: portable, subdir: 'objblas/kernels', install: true)

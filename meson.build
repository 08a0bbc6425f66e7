project(
  'objblas',
  'c',
  version: '0.3.0',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

if not add_languages('fortran', required: false, native: false)
  error(
    'objblas needs gfortran, and none was found. Set FC, or install one:\n',
    '  apt-get install gfortran                           (Debian, Ubuntu; as root)\n',
    '  conda install -c conda-forge gcc gfortran          (without root)\n',
    'In a checkout, `make build` does this for you.',
  )
endif

python = import('python').find_installation(pure: false)

subdir('fsrc')

# The profiler loads these into the user's program.
record = 'python/objblas/profiler/record'
preloaded = {
  'name_prefix': '',
  'dependencies': [dependency('threads'), dependency('dl')],
  'install': true,
  'install_dir': python.get_install_dir() / 'objblas/profiler/record',
}
# One that is opened late must still call its own versions of libc's functions.
bound = ['-Wl,-z,now', '-Wl,-Bsymbolic-functions']
for_python = [record / 'python/frames.c', record / 'late_loading.c']
shared_module(
  'sampler', record / 'sampler.c', record / 'clock_reads.c', for_python,
  c_args: portable, link_args: bound, kwargs: preloaded,
)

if host_machine.cpu_family() == 'x86_64'
  shared_module(
    'instructions', 'fsrc/probes/instructions.c', name_prefix: '', c_args: portable,
    install: true, install_dir: python.get_install_dir() / 'objblas/kernels',
  )
  runtime = [record / 'clock_reads.c']
  foreach name : ['caches.c', 'contexts.c', 'entries.S', 'install.c', 'threads.c', 'traps.c']
    runtime += record / 'native/runtime' / name
  endforeach
  # It runs between two of the program's instructions, so it must use no vector register, and must
  # not call libc, whose functions may be the ones that are being counted.
  apart = ['-mgeneral-regs-only', '-fno-builtin', '-fno-stack-protector']
  apart += meson.get_compiler('c').get_supported_arguments('-fno-tree-loop-distribute-patterns')
  shared_module('counter', runtime, c_args: portable + apart, link_args: bound, kwargs: preloaded)
  # Only a Python program has its allocations and its generated code watched.
  for_python += [record / 'native/runtime/python.c', record / 'native/runtime/generated.c']
  shared_module('python_counter', runtime, for_python, c_args: portable + apart, link_args: bound, kwargs: preloaded)
  shared_module('function_finder', record / 'native/runtime/function_finder.c', c_args: portable, link_args: bound, kwargs: preloaded)
endif

# meson has no patterns, so bytecode that a run left in the sources is found and named.
bytecode = run_command(
  python, '-c', 'import glob; print(*glob.glob("**/__pycache__", root_dir="python/objblas", recursive=True))',
  check: true,
).stdout().split()

install_subdir(
  'python/objblas',
  install_dir: python.get_install_dir(),
  exclude_files: [
    'profiler/record/sampler.c', 'profiler/record/clock_reads.c', 'profiler/record/thread_starts.h',
    'profiler/record/late_loading.c', 'profiler/record/python/frames.c', 'profiler/record/python/frames.h',
  ],
  exclude_directories: bytecode + ['profiler/record/native/runtime'],
)

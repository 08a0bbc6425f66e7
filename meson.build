project(
  'objblas',
  'c',
  version: '0.4.0',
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
subdir('csrc')

if host_machine.cpu_family() == 'x86_64'
  shared_module(
    'instructions', 'fsrc/probes/instructions.c', name_prefix: '', c_args: portable,
    install: true, install_dir: python.get_install_dir() / 'objblas/kernels',
  )
endif

# meson has no patterns, so bytecode that a run left in the sources is found and named.
bytecode = run_command(
  python, '-c', 'import glob; print(*glob.glob("**/__pycache__", root_dir="python/objblas", recursive=True))',
  check: true,
).stdout().split()

install_subdir(
  'python/objblas',
  install_dir: python.get_install_dir(),
  exclude_directories: bytecode,
)

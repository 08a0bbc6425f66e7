# The libraries that are loaded into a user's program. launch/libraries.py finds them.
c = meson.get_compiler('c')
destination = python.get_install_dir() / 'objblas/launch'

# Fortifying and the switch for large files would rename libc's functions, which we define again.
# Some of those take a null pointer, though their declarations say otherwise.
flags = portable + ['-O2', '-D_GNU_SOURCE', '-U_FORTIFY_SOURCE', '-U_FILE_OFFSET_BITS']
flags += ['-fno-delete-null-pointer-checks']
flags += ['-Wall', '-Wextra']
flags += c.get_supported_arguments(
  '-Wno-unused-parameter', '-Wno-missing-field-initializers', '-Wno-nonnull-compare',
)
flags += get_option('checked') ? ['-Werror'] : []

loaded = {
  'name_prefix': 'libobjblas_',
  'gnu_symbol_visibility': 'hidden',
  # One that is opened late must still call its own versions of libc's functions.
  'link_args': ['-Wl,-z,now', '-Wl,-Bsymbolic-functions', '-Wl,--hash-style=gnu'],
  'dependencies': [dependency('threads'), dependency('dl')],
  'install': true,
  'install_dir': destination,
}

layer = files(
  'common/chunks.c', 'files/copying.c', 'files/journal.c', 'files/layer.c', 'files/listing.c',
  'files/paths.c', 'files/state.c',
)
interposed = files(
  'common/late_loading.c', 'files/descriptors.c', 'files/opening.c', 'files/originals.c',
  'files/programs.c', 'files/routing.c', 'files/seccomp.c', 'files/start.c',
  'files/libc/attributes.c', 'files/libc/exec.c', 'files/libc/folders.c', 'files/libc/io.c',
  'files/libc/look.c', 'files/libc/names.c', 'files/libc/open.c', 'files/libc/searches.c',
  'files/libc/sockets.c', 'files/libc/syscall.c',
)
shared_module('files', layer, interposed, c_args: flags, kwargs: loaded)
shared_module('audit', layer, 'files/audit.c', c_args: flags, kwargs: loaded)
shared_module('control', layer, 'files/control.c', 'files/programs.c', c_args: flags, kwargs: loaded)
shared_module('clocks', 'clocks/clocks.c', 'clocks/openmp.c', c_args: flags, kwargs: loaded)

common = files(
  'common/chunks.c', 'common/clock_reads.c', 'common/late_loading.c', 'common/signals.c',
  'common/threads.c',
)
for_python = files('common/local_symbols.c', 'common/memory.c', 'common/python_frames.c')
stacks = files(
  'sampler/maps.c', 'sampler/stacks.c', 'sampler/storage.c', 'unwinder/frame_tables.c',
  'unwinder/unwinder.c',
)
if host_machine.cpu_family() == 'x86_64'
  stacks += files('unwinder/x86_code.c', 'unwinder/x86_decoding.c')
else
  stacks += files('unwinder/arm_code.c')
endif
shared_module(
  'sampler', common, for_python, stacks, 'sampler/calls.c', 'sampler/registers.c', 'sampler/sampler.c',
  c_args: flags, kwargs: loaded,
)
shared_module(
  'sleepers', 'common/chunks.c', for_python, stacks, 'sampler/sleepers.c',
  c_args: flags, kwargs: loaded,
)

if host_machine.cpu_family() == 'x86_64'
  counter = files(
    'counter/caches.c', 'counter/contexts.c', 'counter/counter.c', 'counter/entries.S',
    'counter/instrumented.c', 'counter/phases.c', 'counter/plan.c', 'counter/tallies.c',
    'counter/tracing/nest.c', 'counter/tracing/predictor.c', 'counter/tracing/shadow.c',
    'counter/tracing/strides.c', 'counter/tracing/windows.c',
  )
  # It runs between two of the program's instructions, so it must use no vector register, and must
  # not call libc, whose functions may be the ones that are being counted.
  apart = ['-mgeneral-regs-only', '-fno-builtin', '-fno-stack-protector']
  apart += c.get_supported_arguments('-fno-tree-loop-distribute-patterns')
  shared_module('counter', common, counter, c_args: flags + apart, kwargs: loaded)
  # Only a Python program has its allocations and its generated code watched.
  shared_module(
    'python_counter', common, counter, for_python, 'counter/generated.c', 'counter/python.c',
    c_args: flags + apart, kwargs: loaded,
  )
  shared_module(
    'function_finder', 'common/late_loading.c', 'common/signals.c', 'counter/function_finder.c',
    c_args: flags, kwargs: loaded,
  )
endif

custom_target(
  output: 'layouts.json',
  command: executable('layouts', 'layouts.c', c_args: flags),
  capture: true,
  install: true,
  install_dir: destination,
  install_tag: 'runtime',
)

# Nothing here links the library: benchmarks/run chooses the allocator when it starts a program.
# -fno-builtin keeps the calls that are to be measured.
benchmark_args = ['-fno-builtin', '-U_FORTIFY_SOURCE', '-D_GNU_SOURCE']

foreach name : ['fork_cost', 'pattern', 'pause', 'pointer_chase', 'scaling', 'startup']
  executable(name, 'probes' / name + '.c', c_args: benchmark_args, dependencies: dependency('threads'))
endforeach

if host_machine.cpu_family() == 'aarch64'
  executable(
    'mte',
    'probes/mte.c',
    c_args: benchmark_args + ['-march=armv8.5-a+memtag'],
  )
endif

google_benchmark = dependency('benchmark', required: not meson.is_cross_build())
if google_benchmark.found()
  executable(
    'micro',
    'probes/micro.cpp',
    cpp_args: benchmark_args + ['-O3'],  # vector loops, as array libraries have
    dependencies: [google_benchmark, dependency('threads')],
  )
endif

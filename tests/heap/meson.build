test(
  'heap-parts',
  executable('heap_parts', 'parts_test.cpp', dependencies: [catch_dep, core_dep]),
  timeout: 300,
)

# The heap alone, beside libc's malloc. Each carrier and setting needs a process of its own.
model = executable('heap_model', 'model.cpp', dependencies: core_dep)
if host_machine.cpu_family() == 'aarch64'
  variants = {'mte': ['mte'], 'mte-generations': ['mte', 'neighbours', 'strict'], 'redzone': ['redzone']}
  steps = '3000'
else
  variants = {
    'redzone': ['redzone'],
    'bounds': ['redzone', 'bounds'],
    'history': ['redzone', 'history'],
    'strict': ['redzone', 'strict'],
    'alias': ['alias'],
    'alias-strict': ['alias', 'strict'],
    'alias-shadow': ['alias', 'bounds', 'neighbours'],
  }
  steps = '40000'
endif
# The scan races with the program by design, so ThreadSanitizer does not see it.
swept = {'sweep': [host_machine.cpu_family() == 'aarch64' ? 'mte' : 'redzone', 'sweep'], 'sweep-strict': ['redzone', 'strict', 'sweep']}
foreach name, arguments : variants + swept
  test('heap-model-' + name, model, args: [steps] + arguments, timeout: 300)
endforeach

if not meson.is_cross_build()
  sanitized = executable(
    'heap_model_tsan',
    'model.cpp',
    heap_sources,
    cpp_args: library_args + ['-fsanitize=thread', '-DSTICKY_THREAD_SANITIZER'],
    link_args: ['-fsanitize=thread'],
    include_directories: library_includes,
    dependencies: dependency('threads'),
  )
  foreach name, arguments : variants
    test('heap-races-' + name, sanitized, args: ['3000'] + arguments, env: {'TSAN_OPTIONS': 'halt_on_error=1'}, timeout: 300)
  endforeach
endif

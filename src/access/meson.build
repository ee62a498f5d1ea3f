core_sources += files(
  'access.cpp',
  'buffer_lock.cpp',
  'debug_registers.cpp',
  'pattern_pages.cpp',
  'permissions.cpp',
  'spare_tag.cpp',
  'tag_regions.cpp',
  'view.cpp',
  'watch.cpp',
)
if host_machine.cpu_family() == 'aarch64'
  core_sources += files('decode_arm64.cpp', 'stubs_arm64.cpp', 'trap_arm64.cpp')
else
  core_sources += files('decode_x86.cpp', 'trap_x86.cpp')
endif

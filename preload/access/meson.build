preload_sources += files('access.cpp')
exported_symbols += [
  '__sticky_access_view',
  'sticky_buffer_lock',
  'sticky_buffer_unlock',
  'sticky_compartment_enter',
  'sticky_compartment_leave',
  'sticky_compartment_pop',
  'sticky_compartment_push',
  'sticky_grant',
  'sticky_own_pages',
  'sticky_share',
  'sticky_unshare',
  'sticky_unwatch',
  'sticky_watch',
]
install_headers('../../include/stickymalloc.hpp')

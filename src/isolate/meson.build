# The compiler plugin and the fuzzer are built with the reader too.
policy_reader_sources = files('../config/policy.cpp')

core_sources += policy_reader_sources + files(
  'isolate.cpp',
  'rules.cpp',
  'sites.cpp',
  'symbols.cpp',
  'targets.cpp',
)

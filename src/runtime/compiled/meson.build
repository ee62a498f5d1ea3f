core_sources += files('check.cpp', 'chunk.cpp', 'frames.cpp', 'globals.cpp', 'modules.cpp',
                      'slots.cpp', 'witness.cpp', )

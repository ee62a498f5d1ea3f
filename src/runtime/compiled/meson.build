core_sources += files('chunk.cpp', 'features.cpp', 'globals.cpp', 'slots.cpp', 'witness.cpp')

core_sources += files('config_file.cpp', 'file.cpp', 'options.cpp', 'sources.cpp')

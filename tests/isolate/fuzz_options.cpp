// A libFuzzer target for STICKYMALLOC_OPTIONS and the configuration file.
#include <cstdlib>
#include <cstring>
#include <vector>

#include "config/config_file.h"
#include "config/options.h"
#include "os/libc.h"
#include "os/process.h"
#include "os/syslog.h"

namespace {

using namespace sticky::config;

// One for each option that is a path.
char paths[3][kPathCapacity];
size_t paths_taken;

void check(Finding finding, uint32_t line, std::string_view text) {
  if (line == 0 || (finding == Finding::section && !section_matches(text, text))) std::abort();
}

}  // namespace

// os/text.cpp refers to these, but the parsers never get there.
bool sticky::os::is_sandboxed() { std::abort(); }
void sticky::os::log_line(std::string_view /*line*/) { std::abort(); }
bool sticky::os::send_to_syslog(std::string_view /*line*/) { std::abort(); }

void* sticky::os::map_metadata(size_t size) {
  if (size != kPathCapacity || paths_taken == std::size(paths)) std::abort();
  return paths[paths_taken++];
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static bool complained;
  complained = false;
  paths_taken = 0;
  set_defaults(options);
  const bool usable =
      parse_options({reinterpret_cast<const char*>(data), size}, options,
                    [](std::string_view message) { complained = !message.empty(); });
  std::vector<char> text(data, data + size);
  apply_config(text, "/etc/file", nullptr, check);
  if ((!usable && !complained) || options.mode > Mode::off || options.triage > Triage::count ||
      options.report_to > (kToStderr | kToSyslog | kToDir) ||
      std::strlen(options.policy) >= kPathCapacity) {
    std::abort();
  }
  return 0;
}

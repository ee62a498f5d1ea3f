// A libFuzzer target for STICKYMALLOC_OPTIONS and the configuration file.
#include <cstdlib>
#include <cstring>
#include <vector>

#include "config/config_file.h"
#include "config/options.h"
#include "os/libc.h"
#include "os/syslog.h"

// os/text.cpp refers to these, but the parsers never get there.
void sticky::os::log_line(std::string_view /*line*/) { std::abort(); }
bool sticky::os::send_to_syslog(std::string_view /*line*/) { std::abort(); }

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace sticky::config;
  static bool complained;
  complained = false;
  Options result{};
  set_defaults(result);
  const bool usable =
      parse_options({reinterpret_cast<const char*>(data), size}, result,
                    [](std::string_view message) { complained = !message.empty(); });
  std::vector<char> text(data, data + size);
  ConfigReader reader(text);
  for (ConfigLine line{}; reader.next(line);) {
    sticky::os::Text<256> why;
    if (line.kind == ConfigLine::Kind::setting) {
      apply_setting({line.name, line.value, "/etc/"}, Source::file_for_many, result, why);
    }
    if (line.kind == ConfigLine::Kind::section && !section_matches(line.name, line.name)) {
      std::abort();
    }
  }
  sticky::os::TextWriter record(result.record, sizeof result.record);
  write_options(record, result);
  if ((!usable && !complained) || result.mode > Mode::off || result.triage > Triage::count ||
      std::memchr(result.policy, 0, kPathCapacity) == nullptr ||
      std::memchr(result.report_dir, 0, kPathCapacity) == nullptr) {
    std::abort();
  }
  return 0;
}

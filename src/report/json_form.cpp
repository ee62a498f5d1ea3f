#include "report/json_form.h"

#include <sys/utsname.h>

#include <algorithm>
#include <ctime>

#include "config/options.h"
#include "os/syscall.h"
#include "report/escape.h"
#include "report/summary.h"

namespace sticky::report {
namespace {

// Raised only for a change that an older reader would get wrong. New members are not one.
constexpr int kFormatVersion = 1;

// Writes member by member, so that no report is too long for its buffer.
class JsonWriter {
 public:
  explicit JsonWriter(int descriptor) : descriptor_(descriptor) {}

  // `key` is null at the top and inside an array.
  void open(const char* key, char bracket) {
    begin(key) << bracket;
    depth_++;
    is_first_ = true;
  }
  void close(char bracket) {
    depth_--;
    if (!is_first_) new_line();
    is_first_ = false;
    out_ << bracket;
  }
  bool finish() {
    out_ << '\n';
    flush();
    return written_;
  }

  void number(const char* key, uint64_t value) { begin(key) << value; }
  void flag(const char* key, bool value) { begin(key) << (value ? "true" : "false"); }
  // A string, because many readers hold numbers as doubles.
  void address(const char* key, uintptr_t value) { begin(key) << '"' << os::Hex{value} << '"'; }

  // Left out if it is null or empty. One that is not UTF-8 is repeated exactly, as KEY_hex.
  void text(const char* key, const char* value) {
    if (value != nullptr) text(key, std::string_view(value));
  }
  void text(const char* key, std::string_view value) {
    if (value.empty()) return;
    const std::string_view bytes(value.data(), std::min(value.size(), kLongestText));
    if (write_json_string(begin(key), bytes)) return;
    os::Text<32> exact_key;
    begin((exact_key << key << "_hex").c_str()) << '"';
    for (const char byte : bytes) write_hex_byte(out_, byte);
    out_ << '"';
  }

 private:
  static constexpr size_t kLongestText = 1024;

  os::TextWriter& begin(const char* key) {
    flush();
    if (!is_first_) out_ << ',';
    is_first_ = false;
    if (depth_ != 0) new_line();
    if (key != nullptr) out_ << '"' << key << "\": ";
    return out_;
  }
  void new_line() {
    out_ << '\n';
    for (int i = 0; i < depth_; i++) out_ << "  ";
  }
  void flush() {
    written_ = written_ && os::write_all(descriptor_, out_.view());
    out_.clear();
  }

  os::Text<(6 * kLongestText) + 128> out_;
  int descriptor_;
  int depth_ = 0;
  bool is_first_ = true;
  bool written_ = true;
};

void write_subject(JsonWriter& json, const Fault& fault) {
  const Subject& subject = fault.subject;
  const Position position = position_of(fault);
  json.open("object", '{');
  json.address("start", subject.start);
  json.number("size", subject.size);
  json.text("storage", name_of(subject.storage));
  json.flag("freed", subject.freed);
  json.flag("isolated", subject.isolated);
  json.text("side", name_of(position.side));
  json.number("distance", position.distance);
  json.text("name", subject.name);
  json.text("file", subject.file);
  if (subject.line != 0) json.number("line", subject.line);
  json.close('}');
}

void write_leak(JsonWriter& json, const Leak& leak) {
  json.open("leak", '{');
  json.number("bytes", leak.bytes);
  json.number("objects", leak.objects);
  json.flag("indirect", leak.indirect);
  json.close('}');
}

void write_stack(JsonWriter& json, const char* key, std::span<const Frame> frames) {
  if (frames.empty()) return;
  json.open(key, '[');
  for (const Frame& frame : frames) {
    json.open(nullptr, '{');
    json.address("pc", frame.pc);
    if (frame.module != nullptr) {
      json.text("module", frame.module->path.c_str());
      json.text("build_id", frame.module->build_id.c_str());
      json.address("offset", frame.pc - frame.module->base);
    }
    if (frame.exact) json.flag("exact", true);
    json.text("function", frame.function);
    json.text("file", frame.file);
    if (!frame.file.empty()) json.number("line", frame.line);
    json.close('}');
  }
  json.close(']');
}

void write_origin(JsonWriter& json, const Details& details) {
  timespec now{};
  if (os::sys(SYS_clock_gettime, CLOCK_REALTIME, &now) == 0) {
    os::Text<32> time;
    write_utc(time, now.tv_sec);
    json.text("time", time.view());
  }
  utsname system{};
  os::sys(SYS_uname, &system);
  json.text("host", system.nodename);
  json.text("executable", details.executable.view());
}

}  // namespace

bool write_json(int descriptor, const Fault& fault, const Details& details) {
  SummaryText summary;
  write_summary(summary, fault);
  JsonWriter json(descriptor);
  json.open(nullptr, '{');
  json.text("format", "stickymalloc-report");
  json.number("version", kFormatVersion);
  json.text("library", STICKY_VERSION);
  json.text("summary", summary.c_str());
  json.text("kind", kind_of(fault));
  json.text("access", name_of(fault.access));
  if (fault.address != 0) json.address("address", fault.address);
  if (fault.length != 0) json.number("length", fault.length);
  json.text("found_by", fault.found_by);
  json.text("note", fault.note);
  if (fault.harmless) json.flag("tolerated", true);
  write_origin(json, details);
  json.text("mode", config::name_of(config::options.mode));
  json.number("process", details.process);
  json.number("thread", details.thread);
  json.text("thread_name", details.thread_name);
  if (fault.subject.start != 0) write_subject(json, fault);
  if (fault.kind == Kind::memory_leak) write_leak(json, fault.leak);
  json.text("unwinder", "built-in");
  write_stack(json, "stack", details.stack);
  write_stack(json, "allocated_at", details.allocated_at);
  write_stack(json, "freed_at", details.freed_at);
  json.close('}');
  return json.finish();
}

}  // namespace sticky::report

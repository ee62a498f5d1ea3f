#include "report/text_form.h"

#include <utility>

#include "config/options.h"
#include "report/escape.h"

namespace sticky::report {
namespace {

constinit bool print_failed = false;

void write_frame(os::TextWriter& line, const Frame& frame) {
  line << os::Hex{frame.pc} << " (";
  if (frame.module == nullptr) {
    line << "unknown module)";
  } else {
    write_printable(line, frame.module->path.view());
    line << '+' << os::Hex{frame.pc - frame.module->base} << ')';
    const std::string_view build_id = frame.module->build_id.view();
    if (!build_id.empty()) line << " (BuildId: " << build_id << ')';
  }
  if (frame.exact) line << " <- fault";
  if (!frame.function.empty()) write_printable(line << " in ", frame.function);
  if (!frame.file.empty()) {
    write_printable(line << " at ", frame.file);
    line << ':' << frame.line;
  }
}

void print_stack(os::TextWriter& line, const char* title, std::span<const Frame> frames) {
  if (frames.empty()) return;
  print_line(line << "  " << title << ':');
  for (size_t i = 0; i < frames.size(); i++) {
    write_frame(line << "    #" << i << ' ', frames[i]);
    print_line(line);
  }
}

}  // namespace

void print_line(os::TextWriter& line) {
  if (!os::write_line(line)) print_failed = true;
}

bool take_print_failure() { return std::exchange(print_failed, false); }

void print_details(const Fault& fault, const Details& details) {
  os::Text<5 * kKiB> line;
  line << "  in thread " << details.thread;
  if (details.thread_name[0] != '\0') {
    write_printable(line << " (", details.thread_name);
    line << ')';
  }
  line << " of process " << details.process << ", mode " << config::name_of(config::options.mode);
  if (!details.executable.view().empty())
    write_printable(line << ", program ", details.executable.view());
  print_line(line);

  const Subject& subject = fault.subject;
  if (subject.file != nullptr) {
    write_printable(line << "  declared at ", subject.file);
    print_line(line << ':' << subject.line);
  }
  print_stack(line, "stack", details.stack);
  print_stack(line, "allocated at", details.allocated_at);
  print_stack(line, "freed at", details.freed_at);

  line << "  `stickymalloc report` turns this into source lines";
  if (config::options.symbolize && !details.has_sources) line << "; no symbolizer could be run";
  if (subject.start != 0 && subject.storage == Storage::heap && details.allocated_at.empty() &&
      !config::options.track) {
    line << "; track=1 adds where the object came from";
  }
  print_line(line);
}

}  // namespace sticky::report

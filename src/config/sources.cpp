#include "config/sources.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "config/config_file.h"
#include "config/file.h"
#include "os/process.h"
#include "os/syscall.h"

namespace sticky::config {
namespace {

using Kind = ConfigLine::Kind;
using std::string_view;

constexpr const char* kSystemFile = "/etc/stickymalloc.conf";
// Every process prints them, so a damaged file must not flood the machine.
constexpr size_t kMostComplaints = 5;

void apply_outputs() {
  os::send_lines_to((options.report_to & kToStderr) != 0, (options.report_to & kToSyslog) != 0);
}

string_view folder_of(string_view path) { return {path.data(), path.rfind('/') + 1}; }

// Leaves `path` empty if it cannot be known, or could have been chosen by an attacker.
void find_executable(os::TextWriter& path) {
  constexpr string_view kReplaced = " (deleted)";
  const bool is_privileged = getauxval(AT_SECURE) != 0;
  char target[kPathCapacity];
  const long size = os::sys(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", target, sizeof target);
  if (size > 0 && size < static_cast<long>(sizeof target)) {
    string_view name(target, static_cast<size_t>(size));
    const size_t mark = name.rfind(kReplaced);
    if (mark != string_view::npos && mark + kReplaced.size() == name.size()) name = {target, mark};
    // A hard link in a folder of one's own gives a set-uid program any name.
    if (!is_privileged || root_alone_can_write(folder_of(name))) path << name;
  } else if (!is_privileged && getauxval(AT_EXECFN) != 0) {
    path << pointer_to<const char>(getauxval(AT_EXECFN));
  }
}

// One reading of the file. With STICKYMALLOC_EXPLAIN=EXECUTABLE it is for `stickymalloc config`,
// and prints "KIND LINE TEXT" and a zero byte for every line, whether or not that applies.
class FileReading {
 public:
  FileReading(const char* path, const char* explained) : path_(path), explained_(explained) {}

  void run() {
    const File file(path_, options.file_is_systems ? File::Use::trust : File::Use::read);
    if (file.is_absent() || string_view(path_) == "/dev/null") return;
    std::span<char> text;
    if (const char* const problem = file.copy(text)) {
      return complain({.cause = problem}, "; the file is ignored");
    }
    ConfigReader reader(text);
    for (ConfigLine line{}; reader.next(line);) take(line);
    if (reader.error().cause != nullptr) {
      complain(reader.error(), "; the file is ignored from there on");
    }
    os::unmap_metadata(text.data(), text.size() + 1);
  }

 private:
  void take(const ConfigLine& line) {
    const TextError error{.line = line.number, .cause = line.cause, .word = line.name};
    switch (line.kind) {
      case Kind::section:
        applies_ = matches(line.name);
        source_ = line.name.find('*') == string_view::npos ? Source::file_for_this
                                                           : Source::file_for_many;
        return explain(applies_ ? "matching" : "section", line.number, line.name);
      case Kind::lost_section:
        applies_ = false;
        return complain(error, "; all is ignored up to the next section");
      case Kind::mistake:
        if (applies_ || explained_ != nullptr) complain(error, "; the line is ignored");
        return;
      case Kind::setting:
        if (applies_ || explained_ != nullptr) set(line);
    }
  }

  void set(const ConfigLine& line) {
    static constinit Options unused{};
    os::Text<256> why;
    if (apply_setting({.key = line.name, .value = line.value, .folder = folder_of(path_)}, source_,
                      applies_ ? options : unused, why)) {
      apply_outputs();
      os::Text<kPathCapacity + 64> setting;
      explain("setting", line.number, (setting << line.name << '=' << line.value).view());
    } else {
      complain({.line = line.number, .cause = why.c_str()}, "");
    }
  }

  bool matches(string_view pattern) {
    if (!has_looked_) find_executable(executable_);
    has_looked_ = true;
    return section_matches(pattern, explained_ != nullptr ? explained_ : executable_.view());
  }

  void complain(const TextError& error, const char* consequence) {
    os::Text<kPathCapacity + 384> message;
    write_error(message, path_, error);
    message << consequence;
    if (explained_ != nullptr) return explain("mistake", error.line, message.view());
    if (++complaints_ == kMostComplaints) message << "; `stickymalloc config check` lists any more";
    if (complaints_ <= kMostComplaints) os::say(message.view());
  }

  void explain(const char* kind, uint32_t line, string_view text) const {
    if (explained_ == nullptr) return;
    os::Text<kPathCapacity + 448> entry;
    entry << kind << ' ' << line << ' ' << text;
    os::write_all(STDOUT_FILENO, {entry.c_str(), entry.view().size() + 1});
  }

  const char* const path_;
  const char* const explained_;
  os::Text<kPathCapacity> executable_;
  bool has_looked_ = false;
  bool applies_ = true;
  Source source_ = Source::file_for_many;
  size_t complaints_ = 0;
};

void read_string(const char* text) {
  if (text != nullptr && !parse_options(text, options, os::say)) {
    os::give_up("the policy cannot be read, so the program does not start");
  }
  apply_outputs();
}

// "key=value" and a zero byte for each option, after a mark that `doctor` searches for.
string_view write_record(bool has_other_malloc = false) {
  os::TextWriter record(options.record, sizeof options.record);
  record << "stickymalloc-options=1" << '\0' << "version=" STICKY_VERSION << '\0'
         << "policy_crc=" << options.policy_crc << '\0';
  if (has_other_malloc) record << "other_malloc=1" << '\0';
  if (options.did_without) record << "did_without=1" << '\0';
  write_options(record, options);
  return record.view();
}

}  // namespace

void read_options(const char* program_defaults) {
  os::note_stderr();
  set_defaults(options);
  read_string(program_defaults);
  const char* const named = os::environment("STICKYMALLOC_CONFIG");
  const char* const path = named != nullptr && named[0] != '\0' ? named : kSystemFile;
  const char* const explained = os::environment("STICKYMALLOC_EXPLAIN");
  options.file_is_systems = string_view(path) == kSystemFile;
  FileReading(path, explained).run();
  read_string(os::environment("STICKYMALLOC_OPTIONS"));
  apply_hardening(options);
  if (explained != nullptr) {
    os::write_all(STDOUT_FILENO, write_record());
    os::sys(SYS_exit_group, 0);
  }
}

void do_without(Source source, string_view why, const char* consequence) {
  if (source != Source::file_for_many) os::give_up(why);
  options.did_without = true;
  os::Text<kPathCapacity + 384> message;
  os::say((message << why << "; " << consequence).view());
}

void seal_options(bool has_other_malloc) {
  write_record(has_other_malloc);
  options.seal();
}

}  // namespace sticky::config

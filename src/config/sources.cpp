#include "config/sources.h"

#include <fcntl.h>
#include <sys/auxv.h>

#include "config/config_file.h"
#include "config/file.h"
#include "os/process.h"
#include "os/syscall.h"

namespace sticky::config {
namespace {

using std::string_view;

// Every process prints them, so a damaged file must not flood the machine.
constinit size_t complaints_left = 5;

void apply_outputs() {
  const bool to_syslog = (options.report_to & kToSyslog) != 0;
  os::send_lines_to((options.report_to & kToStderr) != 0 || !to_syslog, to_syslog);
}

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

void hear(Finding finding, uint32_t /*line*/, string_view text) {
  apply_outputs();
  if (finding != Finding::mistake || complaints_left == 0) return;
  complaints_left--;
  os::say(text);
}

void read_file(const char* path) {
  options.file_is_systems = string_view(path) == kSystemFile;
  const File file(path, options.file_is_systems ? File::Purpose::trust : File::Purpose::read);
  if (file.is_absent() || string_view(path) == "/dev/null") return;
  std::span<char> text;
  os::Text<kPathCapacity + 128> name;
  if (const char* const problem = file.copy(text)) {
    return os::say((name << path << ": " << problem << "; the file is ignored").view());
  }
  find_executable(name);
  apply_config(text, path, name.c_str(), hear);
  os::unmap_metadata(text.data(), text.size() + 1);
}

void read_string(const char* text) {
  if (text != nullptr && !parse_options(text, options, os::say)) {
    os::give_up("the policy cannot be read, so the program does not start");
  }
  apply_outputs();
}

}  // namespace

void read_options(const char* program_defaults) {
  os::note_stderr();
  set_defaults(options);
  read_string(program_defaults);
  // Only the system's file may have a set-uid program write its addresses down.
  if (getauxval(AT_SECURE) != 0) options.profile = &options.no_path;
  const char* const named = os::environment("STICKYMALLOC_CONFIG");
  read_file(named != nullptr && named[0] != '\0' ? named : kSystemFile);
  read_string(os::environment("STICKYMALLOC_OPTIONS"));
  apply_implications(options);
}

void do_without(Source source, string_view why, const char* consequence) {
  if (source != Source::file_for_many) os::give_up(why);
  options.did_without = true;
  os::Text<kPathCapacity + 384> message;
  os::say((message << why << "; " << consequence).view());
}

void seal_options(bool has_other_malloc) {
  os::TextWriter(options.mark, sizeof options.mark) << "stickymalloc-options=2";
  options.self = &options;
  options.table = all_options().data();
  options.table_rows = static_cast<uint32_t>(all_options().size());
  options.version = STICKY_VERSION;
  options.has_fewer_roots = &sweep_has_fewer_roots;
  options.has_other_malloc = has_other_malloc;
  for (const char* path : {options.policy, options.report_dir, options.profile}) {
    if (path != &options.no_path) os::seal_root(address_of(path), os::page_size());
  }
}

}  // namespace sticky::config

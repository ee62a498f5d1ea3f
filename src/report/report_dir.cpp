#include "report/report_dir.h"

#include <fcntl.h>

#include <cerrno>

#include "config/options.h"
#include "config/words.h"
#include "os/random.h"
#include "os/syscall.h"
#include "report/escape.h"
#include "report/hash.h"
#include "report/json_form.h"

namespace sticky::report {
namespace {

constexpr std::string_view kPrefix = "stickymalloc-";
constexpr size_t kMostOfBug = 5;
constexpr size_t kMostOfProgram = 50;
constexpr size_t kMostReports = 200;

// Hashes that stay the same from run to run. A bug is a kind of fault under the same few calls.
struct Identity {
  uint32_t program;
  uint32_t bug;
};

Identity identity_of(const Fault& fault, const Details& details) {
  constexpr size_t kCalls = 4;
  const auto frames = details.stack.empty() ? details.allocated_at : details.stack;
  uint64_t bug = mix(fault.leak.indirect ? 1 : 0, static_cast<uint64_t>(fault.kind));
  for (const Frame& frame : frames.first(std::min(frames.size(), kCalls))) {
    if (frame.module != nullptr) bug = mix(bug, frame.pc - frame.module->base);
  }
  return {static_cast<uint32_t>(hash_of(details.executable.view()) >> 32),
          static_cast<uint32_t>(bug >> 32)};
}

void write_hex_word(os::TextWriter& out, uint32_t word) {
  for (unsigned shift = 0; shift < 32; shift += 8) write_hex_byte(out, word >> shift);
}

// strerror may allocate and load translations.
void write_cause(os::TextWriter& line, long error) {
  if (error == EEXIST) {
    line << "it keeps " << kMostOfBug << " reports of a bug and " << kMostOfProgram
         << " of a program, up to the limit of " << kMostReports << " reports";
  } else if (error == ENOENT) {
    line << "it does not exist";
  } else if (error == ENOTDIR || error == ELOOP) {
    line << "it is not a folder, or it is a symbolic link";
  } else if (error == EACCES || error == EPERM || error == EROFS) {
    line << "writing there is not permitted";
  } else if (error == EMFILE || error == ENFILE) {
    line << "too many files are open";
  } else if (error == ENOSPC || error == EDQUOT) {
    line << "there is no room for the file";
  } else {
    line << "error " << error;
  }
}

// `program` and `bug` are what the names of their reports hold. Closes the listing.
bool has_room(long listing, std::string_view program, std::string_view bug) {
  // The kernel's dirent64, up to its name.
  constexpr size_t kLengthAt = 16;
  constexpr size_t kNameAt = 19;
  size_t all = 0;
  size_t of_program = 0;
  size_t of_bug = 0;
  alignas(8) char entries[4 * kKiB];
  for (long size = 1; size > 0 && all < kMostReports;) {
    size = os::sys(SYS_getdents64, listing, entries, sizeof entries);
    for (long at = 0; at < size; at += *reinterpret_cast<uint16_t*>(entries + at + kLengthAt)) {
      const std::string_view name = entries + at + kNameAt;
      if (!config::begins(name, kPrefix) || name.rfind(".json") + 5 != name.size()) continue;
      all++;
      if (name.find(program) != std::string_view::npos) of_program++;
      if (name.find(bug) != std::string_view::npos) of_bug++;
    }
  }
  os::sys(SYS_close, listing);
  return all < kMostReports && of_program < kMostOfProgram && of_bug < kMostOfBug;
}

// Returns 0 or -errno. A file that is not whole is removed.
long write_new_file(long folder, const char* name, const Fault& fault, const Details& details) {
  // Addresses undo ASLR, so the file is its owner's alone. O_EXCL follows no link.
  const long file =
      os::sys(SYS_openat, folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file < 0) return file;
  const bool written = write_json(static_cast<int>(file), fault, details);
  os::sys(SYS_close, file);
  if (written) return 0;
  os::sys(SYS_unlinkat, folder, name, 0);
  return -ENOSPC;
}

// A folder that cannot be listed keeps the limits by having only so many names. Each program has a
// share of them, and each of its bugs a few of those.
long save_unlisted(long folder, os::TextWriter& name, const Fault& fault, const Details& details) {
  const auto [program, bug] = identity_of(fault, details);
  long result = -EEXIST;
  for (size_t i = 0; i < kMostOfBug && result == -EEXIST; i++) {
    const uint64_t share = (mix(bug, i) >> 32) % kMostOfProgram;
    name.clear();
    name << kPrefix << (mix(program, share) >> 32) % kMostReports << ".json";
    result = write_new_file(folder, name.c_str(), fault, details);
  }
  return result;
}

// Sets `name`. Returns 0 or -errno, which is -EEXIST at a limit.
long save_in(long folder, os::TextWriter& name, const Fault& fault, const Details& details) {
  const Identity identity = identity_of(fault, details);
  os::Text<24> mark;
  write_hex_word(mark << '-', identity.program);
  const std::string_view program = mark.view();
  write_hex_word(mark, identity.bug);
  // The only record of a report is never dropped.
  if ((config::options.report_to & config::kToDir) == 0) {
    const long listing = os::sys(SYS_openat, folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (listing < 0) return save_unlisted(folder, name, fault, details);
    if (!has_room(listing, program, mark.view())) return -EEXIST;
  }
  write_hex_word(name << kPrefix << details.process << mark.view(), os::random());
  return write_new_file(folder, (name << ".json").c_str(), fault, details);
}

}  // namespace

bool save_report(const Fault& fault, const Details& details, os::TextWriter& outcome) {
  // A trailing slash would make the kernel follow a link after all.
  std::string_view directory = config::options.report_dir;
  while (directory.size() > 1 && (directory.ends_with('/') || directory.ends_with("/."))) {
    directory.remove_suffix(1);
  }
  os::Text<config::kPathCapacity> path;
  path << directory;
  os::Text<64> name;
  const long folder =
      os::sys(SYS_openat, AT_FDCWD, path.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  long result = folder;
  if (folder >= 0) {
    result = save_in(folder, name, fault, details);
    os::sys(SYS_close, folder);
  }

  if (result == 0) {
    write_printable(outcome << "  saved as ", directory);
    outcome << '/' << name.view();
  } else {
    write_printable(outcome << "  cannot save in report_dir ", directory);
    write_cause(outcome << ": ", -result);
  }
  return result == 0;
}

}  // namespace sticky::report

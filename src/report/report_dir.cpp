#include "report/report_dir.h"

#include <fcntl.h>

#include <cerrno>

#include "config/options.h"
#include "config/words.h"
#include "os/random.h"
#include "os/syscall.h"
#include "report/escape.h"
#include "report/json_form.h"
#include "report/text_form.h"

namespace sticky::report {
namespace {

constexpr std::string_view kPrefix = "stickymalloc-";
constexpr long kMostReports = 200;

// strerror may allocate and load translations.
void write_cause(os::TextWriter& line, long error) {
  switch (error) {
    case ENOENT:
      line << "it does not exist";
      break;
    case ENOTDIR:
    case ELOOP:
      line << "it is not a folder, or it is a symbolic link";
      break;
    case EACCES:
    case EPERM:
    case EROFS:
      line << "writing there is not permitted";
      break;
    case EMFILE:
    case ENFILE:
      line << "too many files are open";
      break;
    case ENOSPC:
    case EDQUOT:
      line << "there is no room for the file";
      break;
    case EEXIST:
      line << "it is full, with the limit of " << kMostReports << " reports";
      break;
    default:
      line << "error " << error;
  }
}

// Returns how many reports are there, up to the cap; or -errno.
long count_reports(long folder) {
  // The kernel's dirent64, up to its name.
  constexpr size_t kLengthAt = 16;
  constexpr size_t kNameAt = 19;
  const long listing = os::sys(SYS_openat, folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (listing < 0) return listing;
  long count = 0;
  alignas(8) char entries[4 * kKiB];
  for (long size = 1; size > 0 && count < kMostReports;) {
    size = os::sys(SYS_getdents64, listing, entries, sizeof entries);
    for (long at = 0; at < size; at += *reinterpret_cast<uint16_t*>(entries + at + kLengthAt)) {
      const std::string_view name = entries + at + kNameAt;
      if (config::begins(name, kPrefix) && name.rfind(".json") + 5 == name.size()) count++;
    }
  }
  os::sys(SYS_close, listing);
  return count;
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

// Sets `name`. Returns 0 or -errno, which is -EEXIST for a full folder.
long save_in(long folder, os::TextWriter& name, const Fault& fault, const Details& details) {
  const long count = count_reports(folder);
  if (count >= kMostReports) return -EEXIST;
  if (count >= 0) {
    name << kPrefix << details.process << '-';
    const uint64_t unique = os::random();
    for (unsigned shift = 0; shift < 48; shift += 8) write_hex_byte(name, unique >> shift);
    return write_new_file(folder, (name << ".json").c_str(), fault, details);
  }
  // Where the folder can be written but not listed, there are only so many names.
  long result = -EEXIST;
  for (long number = 0; number < kMostReports && result == -EEXIST; number++) {
    name.clear();
    result = write_new_file(folder, (name << kPrefix << number << ".json").c_str(), fault, details);
  }
  return result;
}

}  // namespace

void save_report(std::string_view directory, const Fault& fault, const Details& details) {
  // A trailing slash would make the kernel follow a link after all.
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

  os::Text<5 * kKiB> line;
  write_printable(line << (result == 0 ? "  saved as " : "  cannot save in report_dir "),
                  directory);
  if (result == 0) {
    line << '/' << name.view();
  } else {
    write_cause(line << ": ", -result);
  }
  print_line(line);
}

}  // namespace sticky::report

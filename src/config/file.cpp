#include "config/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>

#include "config/options.h"
#include "os/syscall.h"

namespace sticky::config {
namespace {

const char* describe(long error) {
  switch (error) {
    case ENOENT:
    case ENOTDIR:
      return "no such file";
    case EACCES:
    case EPERM:
      return "permission denied";
    case ELOOP:
      return "too many symbolic links";
    case EMFILE:
    case ENFILE:
      return "too many open files";
    default:
      return "it cannot be opened";
  }
}

// Without O_NONBLOCK, opening a FIFO would wait for a writer.
int flags_for(File::Purpose purpose) {
  return O_CLOEXEC | O_NONBLOCK | O_NOCTTY |
         (purpose == File::Purpose::share ? O_RDWR | O_NOFOLLOW : O_RDONLY);
}

// In a sticky folder such as /tmp, others cannot replace what root owns.
bool is_roots(const struct stat& status) {
  const bool is_sticky = S_ISDIR(status.st_mode) && (status.st_mode & S_ISVTX) != 0;
  const bool is_shared = (status.st_mode & (S_IWGRP | S_IWOTH)) != 0;
  return status.st_uid == 0 && (!is_shared || is_sticky || S_ISLNK(status.st_mode));
}

bool leads_to_roots(const os::TextWriter& link, int links_left) {
  char path[kPathCapacity];
  const size_t folder = link.view().rfind('/') + 1;
  os::TextWriter(path, sizeof path) << link.view();
  const long size =
      os::sys(SYS_readlinkat, AT_FDCWD, link.c_str(), path + folder, sizeof path - folder);
  if (size <= 0 || folder + size == sizeof path || links_left == 0) return false;
  const size_t start = path[folder] == '/' ? folder : 0;
  return root_alone_can_write({path + start, folder + size - start}, links_left - 1);
}

}  // namespace

File::File(const char* path, Purpose purpose)
    : purpose_(purpose), descriptor_(os::sys(SYS_openat, AT_FDCWD, path, flags_for(purpose))) {
  struct stat status{};
  if (os::failed(descriptor_)) {
    problem_ = describe(-descriptor_);
  } else if (os::failed(os::sys(SYS_fstat, descriptor_, &status)) || !S_ISREG(status.st_mode)) {
    problem_ = S_ISDIR(status.st_mode) ? "it is a directory" : "it is not a regular file";
  } else if (purpose == Purpose::trust && !(is_roots(status) && root_alone_can_write(path))) {
    problem_ = "it, or a folder above it, can be written by others than root";
  } else {
    size_ = static_cast<size_t>(status.st_size);
  }
}

File::~File() {
  if (!os::failed(descriptor_)) os::sys(SYS_close, descriptor_);
}

bool File::is_absent() const { return descriptor_ == -ENOENT || descriptor_ == -ENOTDIR; }

const char* File::copy(std::span<char>& text) const {
  if (problem_ != nullptr) return problem_;
  const size_t size = std::min(size_, kMaxTextBytes + 1);
  auto* const start = static_cast<char*>(os::map_metadata(size + 1));
  if (start == nullptr) return "out of memory";
  text = {start, size};
  for (std::span<char> rest = text; !rest.empty();) {
    const long count = os::sys(SYS_read, descriptor_, rest.data(), rest.size());
    if (count == -EINTR) continue;
    if (count <= 0) return "the read failed";
    rest = rest.subspan(static_cast<size_t>(count));
  }
  return nullptr;
}

std::span<char> File::map() const {
  if (size_ == 0) return {};
  const bool shared = purpose_ == Purpose::share;
  const long start = os::sys(SYS_mmap, 0, size_, PROT_READ | (shared ? PROT_WRITE : 0),
                             shared ? MAP_SHARED : MAP_PRIVATE, descriptor_, 0);
  if (os::failed(start)) return {};
  return {pointer_to<char>(static_cast<uintptr_t>(start)), size_};
}

bool root_alone_can_write(std::string_view path, int links_left) {
  os::Text<kPathCapacity> part;
  for (size_t i = 0; i < path.size(); i++) {
    part << path[i];
    if (i != 0 && i + 1 != path.size() && path[i + 1] != '/') continue;
    struct stat status{};
    if (os::sys(SYS_newfstatat, AT_FDCWD, part.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        !is_roots(status) || (S_ISLNK(status.st_mode) && !leads_to_roots(part, links_left))) {
      return false;
    }
  }
  return begins(path, "/") && path.size() < kPathCapacity;
}

void write_error(os::TextWriter& out, const char* path, const TextError& error) {
  constexpr size_t kLongestWord = 60;
  out << path;
  if (error.line != 0) out << ':' << error.line;
  out << ": " << error.cause;
  if (error.word.empty()) return;
  out << ": " << std::string_view(error.word.data(), std::min(error.word.size(), kLongestWord));
}

}  // namespace sticky::config

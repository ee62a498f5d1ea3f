// The lists of buffers that readv, writev and the message calls take.
#pragma once

#include <sys/uio.h>

#include <span>

#include "scratch.h"

namespace sticky::checked {

// The kernel takes no more parts, or messages, in one call.
constexpr size_t kMostParts = 1024;

// Empty for a list that the kernel will refuse.
inline std::span<const iovec> parts_of(const iovec* list, size_t count) {
  return {list, list != nullptr && count <= kMostParts ? count : 0};
}

// Makes the call on copies of all the parts, one behind the other.
template <typename Transfer>
STICKY_COLD ssize_t transfer_copies(std::span<const iovec> parts, Access access,
                                    Transfer transfer) {
  const size_t head = align_up(parts.size_bytes(), os::page_size());
  size_t total = 0;
  for (const iovec& part : parts) total += std::min(part.iov_len, 4 * kGiB);
  Scratch scratch(head + total);
  if (!scratch) return refuse<ssize_t>(ENOMEM);
  scratch.mark_used(head + total);
  auto* const own = scratch.get<iovec>();
  char* next = scratch.get<char>() + head;
  for (size_t i = 0; i < parts.size(); next += own[i++].iov_len) {
    own[i] = {next, std::min(parts[i].iov_len, 4 * kGiB)};
    if (access == Access::read) kMemmove(next, parts[i].iov_base, own[i].iov_len);
  }
  const ssize_t result = transfer(own);
  size_t left = access == Access::write && result > 0 ? result : 0;
  for (size_t i = 0; i < parts.size(); left -= std::min(left, own[i++].iov_len)) {
    kMemmove(parts[i].iov_base, own[i].iov_base, std::min(left, own[i].iov_len));
  }
  return result;
}

// `transfer(list)` makes a call whose parts have been checked.
template <typename Transfer>
STICKY_INLINE ssize_t transfer_parts(const iovec* list, size_t count, Access access,
                                     Transfer transfer) {
  if (STICKY_LIKELY(!access::in_use())) return transfer(list);
  const std::span<const iovec> parts = parts_of(list, count);
  const auto is_open = [](iovec part) {
    return is_direct(part.iov_base, part.iov_len, kUnbounded);
  };
  const bool direct = is_direct(list, parts.size_bytes(), kUnbounded) &&
                      std::all_of(parts.begin(), parts.end(), is_open);
  return direct ? transfer(list) : transfer_copies(parts, access, transfer);
}

// fread or fwrite, of items that have been checked. stdio hands a long block to the kernel as it
// is.
template <typename Libc, typename Stream>
STICKY_INLINE size_t transfer_items(Libc libc, void* items, size_t size, size_t count,
                                    Stream* stream, Access access) {
  const iovec part{items, size * count};
  if (is_direct(items, part.iov_len, kUnbounded)) return libc(items, size, count, stream);
  const ssize_t bytes = transfer_copies({&part, 1}, access, [=](const iovec* copy) {
    return static_cast<ssize_t>(libc(copy->iov_base, size_t{1}, copy->iov_len, stream));
  });
  return std::max<ssize_t>(bytes, 0) / size;
}

}  // namespace sticky::checked

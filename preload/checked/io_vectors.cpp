#include "io_vectors.h"

namespace sticky::checked {
namespace {

// Makes the call on copies of all the parts, one behind the other.
STICKY_COLD ssize_t transfer_copies(std::span<const iovec> parts, Access access,
                                    TransferParts transfer) {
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
    if (access == Access::read) next_memmove(next, parts[i].iov_base, own[i].iov_len);
  }
  const ssize_t result = transfer(own);
  size_t left = access == Access::write && result > 0 ? result : 0;
  for (size_t i = 0; i < parts.size(); left -= std::min(left, own[i++].iov_len)) {
    next_memmove(parts[i].iov_base, own[i].iov_base, std::min(left, own[i].iov_len));
  }
  return result;
}

}  // namespace

ssize_t transfer_parts(const iovec* list, size_t count, Access access, TransferParts transfer) {
  if (STICKY_LIKELY(!access::in_use())) return transfer(list);
  const std::span<const iovec> parts = parts_of(list, count);
  bool direct = is_direct(list, parts.size_bytes());
  for (const iovec& part : parts) direct = direct && is_direct(part.iov_base, part.iov_len);
  return direct ? transfer(list) : transfer_copies(parts, access, transfer);
}

size_t transfer_items(BlockCall libc, void* items, size_t size, size_t count, FILE* stream,
                      Access access) {
  const iovec part{items, size * count};
  if (is_direct(items, part.iov_len)) return libc(items, size, count, stream);
  const ssize_t bytes = transfer_copies({&part, 1}, access, [=](const iovec* copy) {
    return libc(copy->iov_base, 1, copy->iov_len, stream);
  });
  return std::max<ssize_t>(bytes, 0) / size;
}

}  // namespace sticky::checked

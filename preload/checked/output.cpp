// Calls that send memory out. The whole length is checked before anything leaves. Under
// on_error=log a call with one buffer sends what is in bounds, and the others fail with EFAULT.
#include <sys/socket.h>

#include <cstdio>

#include "access/access.h"
#include "io_vectors.h"
#include "scratch.h"
#include "string_length.h"

namespace sticky::checked {
namespace {

// Crash reporters and checkpointers write out whole pages, and try a word of each to see whether it
// can be read. They know nothing of objects, though a page may happen to begin with one.
bool is_dump(uintptr_t start, size_t size, const heap::Object& object) {
  const size_t page = os::page_size();
  return start % page == 0 && (size % page == 0 || size <= sizeof(long) ||
                               tag::untagged(start) != tag::untagged(object.start));
}

STICKY_COLD size_t check_excess_sent(const void* data, size_t size, size_t allowed,
                                     const char* call) {
  const uintptr_t start = address_of(data);
  if (access::in_use() && !access::check_range(start, size, false, call)) return allowed;
  heap::Object object;
  if (!find_object(start, object) || is_dump(start, size, object)) return size;
  const size_t offset = tag::untagged(start) - tag::untagged(object.start);
  if (offset >= std::max<size_t>(object.size, 1)) return size;
  report_excess(data, size, Access::read, call);
  return allowed;
}

// How many of the bytes may leave.
size_t sendable(const void* data, size_t size, const char* call) {
  const size_t allowed = room(data, size, Access::read);
  return STICKY_LIKELY(size <= allowed) ? size : check_excess_sent(data, size, allowed, call);
}

bool may_send(const void* data, size_t size, const char* call) {
  return sendable(data, size, call) == size;
}

bool may_send_parts(const iovec* list, size_t count, const char* call) {
  const std::span<const iovec> parts = parts_of(list, count);
  return fits(list, parts.size(), Access::read, call) &&
         std::all_of(parts.begin(), parts.end(),
                     [=](iovec part) { return may_send(part.iov_base, part.iov_len, call); });
}

bool may_send_message(const msghdr* message, const char* call) {
  return message == nullptr || (fits(message, 1, Access::read, call) &&
                                may_send(message->msg_name, message->msg_namelen, call) &&
                                may_send(message->msg_control, message->msg_controllen, call) &&
                                may_send_parts(message->msg_iov, message->msg_iovlen, call));
}

bool may_send_messages(const mmsghdr* messages, size_t count, const char* call) {
  count = messages != nullptr ? std::min(count, kMostParts) : 0;
  return fits(messages, count, Access::write, call) &&
         std::all_of(messages, messages + count,
                     [=](const mmsghdr& each) { return may_send_message(&each.msg_hdr, call); });
}

// `transfer(data, size)` makes the call.
template <typename Transfer>
STICKY_INLINE ssize_t send_bytes(const char* call, const void* data, size_t size,
                                 Transfer transfer) {
  const iovec part{const_cast<void*>(data), sendable(data, size, call)};
  if (part.iov_len == 0 && size != 0) return refuse<ssize_t>();
  return transfer_parts(&part, 1, Access::read,
                        [=](const iovec* one) { return transfer(one->iov_base, one->iov_len); });
}

template <typename Libc>
ssize_t send_message(Libc libc, int socket, const msghdr* message, int flags) {
  if (STICKY_LIKELY(!access::in_use()) || message == nullptr) return libc(socket, message, flags);
  return transfer_parts(message->msg_iov, message->msg_iovlen, Access::read,
                        [=](const iovec* parts) {
                          msghdr own = *message;
                          own.msg_iov = const_cast<iovec*>(parts);
                          return libc(socket, &own, flags);
                        });
}

// stdio may hand the text to the kernel as it is.
template <typename Char, typename Put>
int send_text(const char* call, const Char* text, Put put) {
  if (!check_string(text, call)) return refuse<int>();
  if (STICKY_LIKELY(!access::in_use())) return put(text);
  const iovec part{const_cast<Char*>(text), bytes_of<Char>(length_within(text, kUnbounded) + 1)};
  return transfer_parts(&part, 1, Access::read, [=](const iovec* one) -> ssize_t {
    return put(static_cast<const Char*>(one->iov_base));
  });
}

size_t sendable_items(const void* data, size_t size, size_t count, const char* call) {
  const size_t total = size * count;  // wraps round, as in libc
  const size_t allowed = sendable(data, total, call);
  return allowed == total ? count : allowed / size;
}

}  // namespace

#define SENDS(...) \
  send_bytes(call, data, size, [=](const void* data, size_t size) { return __VA_ARGS__; })
#define SENDS_PARTS(...)                                                \
  may_send_parts(parts, count, call)                                    \
      ? transfer_parts(parts, count, Access::read,                      \
                       [=](const iovec* parts) { return __VA_ARGS__; }) \
      : refuse<ssize_t>()

#define AT_OFFSET(name)                                                                  \
  STICKY_CHECKED(ssize_t, name, (int file, const void* data, size_t size, off_t offset), \
                 SENDS(libc(file, data, size, offset)))
#define PARTS_AT_OFFSET(name)                                                            \
  STICKY_CHECKED(ssize_t, name, (int file, const iovec* parts, int count, off_t offset), \
                 SENDS_PARTS(libc(file, parts, count, offset)))
#define PARTS_WITH_FLAGS(name)                                                       \
  STICKY_CHECKED(ssize_t, name,                                                      \
                 (int file, const iovec* parts, int count, off_t offset, int flags), \
                 SENDS_PARTS(libc(file, parts, count, offset, flags)))
#define WRITES_BLOCK(name)                                                                         \
  STICKY_CHECKED(size_t, name, (void* data, size_t size, size_t count, FILE* stream),              \
                 transfer_items(libc, data, size, sendable_items(data, size, count, call), stream, \
                                Access::read))
#define WRITES_TEXT(name, Char)                               \
  STICKY_CHECKED(int, name, (const Char* text, FILE* stream), \
                 send_text(call, text, [=](auto* own) { return libc(own, stream); }))

STICKY_CHECKED(ssize_t, write, (int file, const void* data, size_t size),
               SENDS(libc(file, data, size)))
AT_OFFSET(pwrite)
STICKY_CHECKED(ssize_t, writev, (int file, const iovec* parts, int count),
               SENDS_PARTS(libc(file, parts, count)))
PARTS_AT_OFFSET(pwritev)
STICKY_CHECKED(ssize_t, send, (int socket, const void* data, size_t size, int flags),
               SENDS(libc(socket, data, size, flags)))
STICKY_CHECKED(ssize_t, sendto,
               (int socket, const void* data, size_t size, int flags, const void* address,
                socklen_t length),
               may_send(address, length, call)
                   ? SENDS(libc(socket, data, size, flags, address, length))
                   : refuse<ssize_t>())
STICKY_CHECKED(ssize_t, sendmsg, (int socket, const msghdr* message, int flags),
               may_send_message(message, call) ? send_message(libc, socket, message, flags)
                                               : refuse<ssize_t>())
STICKY_CHECKED(int, sendmmsg, (int socket, mmsghdr* messages, unsigned count, int flags),
               may_send_messages(messages, count, call) ? libc(socket, messages, count, flags)
                                                        : refuse<int>())
WRITES_BLOCK(fwrite)
WRITES_BLOCK(fwrite_unlocked)
WRITES_TEXT(fputs, char)
WRITES_TEXT(fputs_unlocked, char)
WRITES_TEXT(fputws, wchar_t)
STICKY_CHECKED(int, puts, (const char* text), send_text(call, text, libc))

#ifdef STICKY_LIBC_GLIBC
AT_OFFSET(pwrite64)
PARTS_AT_OFFSET(pwritev64)
PARTS_WITH_FLAGS(pwritev2)
PARTS_WITH_FLAGS(pwritev64v2)
WRITES_TEXT(fputws_unlocked, wchar_t)
#endif

}  // namespace sticky::checked

// Calls that send memory out. The whole length is checked before anything leaves. Under
// on_error=log a call with one buffer sends what is in bounds, and the others fail with EFAULT.
#include <sys/socket.h>

#include <cstdio>

#include "dumps.h"
#include "io_vectors.h"
#include "string_length.h"

namespace sticky::checked {
namespace {

// How many of the bytes may leave.
STICKY_NOINLINE size_t sendable(const void* data, size_t size, const char* call) {
  if (size == 0) return 0;
  const uintptr_t start = address_of(data);
  const size_t allowed = inline_room(data, size, Access::read);
  if (size > allowed && access::in_use() && !access::check_range(start, size, false, call))
    return allowed;
  if (follow_dump(start, size, allowed) || STICKY_LIKELY(size <= allowed)) return size;
  report_excess(data, size, Access::read, call);
  return allowed;
}

bool may_send(const void* data, size_t size, const char* call) {
  return sendable(data, size, call) == size;
}

bool may_send_parts(const iovec* list, size_t count, const char* call) {
  const std::span<const iovec> parts = parts_of(list, count);
  bool may = fits(list, parts.size(), Access::read, call);
  for (const iovec& part : parts) may = may && may_send(part.iov_base, part.iov_len, call);
  return may;
}

bool may_send_message(const msghdr* message, const char* call) {
  return message == nullptr || (fits(message, 1, Access::read, call) &&
                                may_send(message->msg_name, message->msg_namelen, call) &&
                                may_send(message->msg_control, message->msg_controllen, call) &&
                                may_send_parts(message->msg_iov, message->msg_iovlen, call));
}

bool may_send_messages(const mmsghdr* messages, size_t count, const char* call) {
  count = messages != nullptr ? std::min(count, kMostParts) : 0;
  bool may = fits(messages, count, Access::write, call);
  for (size_t i = 0; i < count; i++) may = may && may_send_message(&messages[i].msg_hdr, call);
  return may;
}

STICKY_NOINLINE ssize_t send_bytes(const char* call, void* data, size_t size,
                                   TransferBytes transfer) {
  const iovec part{data, sendable(data, size, call)};
  if (part.iov_len == 0 && size != 0) return refuse<ssize_t>();
  if (is_direct(data, part.iov_len)) return transfer(data, part.iov_len);
  return transfer_parts(&part, 1, Access::read,
                        [=](const iovec* one) { return transfer(one->iov_base, one->iov_len); });
}

STICKY_NOINLINE ssize_t send_parts(const char* call, const iovec* list, size_t count,
                                   TransferParts transfer) {
  if (!may_send_parts(list, count, call)) return refuse<ssize_t>();
  return transfer_parts(list, count, Access::read, transfer);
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
template <typename Char, typename... Stream>
STICKY_NOINLINE int send_text(const char* call, int (*libc)(const Char*, Stream...),
                              const Char* text, Stream... stream) {
  if (!check_string(text, call)) return refuse<int>();
  if (STICKY_LIKELY(!access::in_use())) return libc(text, stream...);
  const iovec part{const_cast<Char*>(text), bytes_of<Char>(length_within(text, kUnbounded) + 1)};
  return transfer_parts(&part, 1, Access::read, [=](const iovec* one) {
    return libc(static_cast<const Char*>(one->iov_base), stream...);
  });
}

size_t sendable_items(const void* data, size_t size, size_t count, const char* call) {
  const size_t total = size * count;  // wraps round, as in libc
  const size_t allowed = sendable(data, total, call);
  return allowed == total ? count : allowed / size;
}

}  // namespace

#define SENDS(...) \
  send_bytes(call, data, size, [=](void* data, size_t size) { return __VA_ARGS__; })
#define AT_OFFSET(name)                                                            \
  STICKY_CHECKED(ssize_t, name, (int file, void* data, size_t size, off_t offset), \
                 SENDS(libc(file, data, size, offset)))
#define WRITES_BLOCK(name)                                                                         \
  STICKY_CHECKED(size_t, name, (void* data, size_t size, size_t count, FILE* stream),              \
                 transfer_items(libc, data, size, sendable_items(data, size, count, call), stream, \
                                Access::read))
#define WRITES_TEXT(name, Char) \
  STICKY_CHECKED(int, name, (const Char* text, FILE* stream), send_text(call, libc, text, stream))

STICKY_CHECKED(ssize_t, write, (int file, void* data, size_t size), SENDS(libc(file, data, size)))
AT_OFFSET(pwrite)
STICKY_VECTOR_CALLS(write, send_parts)
STICKY_CHECKED(ssize_t, send, (int socket, void* data, size_t size, int flags),
               SENDS(libc(socket, data, size, flags)))
STICKY_CHECKED(ssize_t, sendto,
               (int socket, void* data, size_t size, int flags, const void* address,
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
STICKY_CHECKED(int, puts, (const char* text), send_text(call, libc, text))

#ifdef STICKY_LIBC_GLIBC
AT_OFFSET(pwrite64)
WRITES_TEXT(fputws_unlocked, wchar_t)
#endif

}  // namespace sticky::checked

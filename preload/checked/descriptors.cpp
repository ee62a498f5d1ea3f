// Input from descriptors: the read and recv families, and the calls that give a socket's address.
//
// Where a bound reaches past its object, the same call is made into scratch memory. readv could
// split the data without a copy, but it is another system call: O_DIRECT refuses its uneven parts,
// some drivers serve each part as a read of its own, and sandboxes know nothing of it.
#include <sys/socket.h>

#include <optional>

#include "io_vectors.h"

namespace sticky::checked {
namespace {

// The kernel refuses such a bound, or cuts it down by itself.
constexpr size_t kAbsurdBound = size_t{1} << 48;

// The call first fills `earlier` bytes of other buffers. Under on_error=log the excess is dropped.
STICKY_COLD ssize_t receive_generously(const char* call, void* buffer, size_t size, size_t allowed,
                                       size_t earlier, int flags, TransferBytes transfer) {
  if (allowed == 0 && earlier == 0 && report_if_freed(buffer, size, call)) return refuse<ssize_t>();
  Scratch scratch(buffer, allowed, size);
  if (!scratch) return allowed > 0 ? transfer(buffer, allowed) : refuse<ssize_t>(ENOMEM);
  // TCP takes MSG_TRUNC to mean that the data is thrown away and the buffer left alone. To ask for
  // the protocol is a system call that a sandbox may forbid, so the scratch memory has to tell.
  const bool may_discard = (flags & MSG_TRUNC) != 0;
  if (may_discard) scratch.imitate();
  const ssize_t result =
      transfer(scratch.get(), may_discard || size >= kAbsurdBound ? size : scratch.size());
  if (may_discard && scratch.changed() <= allowed) size = scratch.changed();
  if (result <= static_cast<ssize_t>(earlier)) return result;
  // With MSG_TRUNC the result is the length of the whole datagram.
  if (scratch.deliver(std::min(result - earlier, size), call)) return result;
  return earlier + allowed > 0 ? static_cast<ssize_t>(earlier + allowed) : refuse<ssize_t>();
}

STICKY_NOINLINE ssize_t receive(const char* call, void* buffer, size_t size, int flags,
                                TransferBytes transfer) {
  const size_t allowed = room(buffer, size, Access::write);
  if (is_direct(buffer, size, allowed)) return transfer(buffer, size);
  return receive_generously(call, buffer, size, std::min(allowed, size), 0, flags, transfer);
}

// Only an excess gets beyond the first part that is too long, so that one alone needs scratch
// memory.
STICKY_NOINLINE ssize_t receive_parts(const char* call, const iovec* list, size_t count,
                                      TransferParts transfer, int flags = 0) {
  const std::span<const iovec> parts = parts_of(list, count);
  if (!fits(list, parts.size(), Access::read, call)) return refuse<ssize_t>();
  const auto room_of = [](iovec part) { return room(part.iov_base, part.iov_len, Access::write); };
  size_t earlier = 0;
  for (size_t i = 0; i < parts.size(); earlier += parts[i++].iov_len) {
    const size_t allowed = room_of(parts[i]);
    if (STICKY_LIKELY(parts[i].iov_len <= allowed)) continue;
    const Scratch copy(parts.size_bytes());
    if (!copy) return refuse<ssize_t>(ENOMEM);
    auto* const own = copy.get<iovec>();
    for (size_t j = 0; j < parts.size(); j++) {
      own[j] = {parts[j].iov_base, std::min(parts[j].iov_len, room_of(parts[j]))};
    }
    return receive_generously(call, parts[i].iov_base, parts[i].iov_len, allowed, earlier, flags,
                              [&](void* to, size_t bound) {
                                own[i] = {to, bound};
                                return transfer(own);
                              });
  }
  return transfer_parts(list, count, Access::write, transfer);
}

// The destination of an address, an option or control messages, where the call states the length
// that it has. Under on_error=log the data is cut to fit.
class SizedValue {
 public:
  STICKY_NOINLINE SizedValue(void* to, size_t bound) : place_(to), bound_(bound) {
    const size_t allowed = room(to, bound, Access::write);
    if (is_direct(to, bound, allowed) || !scratch_.emplace(to, allowed, bound)) return;
    scratch_->imitate();  // some socket options are read as well
    place_ = scratch_->get();
  }

  [[nodiscard]] bool lacks_memory() const { return scratch_ && !*scratch_; }
  [[nodiscard]] void* place() const { return place_; }
  [[nodiscard]] bool is_copied() const { return scratch_.has_value(); }
  void deliver(size_t length, const char* call) {
    if (scratch_) scratch_->deliver(std::min(length, bound_), call);
  }

 private:
  std::optional<Scratch> scratch_;
  void* place_;
  size_t bound_;
};

// `*size` holds the bound, and afterwards the length.
STICKY_NOINLINE ssize_t receive_sized(const char* call, void* to, socklen_t* size,
                                      Callback<ssize_t(void*, socklen_t*)> run) {
  if (to == nullptr || size == nullptr) return run(to, size);
  if (!all_fit(call, size)) return refuse<ssize_t>();
  socklen_t length = *size;
  SizedValue value(to, length);
  if (value.lacks_memory()) return refuse<ssize_t>(ENOMEM);
  const ssize_t result = run(value.place(), &length);
  if (length != *size) *size = length;
  if (result >= 0) value.deliver(length, call);
  return result;
}

// msg_controllen counts the padding behind the last control message, which is never written.
size_t written_control_bytes(const msghdr& message) {
  size_t written = 0;
  for (size_t at = 0; at + sizeof(cmsghdr) <= message.msg_controllen; at = CMSG_ALIGN(written)) {
    const size_t length = pointer_to<cmsghdr>(address_of(message.msg_control) + at)->cmsg_len;
    written = at + std::max(length, sizeof(cmsghdr));
  }
  return std::min<size_t>(written, message.msg_controllen);
}

template <typename Libc>
ssize_t receive_message(const char* call, Libc libc, int socket, msghdr* message, int flags) {
  if (message == nullptr) return libc(socket, message, flags);
  if (!fits(message, 1, Access::write, call)) return refuse<ssize_t>();
  msghdr own = *message;
  SizedValue name(own.msg_name, own.msg_namelen);
  SizedValue control(own.msg_control, own.msg_controllen);
  if (name.lacks_memory() || control.lacks_memory()) return refuse<ssize_t>(ENOMEM);
  own.msg_name = name.place();
  own.msg_control = control.place();
  const auto transfer = [&](const iovec* parts) {
    own.msg_iov = const_cast<iovec*>(parts);
    return libc(socket, &own, flags);
  };
  const ssize_t result = receive_parts(call, own.msg_iov, own.msg_iovlen, transfer, flags);
  message->msg_namelen = own.msg_namelen;
  message->msg_controllen = own.msg_controllen;
  message->msg_flags = own.msg_flags;
  if (result < 0) return result;
  name.deliver(own.msg_namelen, call);
  if (control.is_copied()) control.deliver(written_control_bytes(own), call);
  return result;
}

// Checks what `count` messages have received, after the fact.
int check_received(const char* call, const mmsghdr* messages, int count) {
  for (const auto& [message, length] : std::span(messages, std::max(count, 0))) {
    size_t left = length;
    for (const iovec& part : parts_of(message.msg_iov, message.msg_iovlen)) {
      check(part.iov_base, std::min(left, part.iov_len), Access::write, call);
      left -= std::min(left, part.iov_len);
    }
  }
  return count;
}

}  // namespace

// In these, the call is made with `to`, `size`, `value` and `length` as the check has chosen them.
#define RECEIVES(flags, ...) \
  receive(call, to, size, flags, [=](void* to, size_t size) { return __VA_ARGS__; })
#define RECEIVES_SIZED(...) \
  receive_sized(call, value, length, [=](void* value, socklen_t* length) { return __VA_ARGS__; })

#define AT_OFFSET(name)                                                                  \
  STICKY_FORTIFIED(ssize_t, name, (int file, void* to, size_t size, off_t offset), size, \
                   RECEIVES(0, libc(file, to, size, offset)))
#define GIVES_ADDRESS(name)                                               \
  STICKY_CHECKED(int, name, (int socket, void* value, socklen_t* length), \
                 RECEIVES_SIZED(libc(socket, value, length)))

STICKY_FORTIFIED(ssize_t, read, (int file, void* to, size_t size), size,
                 RECEIVES(0, libc(file, to, size)))
AT_OFFSET(pread)
STICKY_VECTOR_CALLS(read, receive_parts)
STICKY_CHECKED(ssize_t, recv, (int socket, void* to, size_t size, int flags),
               RECEIVES(flags, libc(socket, to, size, flags)))
STICKY_CHECKED(ssize_t, recvfrom,
               (int socket, void* to, size_t size, int flags, void* value, socklen_t* length),
               RECEIVES_SIZED(RECEIVES(flags, libc(socket, to, size, flags, value, length))))
STICKY_CHECKED(ssize_t, recvmsg, (int socket, msghdr* message, int flags),
               receive_message(call, libc, socket, message, flags))
STICKY_CHECKED(int, recvmmsg,
               (int socket, mmsghdr* messages, unsigned count, int flags, timespec* timeout),
               (flags & MSG_TRUNC) != 0
                   ? libc(socket, messages, count, flags, timeout)
                   : check_received(call, messages, libc(socket, messages, count, flags, timeout)))
GIVES_ADDRESS(accept)
GIVES_ADDRESS(getsockname)
GIVES_ADDRESS(getpeername)
STICKY_CHECKED(int, accept4, (int socket, void* value, socklen_t* length, int flags),
               RECEIVES_SIZED(libc(socket, value, length, flags)))
STICKY_CHECKED(int, getsockopt, (int socket, int level, int name, void* value, socklen_t* length),
               RECEIVES_SIZED(libc(socket, level, name, value, length)))

#ifdef STICKY_LIBC_GLIBC

AT_OFFSET(pread64)

STICKY_OWN(ssize_t, __recv_chk, (int socket, void* to, size_t size, size_t capacity, int flags)) {
  fortify(size, capacity);
  return checked_recv(socket, to, size, flags);
}
STICKY_OWN(ssize_t, __recvfrom_chk,
           (int socket, void* to, size_t size, size_t capacity, int flags, void* value,
            socklen_t* length)) {
  fortify(size, capacity);
  return checked_recvfrom(socket, to, size, flags, value, length);
}

#else

#undef pread64
STICKY_OWN(ssize_t, pread64, (int file, void* to, size_t size, off_t offset)) {
  return checked_pread(file, to, size, offset);
}

#endif

}  // namespace sticky::checked

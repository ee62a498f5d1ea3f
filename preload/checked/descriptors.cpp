// Input from descriptors: the read and recv families, and the calls that give a socket's address.
//
// Where a bound reaches past its object, the same call is made into scratch memory. readv could
// split the data without a copy, but it is another system call: O_DIRECT refuses its uneven parts,
// some drivers serve each part as a read of its own, and sandboxes know nothing of it.
#include <sys/socket.h>

#include "io_vectors.h"
#include "os/random.h"
#include "scratch.h"

namespace sticky::checked {
namespace {

// The kernel refuses such a bound, or cuts it down by itself.
constexpr size_t kAbsurdBound = size_t{1} << 48;

// TCP takes MSG_TRUNC to mean that the data is thrown away and the buffer left alone. To ask for
// the protocol is a system call that a sandbox may forbid, so the scratch memory is marked to tell.
class DiscardMark {
 public:
  DiscardMark(const Scratch& scratch, const void* buffer, size_t allowed)
      : place_(scratch.get<char>() + allowed),
        size_(std::min(sizeof mark_, scratch.size() - allowed)) {
    kMemmove(scratch.get(), buffer, allowed);
    kMemmove(place_, &mark_, size_);
  }
  [[nodiscard]] bool is_intact() const { return __builtin_memcmp(place_, &mark_, size_) == 0; }

 private:
  uint64_t mark_ = os::random();
  char* place_;
  size_t size_;
};

// `transfer(buffer, size)` makes the call, which first fills `earlier` bytes of other buffers.
// Under on_error=log the excess is dropped.
template <typename Transfer>
STICKY_COLD ssize_t receive_generously(const char* call, void* buffer, size_t size, size_t allowed,
                                       size_t earlier, int flags, Transfer transfer) {
  if (allowed == 0 && earlier == 0 && report_if_freed(buffer, size, call)) return refuse<ssize_t>();
  Scratch scratch(buffer, allowed, size);
  if (!scratch) return allowed > 0 ? transfer(buffer, allowed) : refuse<ssize_t>(ENOMEM);
  ssize_t result = 0;
  if ((flags & MSG_TRUNC) != 0) {
    const DiscardMark mark(scratch, buffer, allowed);
    scratch.mark_used(allowed);
    result = transfer(scratch.get(), size);
    if (mark.is_intact()) size = allowed;
  } else {
    result = transfer(scratch.get(), size < kAbsurdBound ? scratch.size() : size);
  }
  if (result <= static_cast<ssize_t>(earlier)) return result;
  // With MSG_TRUNC the result is the length of the whole datagram.
  if (scratch.deliver(std::min(result - earlier, size), call)) return result;
  return earlier + allowed > 0 ? static_cast<ssize_t>(earlier + allowed) : refuse<ssize_t>();
}

template <typename Transfer>
STICKY_INLINE ssize_t receive(const char* call, void* buffer, size_t size, int flags,
                              Transfer transfer) {
  const size_t allowed = room(buffer, size, Access::write);
  if (is_direct(buffer, size, allowed)) return transfer(buffer, size);
  return receive_generously(call, buffer, size, std::min(allowed, size), 0, flags, transfer);
}

// `transfer(parts)` makes the call. Only an excess gets beyond the first part that is too long, so
// that one alone needs scratch memory.
template <typename Transfer>
ssize_t receive_parts(const char* call, const iovec* list, size_t count, int flags,
                      Transfer transfer) {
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

// For a destination whose bound is passed in `*size`, where the call leaves the length that it has.
// `run(to, size)` makes the call. Under on_error=log the data is cut to fit.
template <typename Size, typename Run>
auto receive_sized(const char* call, void* to, Size* size, Run run) {
  using Result = decltype(run(to, size));
  if (to == nullptr || size == nullptr) return run(to, size);
  if (!all_fit(call, size)) return refuse<Result>();
  const size_t bound = *size;
  const size_t allowed = room(to, bound, Access::write);
  if (is_direct(to, bound, allowed) && is_direct(size, sizeof *size, kUnbounded))
    return run(to, size);
  Scratch scratch(to, std::min(allowed, bound), bound);
  if (!scratch) return refuse<Result>(ENOMEM);
  kMemmove(scratch.get(), to, std::min(allowed, bound));  // some socket options are read as well
  Size length = bound;
  const Result result = run(scratch.get(), &length);
  *size = length;
  if (result >= 0) scratch.deliver(std::min<size_t>(length, bound), call);
  return result;
}

template <typename Libc>
ssize_t receive_message(const char* call, Libc libc, int socket, msghdr* message, int flags) {
  if (message == nullptr) return libc(socket, message, flags);
  if (!fits(message, 1, Access::write, call)) return refuse<ssize_t>();
  return receive_sized(
      call, message->msg_name, &message->msg_namelen, [&](void* name, auto* name_size) {
        return receive_sized(call, message->msg_control, &message->msg_controllen,
                             [&](void* control, auto* control_size) {
                               return receive_parts(call, message->msg_iov, message->msg_iovlen,
                                                    flags, [&](const iovec* parts) {
                                                      msghdr own = *message;
                                                      own.msg_name = name;
                                                      own.msg_control = control;
                                                      own.msg_iov = const_cast<iovec*>(parts);
                                                      const ssize_t result =
                                                          libc(socket, &own, flags);
                                                      *name_size = own.msg_namelen;
                                                      *control_size = own.msg_controllen;
                                                      message->msg_flags = own.msg_flags;
                                                      return result;
                                                    });
                             });
      });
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

// In these, the call is made with `to`, `size` and `parts` as the check has chosen them.
#define RECEIVES(flags, ...) \
  receive(call, to, size, flags, [=](void* to, size_t size) { return __VA_ARGS__; })
#define RECEIVES_PARTS(...) \
  receive_parts(call, parts, count, 0, [=](const iovec* parts) { return __VA_ARGS__; })
#define RECEIVES_SIZED(...) \
  receive_sized(call, value, length, [=](void* value, socklen_t* length) { return __VA_ARGS__; })

#define AT_OFFSET(name)                                                                  \
  STICKY_FORTIFIED(ssize_t, name, (int file, void* to, size_t size, off_t offset), size, \
                   RECEIVES(0, libc(file, to, size, offset)))
#define PARTS_AT_OFFSET(name)                                                            \
  STICKY_CHECKED(ssize_t, name, (int file, const iovec* parts, int count, off_t offset), \
                 RECEIVES_PARTS(libc(file, parts, count, offset)))
#define PARTS_WITH_FLAGS(name)                                                       \
  STICKY_CHECKED(ssize_t, name,                                                      \
                 (int file, const iovec* parts, int count, off_t offset, int flags), \
                 RECEIVES_PARTS(libc(file, parts, count, offset, flags)))
#define GIVES_ADDRESS(name)                                               \
  STICKY_CHECKED(int, name, (int socket, void* value, socklen_t* length), \
                 RECEIVES_SIZED(libc(socket, value, length)))

STICKY_FORTIFIED(ssize_t, read, (int file, void* to, size_t size), size,
                 RECEIVES(0, libc(file, to, size)))
AT_OFFSET(pread)
STICKY_CHECKED(ssize_t, readv, (int file, const iovec* parts, int count),
               RECEIVES_PARTS(libc(file, parts, count)))
PARTS_AT_OFFSET(preadv)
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
PARTS_AT_OFFSET(preadv64)
PARTS_WITH_FLAGS(preadv2)
PARTS_WITH_FLAGS(preadv64v2)

STICKY_DEFINE(ssize_t, __recv_chk, int socket, void* to, size_t size, size_t capacity, int flags) {
  const char* const call = "recv";
  fortify(size, capacity);
  return RECEIVES(flags, STICKY_NEXT(recv)(socket, to, size, flags));
}
STICKY_DEFINE(ssize_t, __recvfrom_chk, int socket, void* to, size_t size, size_t capacity,
              int flags, void* value, socklen_t* length) {
  const char* const call = "recvfrom";
  fortify(size, capacity);
  return RECEIVES_SIZED(
      RECEIVES(flags, STICKY_NEXT(recvfrom)(socket, to, size, flags, value, length)));
}

#else

STICKY_DEFINE(ssize_t, pread64, int file, void* to, size_t size, off_t offset) {
  return sticky_pread(file, to, size, offset);
}

#endif

}  // namespace sticky::checked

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

// These make a call with the buffers that its check has chosen.
using TransferBytes = Callback<ssize_t(void*, size_t)>;
using TransferParts = Callback<ssize_t(const iovec*)>;
using BlockCall = size_t (*)(void*, size_t, size_t, FILE*);

// Makes a call whose parts have been checked. Those that a watch has closed go through a copy.
ssize_t transfer_parts(const iovec* list, size_t count, Access access, TransferParts transfer);
// The same for fread and fwrite. stdio hands a long block to the kernel as it is.
size_t transfer_items(BlockCall libc, void* items, size_t size, size_t count, FILE* stream,
                      Access access);

}  // namespace sticky::checked

// readv or writev and their kin, made by `run(call, parts, count, transfer)`.
#define STICKY_VECTOR_CALL(name, run, more_parameters, more_arguments)                      \
  STICKY_CHECKED(                                                                           \
      ssize_t, name, (int file, const iovec* parts, int count STICKY_LIST more_parameters), \
      run(call, parts, count,                                                               \
          [=](const iovec* own) { return libc(file, own, count STICKY_LIST more_arguments); }))
#define STICKY_VECTOR_CALLS(verb, run)                                                        \
  STICKY_VECTOR_CALL(verb##v, run, (), ())                                                    \
  STICKY_VECTOR_CALL(p##verb##v, run, (, off_t offset), (, offset))                           \
  STICKY_ON_GLIBC(                                                                            \
      STICKY_VECTOR_CALL(p##verb##v64, run, (, off_t offset), (, offset)) STICKY_VECTOR_CALL( \
          p##verb##v2, run, (, off_t offset, int flags), (, offset, flags))                   \
          STICKY_VECTOR_CALL(p##verb##v64v2, run, (, off_t offset, int flags), (, offset, flags)))

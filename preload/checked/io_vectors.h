// The lists of buffers that readv, writev and the message calls take.
#pragma once

#include <sys/uio.h>

#include <span>

namespace sticky::checked {

// The kernel takes no more parts, or messages, in one call.
constexpr size_t kMostParts = 1024;

// Empty for a list that the kernel will refuse.
inline std::span<const iovec> parts_of(const iovec* list, size_t count) {
  return {list, list != nullptr && count <= kMostParts ? count : 0};
}

}  // namespace sticky::checked

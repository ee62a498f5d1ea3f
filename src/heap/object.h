// The heap's vocabulary: what is asked for, and what an address turns out to be.
#pragma once

#include "report/fault.h"

namespace sticky::heap {

constexpr size_t kMinAlignment = 16;

// Which family of calls made an object.
enum class Origin : uint8_t { unknown, malloc, scalar_new, array_new };

// Objects of different domains never share a slab, an address range or a tag. The ordinary heap is
// domain 0, isolated objects share domain 1, and each site with a tag of its own has one of the
// rest.
using Domain = uint8_t;
constexpr Domain kOrdinaryDomain = 0;
constexpr Domain kIsolatedDomain = 1;
constexpr size_t kMaxDomains = 8;

// What an object on pages of its own has them for.
enum class Use : uint8_t {
  large,      // its size or its alignment. In a Request, this leaves the choice to the heap
  sample,     // it was drawn at random
  isolated,   // it is known to be misused, and must be stopped
  tolerated,  // the same, but it keeps its contents once freed, and may be freed twice
};

// A stack variable that the compiler has promoted to an isolated object.
struct Variable {
  const char* name;
  const char* file;
  uint32_t line;
};

struct Request {
  size_t size = 0;
  size_t alignment = kMinAlignment;  // a power of two
  Origin origin = Origin::malloc;
  Domain domain = kOrdinaryDomain;
  bool zeroed = false;    // matters to another allocator only: our own objects always are
  bool growing = false;   // by realloc, so that room to grow further pays
  bool in_steps = false;  // so little that many more such calls are likely: see is_small_step()
  bool exempt = false;    // from the search for leaks
  report::StackId stack = 0;
  uintptr_t caller = 0;  // chooses the partition

  // Any other use takes an alignment below 16 literally.
  Use use = Use::large;
  bool at_front = false;  // against the front guard page, and not the rear one
  uint32_t pad = 0;       // spare bytes on each side, between the object and its guards
  const Variable* variable = nullptr;
};

constexpr bool is_small_step(size_t old_size, size_t size) {
  return size - old_size <= (size >= 64 * kKiB || size <= 8 * kKiB ? size / 16 : 4 * kKiB);
}

struct Region;

// `start` carries the object's current tag, so a pointer with any other tag is stale or stray.
struct Object : report::Subject {
  Origin origin = Origin::unknown;
  Domain domain = kOrdinaryDomain;
  bool pinned = false;  // it or a neighbour is (heap::pin); always true outside slabs
  Use use = Use::large;
  bool at_front = false;
  uint32_t pad = 0;
  const Region* region = nullptr;  // null for the heap's own objects

  // Whether it was put between guard pages for any reason but its size.
  [[nodiscard]] bool guarded() const { return use != Use::large; }
};

// Memory that a higher layer manages, but that lookups by address should know about: relocated
// stack objects. `find` must be lock-free and async-signal-safe.
struct Region {
  // The object, live or freed, that a pointer to this address is taken to belong to. Its padding
  // and guards count as its own. False if there is none.
  bool (*find)(const Region& region, uintptr_t pointer, Object& object);

  // Optional: where slots of one power-of-two size have their pointers and sizes written down, so
  // that the checked libc calls need not call `find`.
  struct Table {
    uintptr_t first = 0;  // untagged
    size_t bytes = 0;
    unsigned shift = 0;
    size_t stride = 0;
    const uintptr_t* pointers = nullptr;
    const uint32_t* sizes = nullptr;
  } table{};
};

}  // namespace sticky::heap

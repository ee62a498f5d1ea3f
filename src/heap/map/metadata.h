// The heap's own memory: blocks cut from chunks that lie between guard pages, and never unmapped.
#pragma once

#include <algorithm>
#include <new>

#include "heap/map/span.h"

namespace sticky::heap {

// Used under the page lock.
class Metadata {
 public:
  // Aligned to a cache line, with any contents; or null.
  void* allocate(size_t size);
  void release(void* block, size_t size);
  // Zeroed and untouched, for what is never released.
  void* allocate_forever(size_t size);
  // The same for things that are valid when zeroed.
  template <typename T>
  [[nodiscard]] bool place(T*& things, size_t count = 1) {
    things = static_cast<T*>(allocate_forever(count * sizeof(T)));
    return things != nullptr;
  }

  // Descriptors have a list of their own, so that a lookup that races with their reuse still reads
  // one.
  template <typename T>
  T* new_span(SpanKind kind, const Extent& extent) {
    if (!reserve_spans(1)) return nullptr;
    Span* const block = spare_spans_;
    spare_spans_ = block->link.next;
    spare_span_count_--;
    T* const span = new (block) T{};
    span->kind = kind;
    span->extent = extent;
    return span;
  }
  void delete_span(Span& span);
  // Makes sure that so many calls of new_span succeed.
  [[nodiscard]] bool reserve_spans(size_t count);

  // Whether one of its chunks starts here.
  [[nodiscard]] bool holds(uintptr_t address) const;
  [[nodiscard]] size_t bytes() const { return bytes_; }

 private:
  struct Link {
    Link* next;
  };

  Link* spare_blocks_[kClassCount] = {};
  Link* chunks_ = nullptr;  // linked through their first bytes
  Span* spare_spans_ = nullptr;
  size_t spare_span_count_ = 0;
  uintptr_t next_ = 0;
  uintptr_t end_ = 0;
  size_t bytes_ = 0;
};

}  // namespace sticky::heap

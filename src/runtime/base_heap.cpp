#include "runtime/base_heap.h"

#include <dlfcn.h>

#include "config/options.h"
#include "os/libc.h"
#include "runtime/startup.h"

namespace sticky::runtime {

STICKY_SEALED os::Sealed<BaseHeap> base_heap{};

namespace {

template <typename Function>
bool take(Function& function, void* symbol) {
  function = reinterpret_cast<Function>(symbol);
  return symbol != nullptr;
}

bool find_mimalloc(BaseHeap& heap) {
  for (const char* const name : {"libmimalloc.so.2", "libmimalloc.so.3", "libmimalloc.so"}) {
    // Local, so that its own malloc hides nobody's.
    void* const library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) continue;
    const auto find = [library](auto& function, const char* symbol) {
      return take(function, dlsym(library, symbol));
    };
    if (find(heap.malloc, "mi_malloc") && find(heap.calloc, "mi_calloc") &&
        find(heap.memalign, "mi_memalign") && find(heap.realloc, "mi_realloc") &&
        find(heap.free, "mi_free") && find(heap.usable_size, "mi_usable_size") &&
        find(heap.collect, "mi_collect") && find(heap.holds, "mi_is_in_heap_region")) {
      heap.least_size = heap::kMinAlignment;
      return true;
    }
  }
  return false;
}

void install(BaseHeap heap) {
  const auto allocate = heap.malloc;
  if (heap.usable_size == nullptr) {
    os::give_up("this mode cannot be had: libc's own malloc was not found");
  }
  heap.malloc = nullptr;
  heap.has_front = base_heap.has_front;
  static_cast<BaseHeap&>(base_heap) = heap;
  store_release(base_heap.malloc, allocate);
}

bool base_is_libc() { return has_base_heap() && base_heap.collect == nullptr; }

// mallinfo2 as glibc and bionic lay it out.
struct LibcFigures {
  size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};

}  // namespace

void leave_heap() {
  BaseHeap heap{};
  heap.find(os::hidden_symbol);
  heap.serves_all = true;
  install(heap);
}

void use_fastest_base() {
  BaseHeap heap{};
  const bool found = find_mimalloc(heap);
  dlerror();  // the program must not see our failures
  install(found ? heap : BaseHeap{os::next_libc.heap});
}

bool find_foreign_heap(const void* pointer, BaseHeap& heap) {
  if (has_base_heap() && (base_is_libc() || os::libc_heap_is_idle() || base_heap.holds(pointer) ||
                          !os::libc_heap_owns(pointer))) {
    heap = base_heap;
    return true;
  }
  heap = {os::next_libc.heap};
  return os::libc_heap_owns(pointer);
}

void* allocate_from(const BaseHeap& heap, const heap::Request& request) {
  if (request.alignment <= heap::kMinAlignment) {
    const size_t size = heap.size_for(request.size);
    return request.zeroed ? heap.calloc(1, size) : heap.malloc(size);
  }
  // mimalloc 2.0 misaligns some blocks whose size is a multiple of their alignment.
  const size_t odd = heap.collect != nullptr ? 1 : 0;
  void* const block = heap.memalign(request.alignment, request.size | odd);
  if (block != nullptr && request.zeroed) os::set_bytes(block, 0, heap.usable_size(block));
  return block;
}

bool trim_all_heaps() {
  if (!ensure_started()) return false;
  bool released = heap::trim();
  int (*libc_trim)(size_t) = nullptr;
  if (base_is_libc() && take(libc_trim, os::libc_symbol("malloc_trim"))) {
    released = libc_trim(0) != 0 || released;
  } else if (has_base_heap() && base_heap.collect != nullptr) {
    base_heap.collect(true);
  }
  return released;
}

heap::Statistics statistics_of_all_heaps() {
  if (!ensure_started()) return {};
  heap::Statistics total = heap::statistics();
  LibcFigures (*libc_figures)() = nullptr;
  if (base_is_libc() && take(libc_figures, os::libc_symbol("mallinfo2"))) {
    const LibcFigures libc = libc_figures();
    total.allocated_bytes += libc.uordblks + libc.hblkhd;
    total.large_objects += libc.hblks;
    total.large_bytes += libc.hblkhd;
    total.active_bytes += libc.uordblks + libc.hblkhd;
    total.spare_bytes += libc.fordblks;
    total.mapped_bytes += libc.arena + libc.hblkhd;
  }
  return total;
}

}  // namespace sticky::runtime

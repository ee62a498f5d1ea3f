#include "heap/sweep/outside.h"

#include <link.h>
#include <pthread.h>
#include <sys/auxv.h>

#include "heap/map/span_map.h"
#include "heap/threads/registry.h"
#include "os/libc.h"
#include "tag/pattern.h"

namespace sticky::heap {
namespace {

// One line of /proc/self/maps, fed a letter at a time: "START-END rwxp OFFSET DEVICE INODE NAME".
struct Line {
  uintptr_t ends[2];
  unsigned field;
  bool is_writable;
  bool is_executable;
  bool is_private;
  bool has_file;

  void take(char letter) {
    if (letter == ' ' || (letter == '-' && field == 0)) {
      field++;
    } else if (field < 2) {
      ends[field] = (ends[field] * 16) + (letter <= '9' ? letter - '0' : letter - 'a' + 10);
    } else if (field == 2) {
      is_writable |= letter == 'w';
      is_executable |= letter == 'x';
      is_private |= letter == 'p';
    } else if (field == 5) {
      has_file |= letter != '0';
    }
  }
};

// The heap's own tables are full of addresses, and its objects are scanned one by one.
bool is_heap_mapping(const Extent& range) {
  const auto is_heap = [](uintptr_t address) {
    const Span* const span = span_at(address);
    return span != nullptr && span->kind != SpanKind::region && !is_claim(*span, address);
  };
  return (is_heap(range.base) && is_heap(range.end() - 1)) || tag::in_window(range.base) ||
         range.base == address_of(tag::roots.shadow) || pages().metadata.holds(range.base);
}

// Down to its guard page. Nothing tells where a stack without one ends, or how much of it was ever
// used, so a long stretch of zeroes ends it too.
void scan_stack(Reader& reader, uintptr_t top, uintptr_t known_depth) {
  constexpr size_t kLongestGap = 256 * kKiB;
  const size_t page = os::page_size();
  uintptr_t bottom = align_down(top, page);
  for (uintptr_t at = bottom - page; at >= known_depth || bottom - at <= kLongestGap; at -= page) {
    if (span_at(at) != nullptr || !os::is_readable(at)) break;
    if (!tag::is_zero(at, page)) bottom = at;
  }
  reader.scan_held(Extent::between(bottom, top));
}

struct Search {
  Reader& reader;
  Extent thread_data;  // the calling thread's static thread-local data, and its descriptor
};

int scan_module(dl_phdr_info* module, size_t /*size*/, void* context) {
  auto& [reader, thread_data] = *static_cast<Search*>(context);
  for (const Elf64_Phdr& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
    const Extent data{module->dlpi_addr + segment.p_vaddr, segment.p_memsz};
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0) {
      // The root of the map would take most of the time.
      const uintptr_t map = data.holds(address_of(&map_root)) ? address_of(&map_root) : data.end();
      reader.scan_held(Extent::between(data.base, map));
      reader.scan_held(Extent::between(map + sizeof map_root, data.end()));
    }
    // What is not static lies in the heap.
    const uintptr_t local = segment.p_type == PT_TLS ? address_of(module->dlpi_tls_data) : 0;
    if (local != 0 && span_at(local) == nullptr && local - thread_data.base + kGiB < 2 * kGiB) {
      thread_data = Extent::between(std::min(thread_data.base, local),
                                    std::max(thread_data.end(), local + segment.p_memsz));
    }
  }
  return 0;
}

}  // namespace

bool Mappings::add(const Extent& range) {
  if (count_ == capacity_) {
    const size_t capacity = std::max<size_t>(4 * capacity_, 1024);
    Extent* more = nullptr;
    if (!pages().metadata.place(more, capacity)) return false;
    os::copy_bytes(more, ranges_, count_ * sizeof(Extent));
    ranges_ = more;
    capacity_ = capacity;
  }
  ranges_[count_++] = range;
  return true;
}

// A read-only mapping may have been written before, but code has not.
bool Mappings::list(std::span<char> buffer, uintptr_t stack) {
  count_ = next_ = 0;
  const auto maps = os::KernelFile::own("maps");
  Line line{};
  for (std::string_view text; !(text = maps.read(buffer)).empty();) {
    for (const char letter : text) {
      if (letter != '\n') {
        line.take(letter);
        continue;
      }
      Extent range = Extent::between(line.ends[0], line.ends[1]);
      // A coroutine's stack may have other data below it.
      if (range.holds(stack) &&
          (range.holds(getauxval(AT_RANDOM)) || range.holds(address_of(&this_thread)))) {
        range = Extent::between(stack, range.end());
      }
      const bool is_code = line.is_executable && !line.is_writable && line.has_file;
      const bool is_root = line.is_private && !is_code && (range.base >> 56) == 0;
      if (is_root && !is_heap_mapping(range) && !add(range)) return false;
      line = {};
    }
  }
  return count_ != 0;
}

bool Mappings::scan(Reader& reader) {
  while (next_ != count_ && reader.budget > 0) {
    Extent& range = ranges_[next_];
    const uintptr_t pages_start = align_up(range.base, os::page_size());
    reader.scan_held(Extent::between(range.base, pages_start));
    const uintptr_t stop = reader.scan_mapping(Extent::between(pages_start, range.end()));
    range = Extent::between(stop, range.end());
    if (stop == 0) next_++;
  }
  return next_ == count_;
}

// Every thread has its static data at the same distance from our own, and below that its stack. The
// first thread has its stack elsewhere, below the bytes of AT_RANDOM.
void scan_known_roots(Reader& reader) {
  constexpr size_t kDescriptorSize = 2560;
  const uintptr_t own = address_of(&this_thread);
  const uintptr_t here = address_of(__builtin_frame_address(0));
  const auto depth_below = [&](uintptr_t top) { return top - here < kGiB ? here : top; };
  const auto descriptor = static_cast<uintptr_t>(pthread_self());
  Search search{reader, descriptor - own + kGiB < 2 * kGiB ? Extent{descriptor, kDescriptorSize}
                                                           : Extent{own, 0}};
  dl_iterate_phdr(scan_module, &search);
  const uintptr_t first_top = getauxval(AT_RANDOM);
  scan_stack(reader, first_top, depth_below(first_top));
  {
    // A thread that ends takes this lock before its stack goes.
    const os::Locked locked(registry().lock);
    for (const Cache* cache = registry().all; cache != nullptr; cache = cache->next) {
      if (cache->owner == nullptr) continue;
      const uintptr_t data = search.thread_data.base - own + address_of(cache->owner);
      reader.scan_held({data, search.thread_data.size});
      if (cache != registry().first) scan_stack(reader, data, depth_below(data));
    }
  }
  const MapLocked locked;
  for (const RegionSpan* span = first_region(); span != nullptr; span = span->next_region) {
    if (span_at(span->extent.base) == span) reader.scan_held(span->extent);
  }
}

}  // namespace sticky::heap

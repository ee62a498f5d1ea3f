#include "heap/sweep/reader.h"

#include <utility>

#include "heap/pages/backing.h"
#include "os/syscall.h"
#include "tag/mte.h"

namespace sticky::heap {
namespace {

// Costs are in bytes of plain scanning that would take as long.
constexpr ptrdiff_t kCostOfACall = 8 * kKiB;
constexpr ptrdiff_t kCostOfACopiedByte = 4;
constexpr size_t kPagesAtOnce = std::extent_v<decltype(ReaderBuffers::page_entries)>;

// PAGEMAP_SCAN, of Linux 6.7, passes over empty page tables. False if there is no such call.
bool find_by_ioctl(long page_map, const Extent& range, Extent& run) {
  constexpr unsigned long kPagemapScan = 0xc0606610;
  constexpr uint64_t kFileOrZeroPage = 4 | 32;
  constexpr uint64_t kPresentOrSwapped = 8 | 16;
  uint64_t found[3] = {};
  struct {
    uint64_t size, flags, start, end, walk_end, results, most_results, most_pages;
    uint64_t inverted, all_of, any_of, returned;
  } query{sizeof query,      0, range.base,   range.end(),     0,
          address_of(found), 1, kPagesAtOnce, kFileOrZeroPage, kFileOrZeroPage,
          kPresentOrSwapped, 0};
  const long count = os::sys(SYS_ioctl, page_map, kPagemapScan, &query);
  run = count > 0 ? Extent::between(found[0], found[1]) : Extent{range.end(), 0};
  return count >= 0;
}

// The first run of `count` pages for which `is_written` holds.
template <typename IsWritten>
Extent first_run(uintptr_t start, size_t count, IsWritten is_written) {
  size_t from = 0;
  while (from < count && !is_written(from)) from++;
  size_t to = from;
  while (to < count && is_written(to)) to++;
  return {start + (from * os::page_size()), (to - from) * os::page_size()};
}

}  // namespace

Reader::Reader(Marker& marker, ReaderBuffers& buffers, ptrdiff_t budget)
    : budget(budget), marker_(marker), buffers_(buffers) {
  if (backing().traits.memory_tags) tag::mte::suspend_checks();
}

Reader::~Reader() {
  if (backing().traits.memory_tags) tag::mte::resume_checks();
}

// The kernel may check tags for the probe, though not for our own loads.
bool Reader::is_readable(uintptr_t address) {
  for (unsigned left = backing().traits.memory_tags ? tag::kTagCount : 1; left != 0; left--) {
    if (os::is_readable(tag::with_tag(address, last_tag_))) return true;
    last_tag_ = backing().traits.memory_tags ? (last_tag_ + 1) % tag::kTagCount : 0;
  }
  return false;
}

// MADV_POPULATE_READ, of Linux 5.14, probes a whole range in one call. An emulator accepts it even
// for the guard page in front of our metadata.
bool Reader::is_all_readable(const Extent& range) {
  constexpr int kPopulateRead = 22;
  const size_t page = os::page_size();
  const auto probe = [&](uintptr_t start, uintptr_t end) {
    return os::suggest(align_down(start, page), end - align_down(start, page), kPopulateRead);
  };
  if (buffers_.probes_ranges == 0) {
    const uintptr_t own = align_down(address_of(roots.pages), page);
    buffers_.probes_ranges = probe(own, own + page) && !probe(own - page, own) ? 2 : 1;
  }
  return buffers_.probes_ranges == 2 && has_kernel() && probe(range.base, range.end());
}

// The next pages of a range that may hold what the program wrote. If there are none nearby, the run
// is empty and starts where the search is to go on.
Extent Reader::next_written(const Extent& range) {
  const size_t page = os::page_size();
  const size_t count = std::min(range.size / page, kPagesAtOnce);
  auto* const bytes = reinterpret_cast<uint8_t*>(buffers_.page_entries);
  budget -= kCostOfACall;
  Extent run{range.base, count * page};
  if (tag::in_window(range.base)) {
    if (os::is_sandboxed() || !os::find_pages_in_use(run.base, run.size, bytes)) return run;
    return first_run(range.base, count, [&](size_t i) { return (bytes[i] & 1) != 0; });
  }
  if (!has_kernel() || find_by_ioctl(page_map_.descriptor, range, run)) return run;
  const std::span<char> entries(reinterpret_cast<char*>(bytes), count * 8);
  if (page_map_.read(entries, static_cast<long>(range.base / page * 8)).size() != entries.size())
    return {range.base, count * page};
  // The top bits say: present, swapped out, and a file's own page.
  return first_run(range.base, count, [&](size_t i) {
    return (buffers_.page_entries[i] >> 62) != 0 && ((buffers_.page_entries[i] >> 61) & 1) == 0;
  });
}

// This reads even pages that are closed, and fails for those that are gone.
void Reader::scan_by_kernel(const Extent& range) {
  for (uintptr_t at = range.base; at < range.end();) {
    const size_t wanted = std::min(range.end() - at, sizeof buffers_.copy);
    const size_t got = memory_.read({buffers_.copy, wanted}, static_cast<long>(at)).size();
    marker_.scan(address_of(buffers_.copy), got);
    budget -= kCostOfACall + (kCostOfACopiedByte * static_cast<ptrdiff_t>(got));
    at = got != 0 ? at + got : align_down(at, os::page_size()) + os::page_size();
  }
}

// Once the program has changed a span's pages it may do so again at any time, and a watch on them
// would take our loads for its own. Other changes are made by a bare system call, and long before.
void Reader::scan_held(const Extent& range, const Span* span) {
  if (span != nullptr && load_relaxed(span->alteration) != Alteration::none && has_kernel())
    return scan_by_kernel(range);
  const bool all = range.size > os::page_size() && is_all_readable(range);
  for (uintptr_t at = range.base; at < range.end();) {
    const uintptr_t start = std::exchange(at, all ? range.end() : at);
    while (at < range.end() && is_readable(at))
      at = align_down(at, os::page_size()) + os::page_size();
    marker_.scan(start, std::min(at, range.end()) - start);
    budget -= static_cast<ptrdiff_t>(at - start);
    if (at >= range.end()) break;
    const uintptr_t next = std::min(align_down(at, os::page_size()) + os::page_size(), range.end());
    scan_by_kernel(Extent::between(std::exchange(at, next), next));
  }
}

// The slots' bits change meanwhile, but not those of an object that lives through the sweep. Wiped
// memory holds no pointer, so small slots are only worth passing over 64 at a time.
STICKY_RACY void Reader::scan_slab(const Slab& slab) {
  constexpr size_t kWorthSkipping = 256;
  const bool may_be_closed = slab.slot_size >= os::page_size() || slab.lost_count != 0 ||
                             slab.alteration != Alteration::none;
  budget -= kWorthSkipping;
  Extent run;
  const auto end_run = [&] {
    may_be_closed ? scan_held(run, &slab) : marker_.scan(run.base, run.size);
    if (!may_be_closed) budget -= static_cast<ptrdiff_t>(run.size);
  };
  for (size_t base = 0; base < slab.slot_count; base += 64) {
    const uint64_t all = ~uint64_t{0} >> (64 - std::min<size_t>(slab.slot_count - base, 64));
    const uint64_t used = all & ~slab.blank_bits[base / 64];
    uint64_t bits = used & ~(slab.free_bits[base / 64] | slab.waiting_bits[base / 64]);
    if (bits != 0 && slab.slot_size < kWorthSkipping) bits = used;
    while (bits != 0) {
      const size_t first = std::countr_zero(bits);
      const size_t count = std::countr_one(bits >> first);
      if (slab.slot(base + first) != run.end()) {
        end_run();
        run = {slab.slot(base + first), 0};
      }
      run.size += count * slab.slot_size;
      bits &= bits + (uint64_t{1} << first);
    }
  }
  end_run();
}

uintptr_t Reader::scan_fenced(const Fenced& object, uintptr_t from) {
  const size_t page = os::page_size();
  const uintptr_t end = align_up(object.first + load_relaxed(object.size), page);
  const Extent block =
      Extent::between(align_down(object.first, page), std::min(end, object.open.end()));
  for (from = std::max(from, block.base); from < block.end() && budget > 0;) {
    const Extent rest = Extent::between(from, block.end());
    const Extent run = rest.size <= 2 * page ? rest : next_written(rest);
    scan_held(run, &object);
    from = run.end();
  }
  return from < block.end() ? from : 0;
}

// With one thread nothing can be unmapped between a probe and the load, which is far quicker than
// the kernel's copy.
uintptr_t Reader::scan_mapping(const Extent& range) {
  uintptr_t from = range.base;
  while (from < range.end() && budget > 0) {
    const Extent run = next_written(Extent::between(from, range.end()));
    *roots.single_threaded != 0 ? scan_held(run) : scan_by_kernel(run);
    from = run.end();
  }
  return from < range.end() ? from : 0;
}

}  // namespace sticky::heap

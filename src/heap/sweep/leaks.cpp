// The sweep's scan with live objects as the candidates, made transitive: what is left is lost.
#include "heap/fork.h"
#include "heap/large/fenced.h"
#include "heap/large/pool.h"
#include "heap/lookup.h"
#include "heap/slabs/arena.h"
#include "heap/slabs/slab.h"
#include "heap/sweep/sweep.h"
#include "os/libc.h"
#include "os/other_threads.h"

namespace sticky::heap {
namespace {

// Calls `visit` with the span, index and history of each live object.
template <typename Visit>
void each_object(Visit visit) {
  slabs().pool.for_each([&](Slab& slab) {
    for (size_t index = 0; index < slab.slot_count; index++) {
      if (is_live(load_relaxed(slab.states[index]))) visit(slab, index, slab.histories[index]);
    }
  });
  fenced_pool().for_each([&](Fenced& object) {
    if (object.is_live()) visit(object, 0, object.history);
  });
}

uintptr_t start_of(const Span& span, size_t index) { return span.first + (index * span.slot_size); }

void scan_object(Reader& reader, uintptr_t start) {
  const Span& span = *span_at(start);
  if (span.kind == SpanKind::fenced) {
    reader.scan_fenced(static_cast<const Fenced&>(span), 0);
  } else if (span.slot_size >= os::page_size() || span.alteration != Alteration::none) {
    reader.scan_held({start, span.slot_size}, &span);
  } else {
    sweep().marker.scan(start, span.slot_size);
  }
}

// Every live object becomes a candidate. Those that are exempt go straight to the marker's list.
void choose_objects(Marker& marker) {
  slabs().pool.for_each([&](Slab& slab) {
    os::set_bytes(slab.candidate_bits, 0, align_up(slab.slot_count, 64) / 8);
    marker.choose(slab, slab.candidate_bits);
  });
  fenced_pool().for_each([&](Fenced& object) { marker.choose(object, &(object.candidate = 0)); });
  each_object([&](Span& span, size_t index, const History& history) {
    if (history.exempt) *marker.found++ = start_of(span, index);
    if (!history.exempt) span.candidates[index / 64] |= uint64_t{1} << (index % 64);
  });
}

// With all other threads stopped.
const char* search(uintptr_t stack, const os::StoppedThreads& threads, std::span<Lost>& lost) {
  Marker& marker = sweep().marker;
  Reader reader(marker, sweep().buffers, PTRDIFF_MAX);
  if (!reader.has_kernel() || !sweep().mappings.list(sweep().buffers.copy, stack))
    return "it may not read /proc/self";
  size_t count = 1;
  each_object([&](const Span&, size_t, const History&) { count++; });
  // It is mapped after the roots were listed, and serves first as the list of objects to scan.
  auto* const records = static_cast<Lost*>(os::map_metadata(count * sizeof(Lost)));
  if (records == nullptr) return "there is no memory for the search";
  auto* const pending = marker.found = reinterpret_cast<uintptr_t*>(records);
  choose_objects(marker);
  marker.scan(address_of(threads.registers().data()), threads.registers().size());
  sweep().mappings.scan(reader);
  while (marker.found != pending) scan_object(reader, *--marker.found);
  marker.found = nullptr;

  size_t found = 0;
  each_object([&](const Span& span, size_t index, const History& history) {
    Object object;
    if (has_bit(span.candidates, index) && find(start_of(span, index), object) &&
        object.storage == report::Storage::heap) {
      records[found++] = {start_of(span, index), object.size, history.allocated_at, false};
    }
  });
  // A lost object that another lost one points at is lost only with that. Its own pointers to
  // itself do not count.
  const auto bits_of = [](const Lost& record, uint64_t& bit) -> uint64_t& {
    const Span& span = *span_at(record.address);
    const size_t index = divide(record.address - span.first, span.reciprocal);
    bit = uint64_t{1} << (index % 64);
    return span.candidates[index / 64];
  };
  uint64_t bit = 0;
  for (const Lost& record : std::span(records, found)) {
    uint64_t& bits = bits_of(record, bit);
    const uint64_t own = bits & bit;
    scan_object(reader, record.address);
    bits |= own;
  }
  for (Lost& record : std::span(records, found)) {
    const uint64_t bits = bits_of(record, bit);
    record.indirect = (bits & bit) == 0;
  }
  lost = {records, found};
  return nullptr;
}

}  // namespace

const char* find_leaks(uintptr_t stack, std::span<Lost>& lost) {
  if (os::Lock::any_is_held()) return "exit has interrupted the allocator";
  if (os::is_sandboxed()) return "it has installed a seccomp filter";
  lock_all();
  abandon_sweep();
  const char* obstacle = "its other threads cannot be stopped, as under a debugger";
  if (const os::StoppedThreads threads; threads) obstacle = search(stack, threads, lost);
  abandon_sweep();
  unlock_all();
  return obstacle;
}

void exempt_from_leaks(uintptr_t pointer) {
  Object object;
  if (!roots.settings.leaks || !find(pointer, object) || object.region != nullptr) return;
  Span& span = *span_at(pointer);
  auto& slab = static_cast<Slab&>(span);
  (span.kind == SpanKind::fenced ? static_cast<Fenced&>(span).history
                                 : slab.histories[slab.index_of(tag::untagged(pointer))])
      .exempt = true;
}

}  // namespace sticky::heap

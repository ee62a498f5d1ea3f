// The grants are the truth. Views are drawn from them, and a check that a view does not pass comes
// back to them.
#include "access/permissions.h"

#include <cerrno>

#include "access/access.h"
#include "access/table_lock.h"
#include "access/tag_regions.h"
#include "heap/lookup.h"
#include "os/text.h"
#include "report/report.h"
#include "tag/carrier.h"

namespace sticky::access {
namespace {

// Made by the first grant or entry, and never destroyed.
struct Compartment {
  unsigned id;
  Compartment* next;
  Compartment* next_in_bucket;
  RangeMap<Permission> grants;
  View view;   // from the first entry on
  bool ready;  // the view is drawn
  TagRegions tag_regions;
};

constexpr size_t kBuckets = 64;
constinit Compartment* buckets[kBuckets] = {};
constinit Compartment* compartments = nullptr;
constinit NodePool<Compartment> compartment_pool;

// Every value is Permission::none: what a compartment has without a grant.
constinit RangeMap<Permission> shared;

STICKY_TLS Compartment* current = nullptr;
// The ids that nested entries have left, or 0. A place is taken before it is written and given up
// after it is read, since a signal handler may nest too.
constexpr size_t kDeepest = 32;
STICKY_TLS unsigned outer_ids[kDeepest];
STICKY_TLS unsigned depth = 0;

void become(Compartment* compartment) {
  own_view = nullptr;  // a view must never be without its compartment
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  current = compartment;
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  if (compartment != nullptr) own_view = compartment->view.base();
}

bool allows(Permission permission, bool is_write) {
  return permission >= (is_write ? Permission::read_write : Permission::read);
}

Compartment* find(unsigned id) {
  Compartment* compartment = load_acquire(buckets[id % kBuckets]);
  while (compartment != nullptr && compartment->id != id) compartment = compartment->next_in_bucket;
  return compartment;
}

Compartment* find_or_create(unsigned id) {
  if (Compartment* compartment = find(id)) return compartment;
  if (!compartment_pool.reserve(1)) return nullptr;
  Compartment* compartment = compartment_pool.take();
  *compartment = {.id = id, .next = compartments, .next_in_bucket = buckets[id % kBuckets]};
  compartments = compartment;
  store_release(buckets[id % kBuckets], compartment);
  return compartment;
}

bool all_shared(Range range) {
  size_t covered = 0;
  shared.for_each_in(range, [&](Range part, Permission /*none*/) { covered += part.size(); });
  return covered == range.size();
}

// Draws the block at `address`, from the shares of every address that folds onto it.
void draw_block(Compartment& compartment, uintptr_t address) {
  constexpr uint64_t kMask = kLayout.fold_mask();
  Block denied[2];
  for (uintptr_t from = address & kMask; const auto* next = shared.first_in({from, UINTPTR_MAX});
       from += kMask + 1) {
    if (next->start > from) from += align_down(next->start - from, kMask + 1);
    const Range block{from, from + Block::kBytes};
    Block here[2];
    const auto apply = [&](Range part, Permission permission) {
      here[0].set(part, !allows(permission, false));
      here[1].set(part, !allows(permission, true));
    };
    shared.for_each_in(block, apply);
    compartment.grants.for_each_in(block, apply);
    for (size_t side = 0; side < 2; ++side)
      for (size_t i = 0; i < Block::kWords; ++i) denied[side].words[i] |= here[side].words[i];
  }
  compartment.view.store(address, false, denied[0]);
  compartment.view.store(address, true, denied[1]);
}

void draw(Compartment& compartment, Range range) {
  if (compartment.view.base() == nullptr) return;
  for (uintptr_t address = align_down(range.start, Block::kBytes); address < range.end;
       address += Block::kBytes)
    draw_block(compartment, address);
  if (tag::roots.carrier == tag::Carrier::mte)
    compartment.tag_regions.update(compartment.view, range);
}

void draw_all(Range range) {
  for (Compartment* each = compartments; each != nullptr; each = each->next) draw(*each, range);
}

// From the first to the last shared byte of an object.
Range shared_part(Range object) {
  Range result{object.end, object.start};
  shared.for_each_in(object, [&](Range part, Permission /*none*/) {
    result = {std::min(result.start, part.start), part.end};
  });
  return result;
}

// Needs a reserved entry for each one that it splits.
void remove(Range range) {
  {
    const TableGuard guard;
    shared.cut(range);
    for (Compartment* each = compartments; each != nullptr; each = each->next)
      each->grants.cut(range);
  }
  draw_all(range);
}

struct Denial {
  uintptr_t address;
  Permission permission;
};

// The first byte of `range` that is denied; its address is range.end if there is none.
STICKY_NOINLINE Denial look_up(const Compartment& compartment, Range range, bool is_write) {
  const TableGuard guard;
  while (const auto* share = guard ? shared.first_in(range) : nullptr) {
    range.start = std::max(range.start, share->start);
    const auto* grant = compartment.grants.at(range.start);
    const Permission permission = grant != nullptr ? grant->value : Permission::none;
    if (grant == nullptr || !allows(permission, is_write)) return {range.start, permission};
    range.start = grant->end;
  }
  return {range.end, Permission::none};
}

Range range_of(uintptr_t pointer, size_t size) {
  const uintptr_t start = tag::untagged(pointer);
  return {start, start + std::min(size, UINTPTR_MAX - start)};
}

// Reports, and returns false, if the grants deny any of the range. A fault has a `context`.
STICKY_NOINLINE bool check_grants(Range range, bool is_write, const char* call,
                                  const void* context) {
  const Denial denial = look_up(*current, range, is_write);
  if (denial.address == range.end) return true;
  heap::Object object;
  heap::find(denial.address, object);
  const size_t offset = denial.address - tag::untagged(object.start);
  os::Text<96> note;
  note << "compartment " << current->id << " has permission "
       << (denial.permission == Permission::read ? "read" : "none") << " at offset " << offset;
  report::Fault fault{.kind = report::Kind::access_denied,
                      .access = is_write ? report::Access::write : report::Access::read,
                      .address = object.start + offset,
                      .length = context == nullptr ? range.size() : 0,
                      .subject = object,
                      .found_by = call};
  fault.context = context;
  fault.note = note.c_str();
  report::raise(fault);
  return false;
}

}  // namespace

size_t permitted(uintptr_t pointer, size_t size, bool is_write) {
  if (plainly_allowed(pointer, size, is_write)) return size;
  const Range range = range_of(pointer, size);
  const uintptr_t denied = look_up(*current, range, is_write).address;
  return denied == range.end ? size : denied - range.start;
}

namespace permissions {

bool any_shared(Range range) { return shared.first_in(range) != nullptr; }

int share(Range range) {
  if (any_shared(range)) return EINVAL;
  if (!RangeMap<Permission>::reserve(1)) return ENOMEM;
  {
    const TableGuard guard;
    shared.insert(range, Permission::none);
  }
  draw_all(range);
  return 0;
}

int unshare(Range range) {
  if (!all_shared(range)) return EINVAL;
  size_t maps = 1;
  for (const Compartment* each = compartments; each != nullptr; each = each->next) maps++;
  if (!RangeMap<Permission>::reserve(maps)) return ENOMEM;
  remove(range);
  return 0;
}

int grant(unsigned compartment, Range range, Permission permission) {
  if (compartment == 0 || !all_shared(range)) return EINVAL;
  Compartment* holder = find_or_create(compartment);
  if (holder == nullptr || !RangeMap<Permission>::reserve(2)) return ENOMEM;
  {
    const TableGuard guard;
    holder->grants.cut(range);
    if (permission != Permission::none) holder->grants.insert(range, permission);
  }
  draw(*holder, range);
  return 0;
}

void drop(Range object) { remove(shared_part(object)); }

void move(Range object, uintptr_t to) {
  if (!any_shared(object)) return;
  {
    const TableGuard guard;
    shared.move(object, to);
    for (Compartment* each = compartments; each != nullptr; each = each->next)
      each->grants.move(object, to);
  }
  draw_all({to, to + object.size()});
  draw_all(object);
}

int prepare(unsigned compartment) {
  Compartment* holder = find_or_create(compartment);
  if (holder == nullptr) return ENOMEM;
  if (holder->ready) return 0;
  if (!holder->view.create()) return ENOMEM;
  shared.for_each_in({0, UINTPTR_MAX},
                     [&](Range part, Permission /*none*/) { draw(*holder, part); });
  store_release(holder->ready, true);
  return 0;
}

int enter(unsigned compartment, Entry entry) {
  if (compartment == 0 || (entry == Entry::outermost && current != nullptr)) return EINVAL;
  if (depth == kDeepest) return EOVERFLOW;
  Compartment* holder = find(compartment);
  if (holder == nullptr || !load_acquire(holder->ready)) return EAGAIN;
  if (entry == Entry::nested) {
    const unsigned place = depth++;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    outer_ids[place] = current != nullptr ? current->id : 0;
  }
  become(holder);
  return 0;
}

int leave(Entry entry) {
  const bool nested = entry == Entry::nested;
  if (current == nullptr || nested != (depth > 0)) return EINVAL;
  become(nested ? find(outer_ids[depth - 1]) : nullptr);
  if (nested) depth--;
  return 0;
}

bool check(uintptr_t pointer, size_t size, bool is_write, const char* call) {
  return plainly_allowed(pointer, size, is_write) ||
         check_grants(range_of(pointer, size), is_write, call, nullptr);
}

bool handle_probe_fault(uintptr_t probe, const void* context) {
  uintptr_t address = 0;
  bool is_write = false;
  if (current == nullptr || !current->tag_regions.explain(probe, address, is_write)) return false;
  check_grants({address, address + 1}, is_write, nullptr, context);
  return true;
}

}  // namespace permissions
}  // namespace sticky::access

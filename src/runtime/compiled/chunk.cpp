#include "runtime/compiled/chunk.h"

#include <sys/mman.h>

#include <utility>

#include "heap/heap.h"
#include "os/libc.h"
#include "runtime/compiled/compiled.h"
#include "tag/mte.h"

namespace sticky::runtime {
namespace {

constexpr size_t kMaxGuard = 64 * kMiB;

bool is_tagged() { return tag::roots.carrier == tag::Carrier::mte; }

// How many slots away from its object a stray pointer is still recognised.
size_t reach() { return is_tagged() ? tag::kTagCount - 1 : 1; }

size_t size_of(const abi::StackSlot& slot) { return slot.rests ? slot.declared_size : slot.size; }

bool has_same_tag(const abi::StackSlot& slot, uintptr_t pointer) {
  return tag::tag_of(slot.pointer) == tag::tag_of(pointer);
}

// A live object is likelier than one that has gone, and a near one likelier than a far one.
const abi::StackSlot* likeliest_owner(const Chunk& chunk, size_t index, uintptr_t pointer) {
  const uintptr_t address = tag::untagged(pointer);
  const abi::StackSlot* best = nullptr;
  std::pair<bool, size_t> best_rank{true, SIZE_MAX};
  const size_t end = std::min(index + reach() + 1, chunk.count);
  for (size_t i = index - std::min(index, reach()); i < end; ++i) {
    const abi::StackSlot& slot = chunk.slots()[i];
    if (!has_same_tag(slot, pointer)) continue;
    const uintptr_t start = tag::untagged(slot.pointer);
    const size_t distance = address < start ? start - address : address - start - size_of(slot);
    const std::pair rank{!is_in_use(slot), distance};
    if (rank < best_rank) {
      best = &slot;
      best_rank = rank;
    }
  }
  return best;
}

bool find_in_chunk(const heap::Region& region, uintptr_t pointer, heap::Object& object) {
  const Chunk& chunk = *pointer_to<const Chunk>(address_of(&region));
  const uintptr_t address = std::max(tag::untagged(pointer), chunk.memory);
  const unsigned shift = std::countr_zero(abi::slot_size(chunk.pool.size_class));
  const size_t index = std::min((address - chunk.memory) >> shift, chunk.count - 1);
  const abi::StackSlot* slot = &chunk.slots()[index];
  if (pointer - slot->pointer >= size_of(*slot)) slot = likeliest_owner(chunk, index, pointer);
  if (slot == nullptr) return false;
  object = {};
  static_cast<report::Subject&>(object) = subject_in(*slot);
  object.region = &region;
  return true;
}

void lay_slots(const Chunk& chunk) {
  const size_t size = abi::slot_size(chunk.pool.size_class);
  // Stack slots are never retagged, so all of the domain's tags go to keeping neighbours apart.
  tag::Plan plan{0, 1, 0};
  if (is_tagged()) plan = heap::plan_of(heap::kOrdinaryDomain);
  plan.neighbours = plan.count - 1;
  size_t index = 0;
  for (abi::StackSlot& slot : chunk.slots()) {
    slot.pointer = tag::with_tag(chunk.memory + (index * size), plan.tag(index, 0));
    if (is_tagged()) tag::mte::store_tags(slot.pointer, size);
    if (size > abi::kGuardSize) {
      os::set_bytes(pointer_to(slot.pointer + size - abi::kGuardSize), abi::kGuardByte,
                    abi::kGuardSize);
    }
    ++index;
  }
}

uintptr_t map_units(size_t size) {
  const auto protection = is_tagged() ? os::Protection::tagged : os::Protection::read_write;
  const uintptr_t start = os::map_sparse(size, protection, heap::kRegionUnit);
  if (start != 0) os::advise(start, size, MADV_NOHUGEPAGE);
  return start;
}

// All threads cut their chunks from one mapping after another, since a process may have far more
// chunks than mappings. There is no lock, because signal handlers and fork handlers come here.
uintptr_t cut_units(size_t size) {
  constexpr size_t kUnit = heap::kRegionUnit;
  constexpr size_t kMaxStock = 32 * kMiB;
  static constinit uintptr_t stock = 0;  // its start, plus the number of units left
  static constinit size_t cut_so_far = 0;
  if (size > kMaxStock / 8) return map_units(size);
  const size_t total = add_relaxed(cut_so_far, size);
  const size_t spare = align_down(std::min(total / 4, kMaxStock), kUnit);
  uintptr_t seen = load_acquire(stock);
  const auto replace_stock = [&](uintptr_t next) {
    return __atomic_compare_exchange_n(&stock, &seen, next, false, __ATOMIC_ACQ_REL,
                                       __ATOMIC_ACQUIRE);
  };
  for (;;) {
    if (seen % kUnit >= size / kUnit) {
      if (replace_stock(seen + size - (size / kUnit))) return align_down(seen, kUnit);
      continue;
    }
    const uintptr_t start = map_units(size + spare);
    if (start == 0) return map_units(size);
    if (replace_stock(start + size + (spare / kUnit))) {
      if (seen % kUnit != 0) os::unmap(align_down(seen, kUnit), (seen % kUnit) * kUnit);
      return start;
    }
    // Of the threads that found the stock empty together, only the first keeps its mapping.
    os::unmap(start, size + spare);
  }
}

Chunk* map_chunk(size_t mapped, Pool pool, size_t count) {
  mapped = align_up(mapped, heap::kRegionUnit);
  auto* chunk = pointer_to<Chunk>(cut_units(mapped));
  if (chunk == nullptr) return nullptr;
  chunk->mapped = mapped;
  chunk->pool = pool;
  chunk->count = count;
  for (abi::StackSlot& slot : chunk->slots()) {
    slot.size_class = static_cast<uint8_t>(pool.size_class);
    slot.rests = pool.rests;
  }
  return chunk;
}

// Threads need mappings for their stacks, so only the first few chunks have guards that take any.
os::Guard install_guard(uintptr_t start, size_t size) {
  const bool are_few = os::mappings_left() > os::mapping_budget() / 16 * 15;
  if (!are_few && os::install_marker(start, size)) return os::Guard::marker;
  return os::install_guard(start, size);
}

size_t table_size(size_t count) {
  return align_up(sizeof(Chunk) + (count * sizeof(abi::StackSlot)), os::page_size());
}

}  // namespace

Chunk* create_chunk(Pool pool, size_t count) {
  if (pool.size_class == abi::kIsolatedClass) return map_chunk(table_size(count), pool, count);

  const size_t slot_size = abi::slot_size(pool.size_class);
  const size_t size = align_up(count * slot_size, os::page_size());
  count = size / slot_size;
  const size_t guard = align_up(std::min(reach() * slot_size, kMaxGuard), os::page_size());
  const size_t table = table_size(count);
  const size_t offset = align_up(table + guard, std::min(slot_size, abi::kMaxAlignment));
  const size_t mapped = align_up(offset + size + guard, heap::kRegionUnit);
  Chunk* chunk = map_chunk(mapped, pool, count);
  if (chunk == nullptr) return nullptr;

  const uintptr_t start = address_of(chunk);
  chunk->region = {.find = find_in_chunk};
  chunk->memory = start + offset;
  chunk->region.table = {.first = chunk->memory,
                         .bytes = size,
                         .shift = static_cast<unsigned>(std::countr_zero(slot_size)),
                         .stride = sizeof(abi::StackSlot),
                         .pointers = &chunk->slots()[0].pointer,
                         .sizes = &chunk->slots()[0].size};
  chunk->guards[0] = install_guard(start + table, offset - table);
  chunk->guards[1] = install_guard(chunk->memory + size, mapped - offset - size);
  lay_slots(*chunk);
  if (heap::add_region(start, mapped, chunk->region)) return chunk;
  destroy_chunk(*chunk);
  return nullptr;
}

report::Subject subject_in(const abi::StackSlot& slot) {
  report::Subject subject{
      .start = slot.pointer, .size = size_of(slot), .storage = report::Storage::stack};
  subject.freed = slot.rests && slot.size != slot.declared_size;
  subject.returned = subject.freed && !is_in_use(slot);
  name_subject(subject, slot.label, slot.declaration);
  return subject;
}

void destroy_chunk(Chunk& chunk) {
  heap::remove_region(address_of(&chunk), chunk.mapped);
  for (const os::Guard guard : chunk.guards) os::forget_guard(guard);
  os::unmap(address_of(&chunk), chunk.mapped);
}

}  // namespace sticky::runtime

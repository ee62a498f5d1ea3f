#include "runtime/compiled/chunk.h"

#include <utility>

#include "heap/heap.h"
#include "os/libc.h"
#include "runtime/compiled/label.h"
#include "tag/mte.h"

namespace sticky::runtime {
namespace {

constexpr size_t kMaxGuard = 64 * kMiB;

bool is_tagged() { return tag::roots.carrier == tag::Carrier::mte; }

// How many slots away from its object a stray pointer is still recognised.
size_t reach() { return is_tagged() ? tag::kTagCount - 1 : 1; }

bool has_same_tag(const abi::Slot& slot, uintptr_t pointer) {
  return tag::tag_of(slot.pointer) == tag::tag_of(pointer);
}

// A live object is likelier than one that has gone, and a near one likelier than a far one.
const abi::Slot* likeliest_owner(const Chunk& chunk, size_t index, uintptr_t pointer) {
  const uintptr_t address = tag::untagged(pointer);
  const abi::Slot* best = nullptr;
  std::pair<bool, size_t> best_rank{true, SIZE_MAX};
  const size_t end = std::min(index + reach() + 1, chunk.count);
  for (size_t i = index - std::min(index, reach()); i < end; ++i) {
    const abi::Slot& slot = chunk.slots()[i];
    if (!has_same_tag(slot, pointer)) continue;
    const uintptr_t start = tag::untagged(slot.pointer);
    const size_t distance = address < start ? start - address : address - start - slot.size;
    const std::pair rank{!is_in_use(slot), distance};
    if (rank < best_rank) {
      best = &slot;
      best_rank = rank;
    }
  }
  return best;
}

bool find_object(const heap::Region& region, uintptr_t pointer, heap::Object& object) {
  const Chunk& chunk = *pointer_to<const Chunk>(address_of(&region));
  const uintptr_t address = std::max(tag::untagged(pointer), chunk.memory);
  const unsigned shift = std::countr_zero(abi::slot_size(chunk.size_class));
  const size_t index = std::min((address - chunk.memory) >> shift, chunk.count - 1);
  const abi::Slot* slot = &chunk.slots()[index];
  if (pointer - slot->pointer >= slot->size) slot = likeliest_owner(chunk, index, pointer);
  if (slot == nullptr) return false;
  object = {};
  object.start = slot->pointer;
  object.size = slot->size;
  object.storage = report::Storage::stack;
  object.region = &region;
  name_subject(object, slot->label, slot->declaration);
  return true;
}

void lay_slots(const Chunk& chunk) {
  const size_t size = abi::slot_size(chunk.size_class);
  // Stack slots are never retagged, so all of the domain's tags go to keeping neighbours apart.
  tag::Plan plan{0, 1, 0};
  if (is_tagged()) plan = heap::plan_of(heap::kOrdinaryDomain);
  plan.neighbours = plan.count - 1;
  size_t index = 0;
  for (abi::Slot& slot : chunk.slots()) {
    slot.pointer = tag::with_tag(chunk.memory + (index * size), plan.tag(index, 0));
    if (is_tagged()) tag::mte::store_tags(slot.pointer, size);
    if (size > abi::kGuardSize) {
      os::set_bytes(pointer_to(slot.pointer + size - abi::kGuardSize), abi::kGuardByte,
                    abi::kGuardSize);
    }
    ++index;
  }
}

Chunk* map_chunk(size_t mapped, unsigned size_class, size_t count) {
  const auto protection = is_tagged() ? os::Protection::tagged : os::Protection::read_write;
  auto* chunk = pointer_to<Chunk>(os::map_sparse(mapped, protection, heap::kRegionUnit));
  if (chunk == nullptr) return nullptr;
  chunk->mapped = mapped;
  chunk->size_class = size_class;
  chunk->count = count;
  for (abi::Slot& slot : chunk->slots()) slot.size_class = size_class;
  return chunk;
}

size_t table_size(size_t count) {
  return align_up(sizeof(Chunk) + (count * sizeof(abi::Slot)), os::page_size());
}

}  // namespace

Chunk* create_chunk(unsigned size_class, size_t count) {
  if (size_class == abi::kIsolatedClass) return map_chunk(table_size(count), size_class, count);

  const size_t slot_size = abi::slot_size(size_class);
  const size_t size = align_up(count * slot_size, os::page_size());
  count = size / slot_size;
  const size_t guard = align_up(std::min(reach() * slot_size, kMaxGuard), os::page_size());
  const size_t table = table_size(count);
  const size_t offset = align_up(table + guard, std::min(slot_size, abi::kMaxAlignment));
  const size_t mapped = align_up(offset + size + guard, heap::kRegionUnit);
  Chunk* chunk = map_chunk(mapped, size_class, count);
  if (chunk == nullptr) return nullptr;

  const uintptr_t start = address_of(chunk);
  chunk->region = {.find = find_object};
  chunk->memory = start + offset;
  chunk->region.table = {.first = chunk->memory,
                         .bytes = size,
                         .shift = static_cast<unsigned>(std::countr_zero(slot_size)),
                         .stride = sizeof(abi::Slot),
                         .pointers = &chunk->slots()[0].pointer,
                         .sizes = &chunk->slots()[0].size};
  chunk->guards[0] = os::install_guard(start + table, offset - table);
  chunk->guards[1] = os::install_guard(chunk->memory + size, mapped - offset - size);
  lay_slots(*chunk);
  if (heap::add_region(start, mapped, chunk->region)) return chunk;
  destroy_chunk(*chunk);
  return nullptr;
}

void destroy_chunk(Chunk& chunk) {
  heap::remove_region(address_of(&chunk), chunk.mapped);
  for (const os::Guard guard : chunk.guards) os::forget_guard(guard);
  os::unmap(address_of(&chunk), chunk.mapped);
}

}  // namespace sticky::runtime

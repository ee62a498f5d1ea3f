#include "runtime/compiled/slots.h"

#include <pthread.h>

#include <utility>

#include "access/table_lock.h"
#include "isolate/isolate.h"
#include "os/libc.h"
#include "report/report.h"
#include "runtime/compiled/chunk.h"
#include "runtime/compiled/compiled.h"
#include "runtime/compiled/witness.h"

STICKY_TLS sticky::runtime::abi::StackSlot* __sticky_free_slots[sticky::runtime::abi::kClassCount];

namespace sticky::runtime {
namespace {

using abi::StackSlot;

// Below this, a region is not measured against the ordinary stack.
constexpr size_t kAlwaysAllowed = 4 * kMiB;
// Slots up to this size cannot get far ahead of the ordinary stack, where each has its witness.
constexpr size_t kMaxUncountedSlot = 256;
// A resting region grows with use until it has this many slots or this many bytes.
constexpr size_t kRestingSlots = 256;
constexpr size_t kRestingBytes = 128 * kKiB;
// So that a large buffer does not make each call slow.
constexpr size_t kMaxFilledBytes = 64 * kKiB;
// A larger region goes back to the system when its thread ends.
constexpr size_t kMaxParkedRegion = 256 * kKiB;

STICKY_TLS Chunk* own_chunks;

constinit Chunk* parked = nullptr;
constinit pthread_key_t exit_key{};
constinit bool has_exit_key = false;

// A signal handler may need slots too, and must not find the lists half changed.
constexpr uint64_t kAllSignals = ~uint64_t{0};

template <typename Visit>
void for_each_slot(Pool pool, Visit visit) {
  for (const Chunk* chunk = own_chunks; chunk != nullptr; chunk = chunk->next) {
    if (chunk->pool != pool) continue;
    // Backwards, so that a list made of them starts at the lowest address.
    for (size_t i = chunk->count; i-- > 0;) visit(chunk->slots()[i]);
  }
}

size_t count_slots(Pool pool) {
  size_t count = 0;
  for (const Chunk* chunk = own_chunks; chunk != nullptr; chunk = chunk->next) {
    if (chunk->pool == pool) count += chunk->count;
  }
  return count;
}

void push(StackSlot& slot) {
  StackSlot*& first = __sticky_free_slots[slot.size_class];
  store_relaxed(slot.link, address_of(first));
  store_release(first, &slot);
}

// A coroutine that has moved to another thread may be giving the slot back just now.
bool take_back(StackSlot& slot, uintptr_t link) {
  if (!__atomic_compare_exchange_n(&slot.link, &link, 0, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
    return false;
  give_back(slot);
  return true;
}

size_t take_back_abandoned(Pool pool) {
  size_t count = 0;
  for_each_slot(pool, [&](StackSlot& slot) {
    const uintptr_t link = load_acquire(slot.link);
    const bool has_witness = (link & StackSlot::kInUse) != 0 && witness_in(link) != 0;
    if (has_witness && is_abandoned(slot, link) && take_back(slot, link)) ++count;
  });
  return count;
}

// The least that the objects of one stack would take there. Those that are out of scope could share
// their place, so one counts for each call.
size_t bytes_owned_by(Pool pool, access::Range stack) {
  const bool is_small = abi::slot_size(pool.size_class) <= kMaxUncountedSlot;
  size_t bytes = 0;
  uintptr_t last_link = 0;
  for_each_slot(pool, [&](const StackSlot& slot) {
    const uintptr_t link = load_relaxed(slot.link);
    if ((link & StackSlot::kInUse) == 0 || !stack.holds(witness_in(link))) return;
    if (is_small && (link & StackSlot::kChained) == 0) return;
    const bool is_first = std::exchange(last_link, link) != link;
    bytes += slot.rests && is_first ? slot.declared_size : slot.size;
  });
  return bytes;
}

// A region is full once its objects would have filled their stack twice over. So the limit follows
// the size of that stack, whether it is the first thread's, another's or a coroutine's.
bool is_full(Pool pool) {
  const size_t all = bytes_owned_by(pool, {0, UINTPTR_MAX});
  if (all < kAlwaysAllowed) return false;
  const access::Range stack = readable_range(address_of(__builtin_frame_address(0)), all / 2);
  return bytes_owned_by(pool, stack) / 2 > stack.size();
}

size_t count_free(Pool pool) {
  size_t count = 0;
  for_each_slot(pool, [&](const StackSlot& slot) { count += is_in_use(slot) ? 0 : 1; });
  return count;
}

// Doubles a region.
void grow(Pool pool) {
  if (is_full(pool)) report_exhausted("its objects would fill the stack twice over");
  Chunk* chunk = nullptr;
  for (size_t count = std::max<size_t>(count_slots(pool), 1); chunk == nullptr && count > 0;
       count /= 2) {
    chunk = create_chunk(pool, count);
  }
  if (chunk == nullptr) {
    if (pool.rests ? count_free(pool) > 0 : __sticky_free_slots[pool.size_class] != nullptr) return;
    report_exhausted("there is no memory for another stack object");
  }
  chunk->next = std::exchange(own_chunks, chunk);
  for (size_t i = chunk->count; !pool.rests && i-- > 0;) push(chunk->slots()[i]);
}

StackSlot* next_of(const StackSlot& slot) { return pointer_to<StackSlot>(slot.link); }

// Whether no slot of a region is in use, and this thread's list holds exactly those slots.
bool is_wholly_free(Pool pool) {
  if (pool.rests) return count_free(pool) == count_slots(pool);
  size_t own = 0;
  for (StackSlot* slot = __sticky_free_slots[pool.size_class]; slot != nullptr;
       slot = next_of(*slot)) {
    const Chunk* chunk = own_chunks;
    while (chunk != nullptr && address_of(slot) - address_of(chunk) >= chunk->mapped) {
      chunk = chunk->next;
    }
    if (chunk == nullptr) return false;
    ++own;
  }
  return own == count_slots(pool);
}

void destroy_if_large(Pool pool) {
  if (count_slots(pool) * abi::slot_size(pool.size_class) <= kMaxParkedRegion ||
      !is_wholly_free(pool)) {
    return;
  }
  if (!pool.rests) __sticky_free_slots[pool.size_class] = nullptr;
  for (Chunk** place = &own_chunks; *place != nullptr;) {
    if ((*place)->pool == pool) {
      destroy_chunk(*std::exchange(*place, (*place)->next));
    } else {
      place = &(*place)->next;
    }
  }
}

// If a later destructor needs slots again, it sets the key again, and libc calls this once more.
void park(void* /*unused*/) {
  const access::MaskedSignals blocked(kAllSignals);
  release_isolated_below(UINTPTR_MAX);
  for (unsigned size_class = 1; size_class < abi::kClassCount; ++size_class) {
    for (const bool rests : {false, true}) destroy_if_large({size_class, rests});
  }
  Chunk* first = std::exchange(own_chunks, nullptr);
  if (first == nullptr) return;
  for (unsigned size_class = 0; size_class < abi::kClassCount; ++size_class) {
    first->parked_slots[size_class] = std::exchange(__sticky_free_slots[size_class], nullptr);
  }
  const os::Locked locked(compiled_lock);
  first->next_parked = std::exchange(parked, first);
}

void adopt_parked() {
  // A fork handler may get here while its own thread holds the lock.
  if (!compiled_lock.try_lock()) return;
  own_chunks = parked;
  if (parked != nullptr) parked = parked->next_parked;
  compiled_lock.unlock();
  if (own_chunks == nullptr) return;
  for (StackSlot* slot : own_chunks->parked_slots) {
    if (slot != nullptr && __sticky_free_slots[slot->size_class] == nullptr) {
      __sticky_free_slots[slot->size_class] = slot;
      continue;
    }
    while (slot != nullptr) push(*std::exchange(slot, next_of(*slot)));
  }
}

// Runs `supply`, in a thread that has first been given the slots of one that has ended.
template <typename Supply>
void restock(Supply supply) {
  const access::MaskedSignals blocked(kAllSignals);
  const bool is_new_thread = own_chunks == nullptr;
  if (is_new_thread) adopt_parked();
  supply();
  if (is_new_thread && load_acquire(has_exit_key)) pthread_setspecific(exit_key, own_chunks);
}

bool has_enough_to_rest(Pool pool) {
  const size_t free = count_free(pool);
  return free > count_slots(pool) / 4 && free > 1 &&
         (free >= kRestingSlots || free * abi::slot_size(pool.size_class) >= kRestingBytes);
}

STICKY_NOINLINE void begin_round(Pool pool) {
  if (!has_enough_to_rest(pool)) {
    restock([&] {
      take_back_abandoned(pool);
      if (!has_enough_to_rest(pool)) grow(pool);
    });
  }
  for (Chunk* chunk = own_chunks; chunk != nullptr; chunk = chunk->next) {
    if (chunk->pool == pool) store_relaxed(chunk->turn, 0);
  }
}

}  // namespace

void refill_slots(unsigned size_class) {
  restock([pool = Pool{size_class}] {
    if (__sticky_free_slots[pool.size_class] != nullptr) return;
    // Growing unless a good share came back keeps the cost of looking constant for each slot.
    if (take_back_abandoned(pool) <= count_slots(pool) / 4) grow(pool);
  });
}

// A signal handler may take the same slot meanwhile, but is done with it before this goes on.
StackSlot& take_rested_slot(unsigned size_class) {
  for (const Pool pool{size_class, true};; begin_round(pool)) {
    for (Chunk* chunk = own_chunks; chunk != nullptr; chunk = chunk->next) {
      if (chunk->pool != pool) continue;
      for (size_t turn = load_relaxed(chunk->turn); turn < chunk->count; ++turn) {
        store_relaxed(chunk->turn, turn + 1);
        StackSlot& slot = chunk->slots()[turn];
        if ((load_acquire(slot.link) & StackSlot::kInUse) != 0) continue;
        store_relaxed(slot.link, StackSlot::kInUse);
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        return slot;
      }
    }
  }
}

void set_in_scope(StackSlot& slot, bool in_scope) {
  if (in_scope == (slot.size == 0)) {
    os::set_bytes(pointer_to(slot.pointer), in_scope ? 0 : abi::kGuardByte,
                  std::min<size_t>(slot.declared_size, kMaxFilledBytes));
  }
  store_relaxed(slot.size, in_scope ? slot.declared_size : 0);
}

void give_back(StackSlot& slot) {
  if (slot.size_class == abi::kIsolatedClass) isolate::release_variable(pointer_to(slot.pointer));
  if (!slot.rests) return push(slot);
  set_in_scope(slot, false);
  store_release(slot.link, 0);
}

void release_isolated_below(uintptr_t level) {
  for_each_slot({abi::kIsolatedClass}, [&](StackSlot& slot) {
    const uintptr_t link = load_acquire(slot.link);
    if ((link & StackSlot::kInUse) != 0 && witness_in(link) < level &&
        is_on_own_stack(witness_in(link)) && (level == UINTPTR_MAX || is_on_own_stack(level))) {
      take_back(slot, link);
    }
  });
}

void report_exhausted(const char* note) {
  report::fatal({.kind = report::Kind::stack_exhausted, .note = note});
}

void watch_thread_exits() {
  const access::MaskedSignals blocked(kAllSignals);
  const os::Locked locked(compiled_lock);
  if (!has_exit_key) store_release(has_exit_key, pthread_key_create(&exit_key, park) == 0);
}

}  // namespace sticky::runtime

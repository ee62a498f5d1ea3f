#include "controls.h"

#include <algorithm>
#include <cerrno>

#include "figures.h"
#include "heap/object.h"
#include "os/libc.h"
#include "runtime/base_heap.h"
#include "runtime/profile.h"

namespace sticky::jemalloc {
namespace {

constexpr size_t kAllArenas = 4096;     // MALLCTL_ARENAS_ALL
constexpr unsigned kMostArenas = 4095;  // what the flags of mallocx have room for

// Arenas and caches are only numbers: all of them are served by the one heap.
constinit unsigned arena_count = 1;

template <typename T>
int give(const Exchange& exchange, T value) {
  if (exchange.old_value == nullptr || exchange.old_size == nullptr) return 0;
  const bool fits = *exchange.old_size == sizeof value;
  *exchange.old_size = std::min(*exchange.old_size, sizeof value);
  os::copy_bytes(exchange.old_value, &value, *exchange.old_size);
  return fits ? 0 : EINVAL;
}

bool writes(const Exchange& exchange) {
  return exchange.new_value != nullptr || exchange.new_size != 0;
}

bool reads(const Exchange& exchange) {
  return exchange.old_value != nullptr || exchange.old_size != nullptr;
}

// Leaves `value` alone if there is no new one. False if that has the wrong size.
template <typename T>
bool take(const Exchange& exchange, T& value) {
  if (exchange.new_value == nullptr) return true;
  if (exchange.new_size != sizeof value) return false;
  os::copy_bytes(&value, exchange.new_value, sizeof value);
  return true;
}

template <typename T>
int read_only(const Exchange& exchange, T value) {
  return writes(exchange) ? EPERM : give(exchange, value);
}

template <auto Value>
int constant(const Exchange& exchange) {
  return read_only(exchange, Value);
}

// A setting that can have only this value here. Any other is refused.
template <auto Value>
int fixed_setting(const Exchange& exchange) {
  auto wanted = Value;
  if (!take(exchange, wanted)) return EINVAL;
  return wanted == Value ? give(exchange, Value) : EFAULT;
}

// For a name that has a MIB, but nothing behind it.
int absent(const Exchange& /*exchange*/) { return ENOENT; }

template <void (*Action)()>
int action(const Exchange& exchange) {
  if (reads(exchange) || writes(exchange)) return EPERM;
  Action();
  return 0;
}

void nothing() {}

void purge() { runtime::trim_all_heaps(); }

// Arena 0 stands for the heap, so that a sum over all arenas comes out right.
template <size_t Figures::* Which, bool InPages = false>
int statistic(const Exchange& exchange) {
  const bool is_heap = exchange.index == 0 || exchange.index == kAllArenas;
  return read_only(exchange, is_heap ? figure(Which) / (InPages ? os::page_size() : 1) : 0);
}

int epoch(const Exchange& exchange) {
  uint64_t ignored = 0;
  if (!take(exchange, ignored)) return EINVAL;
  if (exchange.new_value != nullptr) advance_epoch();
  return give(exchange, current_epoch());
}

int thread_arena(const Exchange& exchange) {
  static STICKY_TLS unsigned chosen = 0;
  unsigned next = chosen;
  if (!take(exchange, next)) return EINVAL;
  if (next >= load_relaxed(arena_count)) return EFAULT;
  const int error = give(exchange, chosen);
  if (error == 0) chosen = next;
  return error;
}

int create_arena(const Exchange& exchange) {
  // Extent hooks would have to supply the arena's memory.
  if (exchange.new_value != nullptr) return EFAULT;
  if (exchange.old_value == nullptr || exchange.old_size == nullptr) return EINVAL;
  unsigned count = load_relaxed(arena_count);
  while (count < kMostArenas && !__atomic_compare_exchange_n(&arena_count, &count, count + 1, false,
                                                             __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
  return count < kMostArenas ? give(exchange, count) : EAGAIN;
}

// Its blocks would have to be freed, and the heap does not know which they are.
int empty_arena(const Exchange& exchange) {
  return reads(exchange) || writes(exchange) ? EPERM : EFAULT;
}

// An explicit cache never holds a block, so there is none to flush.
int use_cache(const Exchange& exchange) {
  unsigned ignored = 0;
  if (reads(exchange)) return EPERM;
  return exchange.new_value != nullptr && take(exchange, ignored) ? 0 : EINVAL;
}

// As in a jemalloc without profiles, these names exist only with profile=DIR.
template <int (*Serve)(const Exchange&)>
int if_profiled(const Exchange& exchange) {
  return runtime::profile::is_on() ? Serve(exchange) : ENOENT;
}

int is_profiled(const Exchange& exchange) { return read_only(exchange, runtime::profile::is_on()); }

int dump_profile(const Exchange& exchange) {
  const char* path = nullptr;
  if (reads(exchange)) return EPERM;
  if (!take(exchange, path)) return EINVAL;
  return runtime::profile::write("request", path) ? 0 : EFAULT;
}

// The heap decides for itself when to purge, and has no muzzy pages.
constexpr ssize_t kRoughDirtyDecayMs = 300;
constexpr ssize_t kMuzzyDecayMs = 0;

constexpr Control kControls[] = {
    {"version", [](const Exchange& exchange) { return read_only(exchange, kVersion); }},
    {"epoch", epoch},

    {"stats.allocated", statistic<&Figures::allocated>},
    {"stats.active", statistic<&Figures::active>},
    {"stats.metadata", statistic<&Figures::metadata>},
    {"stats.resident", statistic<&Figures::resident>},
    {"stats.mapped", statistic<&Figures::mapped>},
    {"stats.retained", statistic<&Figures::retained>},
    {"stats.background_thread.num_threads", constant<size_t{0}>},
    {"stats.arenas.#.small.allocated", statistic<&Figures::small_allocated>},
    {"stats.arenas.#.large.allocated", statistic<&Figures::large_allocated>},
    {"stats.arenas.#.pactive", statistic<&Figures::active, true>},
    {"stats.arenas.#.pdirty", statistic<&Figures::dirty, true>},
    {"stats.arenas.#.pmuzzy", constant<size_t{0}>},
    {"stats.arenas.#.resident", statistic<&Figures::resident>},
    {"stats.arenas.#.mapped", statistic<&Figures::mapped>},
    {"stats.arenas.#.retained", statistic<&Figures::retained>},

    {"arena.#.purge", action<purge>},
    {"arena.#.decay", action<purge>},
    {"arena.#.destroy", empty_arena},
    {"arena.#.reset", empty_arena},
    {"arena.#.initialized", constant<true>},
    {"arena.#.dirty_decay_ms", fixed_setting<kRoughDirtyDecayMs>},
    {"arena.#.muzzy_decay_ms", fixed_setting<kMuzzyDecayMs>},
    {"arenas.dirty_decay_ms", fixed_setting<kRoughDirtyDecayMs>},
    {"arenas.muzzy_decay_ms", fixed_setting<kMuzzyDecayMs>},
    {"arenas.create", create_arena},
    {"arenas.narenas",
     [](const Exchange& exchange) { return read_only(exchange, load_relaxed(arena_count)); }},
    {"arenas.page", [](const Exchange& exchange) { return read_only(exchange, os::page_size()); }},
    {"arenas.quantum", constant<heap::kMinAlignment>},
    // Every size is its own class, as nallocx shows, so there are no bins to list.
    {"arenas.nbins", constant<0U>},
    {"arenas.nlextents", constant<0U>},
    // Clients such as Redis take the MIBs of the first bin before they look at that count.
    {"arenas.bin.0.size", absent},
    {"arenas.bin.0.nregs", absent},
    {"arenas.bin.0.slab_size", absent},
    {"arenas.bin.0.nshards", absent},
    {"arenas.lextent.0.size", absent},
    {"stats.arenas.#.bins.0.curregs", absent},
    {"stats.arenas.#.bins.0.curslabs", absent},
    {"stats.arenas.#.bins.0.nonfull_slabs", absent},
    {"stats.arenas.#.bins.0.nmalloc", absent},
    {"stats.arenas.#.bins.0.ndalloc", absent},
    {"stats.arenas.#.bins.0.nrequests", absent},
    {"stats.arenas.#.lextents.0.curlextents", absent},
    {"stats.arenas.#.lextents.0.nmalloc", absent},
    {"stats.arenas.#.lextents.0.ndalloc", absent},
    {"stats.arenas.#.lextents.0.nrequests", absent},

    {"thread.arena", thread_arena},
    {"thread.idle", action<nothing>},  // a hint, which promises nothing
    {"thread.tcache.flush", action<purge>},
    {"thread.tcache.enabled", fixed_setting<true>},
    {"tcache.create", constant<0U>},
    {"tcache.flush", use_cache},
    {"tcache.destroy", use_cache},
    {"background_thread", fixed_setting<false>},
    {"max_background_threads", fixed_setting<size_t{0}>},

    {"prof.dump", if_profiled<dump_profile>},
    {"prof.active", if_profiled<fixed_setting<true>>},
    {"thread.prof.active", if_profiled<fixed_setting<true>>},

    {"config.stats", constant<true>},
    {"config.prof", is_profiled},
    {"config.debug", constant<false>},
    {"config.fill", constant<false>},
    {"config.cache_oblivious", constant<false>},
    {"config.malloc_conf", [](const Exchange& exchange) { return read_only(exchange, ""); }},
    {"opt.abort", constant<false>},
    {"opt.narenas", constant<1U>},
    {"opt.tcache", constant<true>},
    {"opt.background_thread", constant<false>},
    {"opt.dirty_decay_ms", constant<kRoughDirtyDecayMs>},
    {"opt.muzzy_decay_ms", constant<kMuzzyDecayMs>},
    {"opt.percpu_arena", [](const Exchange& exchange) { return read_only(exchange, "disabled"); }},
    {"opt.dss", [](const Exchange& exchange) { return read_only(exchange, "disabled"); }},
    {"opt.junk", [](const Exchange& exchange) { return read_only(exchange, "false"); }},
    {"opt.zero", constant<false>},
    {"opt.prof", is_profiled},
};

}  // namespace

std::span<const Control> controls() { return kControls; }

// The number of arenas is the older way to name all of them.
bool is_arena(size_t index) { return index <= load_relaxed(arena_count) || index == kAllArenas; }

}  // namespace sticky::jemalloc

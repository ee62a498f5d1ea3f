// Each thread cuts the bytes that it allocates into strata, and draws one byte from each. An object
// stands for one stratum for each drawn byte in it, so the sums are unbiased. An object of two
// strata or more always holds a drawn byte, and stands for itself alone.
#include "runtime/profile.h"

#include "os/process.h"
#include "os/random.h"
#include "runtime/profile_tables.h"

// Null unless the program has jemalloc.
extern "C" STICKY_EXPORT __attribute__((weak)) const char* malloc_conf;

namespace sticky::runtime::profile {

constinit bool has_begun = false;

namespace {

constexpr size_t kStratum = 64 * kKiB;
constexpr size_t kFirstWrittenAt = 4 * kMiB;

struct Roots {
  Tables* tables;
  heap::EntryPoints usual;
};
STICKY_SEALED os::Sealed<Roots> roots{};

STICKY_TLS size_t until_drawn;      // bytes before the next drawn one
STICKY_TLS size_t rest_of_stratum;  // from that byte on; 0 before the thread's first draw

// Neighbours share a cache line here, so that free seldom misses the cache for it.
STICKY_INLINE uint8_t& filter_of(const void* object) {
  return roots.tables->filter[(address_of(object) >> 9) % std::size(roots.tables->filter)];
}

void draw_next() {
  const size_t place = os::random() % kStratum;
  until_drawn += rest_of_stratum + place;
  rest_of_stratum = kStratum - place;
}

// Subtracts if `sign` is -1.
void add_to_sums(const void* object, const Sample& sample, int sign) {
  add_relaxed(filter_of(object), sign);
  for (Amount* const sum : {sample.site, &roots.tables->total}) {
    add_relaxed(sum->objects, sample.objects * sign);
    add_relaxed(sum->bytes, sample.bytes * sign);
  }
}

STICKY_NOINLINE void record(const void* object, Amount amount) {
  Tables& all = *roots.tables;
  const report::StackId stack = report::capture_stack();
  Amount* site = all.sites.find(~uint64_t{stack});
  if (site == nullptr) {
    for (const uintptr_t frame : report::frames_of(stack)) note_mapping(all, frame - 1);
    site = all.sites.add(~uint64_t{stack});
  }
  Sample* const sample = site != nullptr ? all.samples.add(~address_of(object)) : nullptr;
  if (sample == nullptr) {
    static constinit bool said = false;
    if (!__atomic_exchange_n(&said, true, __ATOMIC_RELAXED))
      os::say("the heap profile's tables are full, so from now on it may count too little");
    return;
  }
  *sample = {amount, site};
  add_to_sums(object, *sample, 1);
  const uint64_t last = load_relaxed(all.bytes_last_written);
  const uint64_t live = load_relaxed(all.total.bytes);
  if (live >= std::max(kFirstWrittenAt, last + (last / 2)) &&
      __sync_bool_compare_and_swap(&all.bytes_last_written, last, live)) {
    write_file(all, "growth", nullptr);
  }
}

// A usual call that holds no drawn byte is counted here. If it goes on to a general call after all,
// which counts by itself, it gets its bytes back on the way.
template <auto Entry, typename Otherwise, typename... Old>
void* counting(Old... old, size_t size, uintptr_t caller, Otherwise* otherwise) {
  static STICKY_TLS Otherwise* general;
  if (STICKY_UNLIKELY(size > until_drawn || (... || (load_relaxed(filter_of(old)) != 0))))
    return otherwise(old..., size, caller);
  until_drawn -= size;
  general = otherwise;
  return (roots.usual.*Entry)(old..., size, caller, [](Old... block, size_t bytes, uintptr_t from) {
    until_drawn += bytes;
    return general(block..., bytes, from);
  });
}

template <auto Entry, bool Suspected = false>
STICKY_NOINLINE void forgetting(void* object, size_t size, heap::ReleaseOtherwise* otherwise) {
  if constexpr (Suspected) {
    forget(object);
  } else if (STICKY_UNLIKELY(load_relaxed(filter_of(object)) != 0)) {
    return forgetting<Entry, true>(object, size, otherwise);
  }
  (roots.usual.*Entry)(object, size, otherwise);
}

bool asks_for_profile(const char* settings) {
  return settings != nullptr && std::string_view(settings).find("prof:true") != SIZE_MAX;
}

}  // namespace

void start(bool serves, Routes& chosen) {
  if (config::options.profile[0] == '\0') {
    if (serves && &malloc_conf != nullptr &&
        (asks_for_profile(malloc_conf) || asks_for_profile(os::environment("MALLOC_CONF")))) {
      os::say("jemalloc's prof:true sees none of this heap: use STICKYMALLOC_OPTIONS=profile=DIR");
    }
    return;
  }
  if (!serves) return os::say("there will be no heap profile: another allocator has the heap");
  roots.tables = static_cast<Tables*>(os::map_metadata(sizeof(Tables)));
  if (roots.tables == nullptr) return os::say("there is no memory for a heap profile");
  choose_file_names(*roots.tables);
  using Entries = heap::EntryPoints;
  roots.usual = static_cast<Entries&>(chosen);
  static_cast<Entries&>(chosen) = {
      counting<&Entries::allocate, heap::AllocateOtherwise>, forgetting<&Entries::release>,
      forgetting<&Entries::release_sized>,
      counting<&Entries::reallocate, heap::ReallocateOtherwise, void*>};
  if (chosen.allocate_zeroed == roots.usual.allocate) chosen.allocate_zeroed = chosen.allocate;
  has_begun = true;
}

void* count(void* object, size_t size) {
  if (object == nullptr) return object;
  if (rest_of_stratum == 0) draw_next();
  if (size >= 2 * kStratum) {
    record(object, {.objects = 1, .bytes = size});
    return object;
  }
  size_t bytes = 0;
  for (; until_drawn < size; draw_next()) bytes += kStratum;
  until_drawn -= size;
  // A share of an object is rounded up as often as it is large.
  if (bytes != 0)
    record(object, {.objects = (bytes + (os::random() % size)) / size, .bytes = bytes});
  return object;
}

void forget(const void* object) {
  if (load_relaxed(filter_of(object)) == 0) return;
  if (auto* const sample = roots.tables->samples.find(~address_of(object))) {
    add_to_sums(object, *sample, -1);
    store_release(sample->key, 0);
  }
}

bool write(const char* reason, const char* path) { return write_file(*roots.tables, reason, path); }

}  // namespace sticky::runtime::profile

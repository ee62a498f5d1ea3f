#include "isolate/census.h"

#include <algorithm>

#include "config/file.h"
#include "config/options.h"

namespace sticky::isolate {
namespace {

struct Site {
  uint64_t key;
  uint64_t objects;
  uint64_t smallest;
  uint64_t largest;
  uintptr_t frames[config::kMaxFrames];
};

constexpr unsigned kSiteBits = 17;

struct Census {
  uint64_t processes;
  uint64_t unguarded;
  uint64_t named;
  Site sites[size_t{1} << kSiteBits];
};
constinit Census* census = nullptr;

Site* site_of(std::span<const uintptr_t> frames, size_t size) {
  constexpr size_t kProbes = 32;
  uint64_t key = 0;
  for (const uintptr_t frame : frames) key = (key ^ frame) * 0x9e3779b97f4a7c15;
  key |= 1;
  for (size_t probe = 0; probe < kProbes; probe++) {
    Site& site = census->sites[((key >> (64 - kSiteBits)) + probe) % std::size(census->sites)];
    uint64_t present = 0;
    if (__atomic_compare_exchange_n(&site.key, &present, key, false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED)) {
      for (size_t i = 0; i < frames.size(); i++) store_relaxed(site.frames[i], frames[i]);
      store_relaxed(site.smallest, size);
      return &site;
    }
    if (present == key) return &site;
  }
  return nullptr;
}

}  // namespace

void start_census() {
  os::Text<config::kPathCapacity + 16> path;
  path << config::options.report_dir << "/census";
  if (config::options.report_dir[0] != '\0') {
    const config::File file(path.c_str(), config::File::Use::share);
    if (file.size() == sizeof(Census)) census = reinterpret_cast<Census*>(file.map().data());
  }
  if (census == nullptr) census = static_cast<Census*>(os::map_metadata(sizeof(Census)));
  if (census == nullptr) os::give_up("no memory for triage");
  add_relaxed(census->processes, 1);
}

uint64_t count_allocation(std::span<const uintptr_t> frames, size_t size) {
  Site* const site = site_of(frames.first(std::min(frames.size(), config::kMaxFrames)), size);
  if (site == nullptr) return 0;
  // The sizes only guide a heuristic, so a lost update does no harm.
  if (size < load_relaxed(site->smallest)) store_relaxed(site->smallest, size);
  if (size > load_relaxed(site->largest)) store_relaxed(site->largest, size);
  return add_relaxed(site->objects, 1);
}

void count_unguarded() { add_relaxed(census->unguarded, 1); }

void count_named() { add_relaxed(census->named, 1); }

}  // namespace sticky::isolate

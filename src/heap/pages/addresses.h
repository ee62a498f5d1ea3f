// Where addresses come from. The heap claims them one after the other from a random start, far from
// where the kernel puts things, and maps only what it uses. The rest of a claim costs no memory, no
// mapping and nothing under a limit, and any access to it faults. So it serves as guard page, as
// room to grow and as quarantine. Where mappings are scarce, or addresses must keep their pages,
// spans are cut from the commons instead, which is one mapping.
#pragma once

#include "heap/pages/extent_set.h"

namespace sticky::heap {

// All of this is used under the page lock.

struct ClaimRequest {
  size_t size;  // a multiple of kUnit
  size_t alignment = kUnit;
  size_t gap = 0;  // unclaimed addresses in front
  Extent mapped;   // counted from its start
  os::Protection protection;
  bool accounted = false;  // see os::map_at
};
// Sets `base` if it is done. The caller enters the claim in the map.
[[nodiscard]] os::Outcome claim(const ClaimRequest& request, uintptr_t& base);
// For addresses of which `mapped` has just been mapped. On failure that is undone.
[[nodiscard]] os::Outcome enter_claim(const Extent& extent, const Extent& mapped);

// Whether the next span may be a mapping of its own.
bool may_stand_apart();

// Free addresses for one purpose.
class Addresses {
 public:
  // Slabs lie in chunks of up to 2 MiB, with a guard page behind each. Dense ones gain from huge
  // pages. The commons have no chunks.
  enum class Purpose : uint8_t { commons, sparse_slabs, dense_slabs };
  // `isolated` addresses never serve anything else.
  void configure(Purpose purpose, Ground ground, bool isolated = false);

  // Mapped addresses, or none. With them, a descriptor is sure to be had. `fresh` is set to the
  // part that was mapped just now, and so is zero.
  Extent take(size_t size, bool for_slabs, Extent* fresh = nullptr);
  // Takes back an extent that has been purged.
  void give(const Extent& extent);
  // The same for one that has holes.
  void give_torn(const Extent& extent);
  // Unmaps an extent that was taken and is not coming back.
  [[nodiscard]] bool disown(const Extent& extent);
  // Gives up the mappings and the pages of all that is free.
  void purge(bool every_mapping);

  [[nodiscard]] const char* validate() const;

 private:
  Extent map_hole(size_t size);
  Extent new_chunk(size_t size);
  Extent grow(size_t size, bool for_slabs);
  Extent cut_chunk(size_t size, size_t alignment);
  bool unmap(Vacancy& vacancy);
  void return_chunk(Vacancy& vacancy, Vacancy& end);
  void note_mapped(const Extent& extent, long sign);
  [[nodiscard]] bool wants_huge_pages() const;

  Purpose purpose_;
  Ground ground_;
  bool isolated_;
  uint8_t chunks_;  // counts round
  size_t mapped_;
  ExtentSet free_;
  ExtentSet holes_;  // claimed, but not mapped
};

}  // namespace sticky::heap

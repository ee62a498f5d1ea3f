// The arithmetic of the heap and the tag plan, the pattern, and the option parser.
#include <catch2/catch.hpp>
#include <set>
#include <string>
#include <vector>

#include "config/options.h"
#include "heap/slabs/slab.h"
#include "tag/vectors.h"

using namespace sticky;
using heap::kSlotSizes;

namespace {

// Loops below count failures, since an assertion for each case would take minutes.

std::vector<tag::Plan> every_plan() {
  std::vector<tag::Plan> plans;
  for (uint8_t first = 0; first < tag::kTagCount; first++) {
    for (uint8_t count = 1; first + count <= uint8_t{tag::kTagCount}; count++) {
      for (uint8_t neighbours = 0; neighbours < count; neighbours++)
        plans.push_back({first, count, neighbours});
    }
  }
  return plans;
}

std::vector<std::string> complaints;

config::Options parsed(const char* text) {
  complaints.clear();
  config::Options options;
  config::set_defaults(options);
  config::parse_options(text, options,
                        [](std::string_view line) { complaints.emplace_back(line); });
  return options;
}

}  // namespace

TEST_CASE("every size gets the smallest class that holds it") {
  size_t wrong = 0;
  for (size_t bytes = 1; bytes <= heap::kLargestSlot; bytes++) {
    const size_t size_class = heap::class_for(bytes);
    const size_t size = kSlotSizes[size_class];
    wrong += size < bytes || size % 16 != 0 ||
             (size_class > 0 && kSlotSizes[size_class - 1] >= bytes) ||
             size - bytes + 16 >= heap::kSlackLimit;
  }
  CHECK(wrong == 0);
}

TEST_CASE("slabs hold their slots and margins, and division is exact at every slot's ends") {
  for (uint8_t neighbours = 0; neighbours < tag::kTagCount; neighbours++) {
    const tag::Plan plan{0, tag::kTagCount, neighbours};
    size_t wrong = 0;
    for (const size_t size : kSlotSizes) {
      const heap::Geometry slab = heap::geometry_of(size, plan);
      const size_t margin = neighbours * size;
      wrong += slab.slot_count == 0 || slab.first_slot < std::max<size_t>(margin, 16) ||
               slab.first_slot + (slab.slot_count * size) + margin > slab.size;
      for (size_t index = 0; index < slab.slot_count; index++) {
        wrong += heap::divide(index * size, heap::reciprocal_of(size)) != index;
        wrong += heap::divide(((index + 1) * size) - 1, heap::reciprocal_of(size)) != index;
        const bool near_margin = index < neighbours || slab.slot_count - index <= neighbours;
        wrong += near_margin && plan.can_have(heap::place_in_plan(index), 0);
      }
    }
    CAPTURE(int{neighbours});
    CHECK(wrong == 0);
  }
}

TEST_CASE("in every plan, neighbours never share a tag and generations never repeat one") {
  size_t wrong = 0;
  for (const tag::Plan& plan : every_plan()) {
    for (size_t slot = 0; slot < 2 * size_t{tag::kTagCount}; slot++) {
      for (unsigned generation = 0; generation < plan.generations(); generation++) {
        const unsigned tag = plan.tag(slot, generation);
        wrong += tag < plan.first || tag >= unsigned{plan.first} + plan.count;
        wrong += plan.generation_of(tag) != generation || !plan.can_have(slot, tag);
        for (size_t distance = 1; distance <= plan.neighbours; distance++) {
          for (unsigned other = 0; other < plan.generations(); other++) {
            wrong += plan.tag(slot + distance, other) == tag;
          }
          wrong += plan.can_have(slot + distance, tag);
        }
      }
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("a drawn generation avoids the last tag, and can be any other") {
  const tag::Plan plan{1, 15, 0};
  std::set<unsigned> seen;
  for (uint64_t draw = 0; draw < 1000; draw++) {
    seen.insert(plan.tag(3, plan.draw_generation(3, 1U << 7, draw * 0x9e3779b97f4a7c15)));
  }
  CHECK(seen.size() == 14);
  CHECK(seen.count(7) == 0);
}

TEST_CASE("a range is exchanged for zeroes only if all of it holds the pattern") {
  constexpr uint64_t kWord = 0x8182838485868788;
  size_t wrong = 0;
  for (size_t words = 1; words < 60; words++) {
    for (size_t damaged = 0; damaged <= words; damaged++) {
      std::vector<uint64_t> memory(words + 2, kWord);
      memory[1 + damaged] ^= 1;
      std::vector<uint64_t> expected = memory;
      if (damaged == words) std::fill_n(expected.begin() + 1, words, 0);
      wrong += tag::Vectors<16>::exchange_for_zeroes(address_of(&memory[1]), 8 * words, kWord) !=
               (damaged == words);
      wrong += memory != expected;
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("the pattern covers exactly its range, and damage to any byte is found") {
  const uint64_t pattern = tag::draw_pattern();
  alignas(64) static uint8_t memory[768];
  size_t wrong = 0;
  for (size_t offset = 1; offset <= 65; offset++) {
    for (size_t size = 0; size < 700; size += size < 330 ? 1 : 13) {
      std::fill(std::begin(memory), std::end(memory), 0);
      const uintptr_t start = address_of(memory + offset);
      tag::fill(start, size, pattern);
      wrong += size_t(std::count(std::begin(memory), std::end(memory), 0)) != sizeof memory - size;
      wrong += tag::find_damage(start, size, pattern) != 0;
      for (size_t at = 0; at < size; at++) {
        memory[offset + at] ^= 1;
        wrong += tag::find_damage(start, size, pattern) != start + at;
        memory[offset + at] ^= 1;
      }
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("options ignore case and blanks, except in paths") {
  const config::Options options =
      parsed(" MODE = Alias ::Track=YES:neighbors= 2 :libc_checks=off:policy= /A b\\:c ");
  CHECK(complaints.empty());
  CHECK(options.mode == config::Mode::alias);
  CHECK(options.track);
  CHECK_FALSE(options.libc_checks);
  CHECK(options.neighbours == 2);
  CHECK(std::string(options.policy) == "/A b:c");
}

TEST_CASE("a bad setting gets one line with the nearest valid one, and the rest applies") {
  const auto [text, named, nearest] = GENERATE(table<const char*, const char*, const char*>({
      {"trak=1:stats=1", "'trak'", "'track'"},
      {"mode=redzon:stats=1", "'redzon'", "'redzone'"},
      {"neighbours=99:stats=1", "'99'", "15"},
      {"sample=-1:stats=1", "'-1'", "0"},
      {"verbose:stats=1", "'verbose'", "verbose=1"},
  }));
  const config::Options options = parsed(text);
  REQUIRE(complaints.size() == 1);
  CHECK_THAT(complaints[0], Catch::Contains(named) && Catch::Contains(nearest));
  CHECK(options.stats);
  CHECK(options.mode == config::Mode::automatic);
  CHECK(options.neighbours == config::kUnset);
}

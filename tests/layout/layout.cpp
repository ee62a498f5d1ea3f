// What makes the heap hard to predict. The cases whose names start with `strict` hold only there.
#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "layout/seeded.h"

namespace {

// Each leaves eight guard bytes in its last granule, where they are in every mode.
constexpr size_t kSizes[] = {24, 120, 488, 1992};

// Which memory a pointer names, whatever its tag.
uintptr_t place(const void* p) {
  static const bool aliased = strstr(getenv("STICKYMALLOC_OPTIONS"), "alias") != nullptr;
  return opaque(reinterpret_cast<uintptr_t>(p)) & ~((0xffUL << 56) | (aliased ? 15UL << 37 : 0));
}

// Through the kernel, so that a refusal is no signal.
bool read_word(const void* from, uint64_t& word) {
  static int ends[2];
  CHECK(ends[1] != 0 || pipe(ends) == 0);
  return syscall(SYS_write, ends[1], from, sizeof word) == sizeof word &&
         read(ends[0], &word, sizeof word) == sizeof word;
}

uint64_t guard_of(size_t size) {
  return *reinterpret_cast<volatile uint64_t*>(alloc_filled(size, 1) + size);
}

template <size_t N>
size_t percent_of_commonest(std::array<long, N> values) {
  size_t most = 0;
  for (const long value : values) most = std::max<size_t>(most, std::ranges::count(values, value));
  return 100 * most / N;
}

// The round of malloc and free in which a freed object's place is given out again, or `rounds`.
long round_of_return(size_t size, long rounds, void (*between)() = [] {}) {
  void* const victim = malloc(size);
  const uintptr_t freed = place(victim);
  free(victim);
  between();
  for (long round = 0; round < rounds; round++) {
    void* const p = malloc(size);
    const bool back = place(p) == freed;
    free(p);
    if (back) return round;
  }
  return rounds;
}

void new_objects_are_zero() {
  for (size_t n = 8; n < 2 * MB; n += 1 + n / 3) {
    char* held[40];
    const size_t count = n < 8 * KB ? COUNT(held) : 6;
    for (int round = 0; round < 3; round++) {
      for (size_t i = 0; i < count; i++) {
        held[i] = static_cast<char*>(i % 2 != 0 ? malloc(n) : memalign(64, n));
        CHECKF(all_bytes(held[i], 0, n), "%zu new bytes are not zero", n);
        memset(held[i], 0xa7, n);
      }
      for (size_t i = 0; i < count; i++) free(held[i]);
    }
    const size_t less = n - (n / 8);
    for (const size_t more : {n, 3 * n}) {
      char* const p = static_cast<char*>(realloc(realloc(alloc_filled(n, 0xa7), less), more));
      CHECKF(all_bytes(p + less, 0, more - less), "realloc from %zu to %zu bytes", less, more);
      free(p);
    }
  }
}

void each_class_has_its_own_guard() {
  std::array<long, COUNT(kSizes)> guards{};
  std::ranges::transform(kSizes, guards.begin(), guard_of);
  CHECK(percent_of_commonest(guards) == 100 / COUNT(kSizes));
}

void freed_objects_show_no_guard() {
  for (const size_t size : kSizes) {
    char* const p = alloc_filled(size, 1);
    const uint64_t guard = *reinterpret_cast<volatile uint64_t*>(p + size);
    free(p);
    uint64_t word = 0;
    for (size_t at = 0; at < size && read_word(p + at, word); at += 8) CHECK(word != guard);
  }
}

void common_values_always_change_a_pattern() {
  for (size_t size = 24; size < 10 * KB; size += 16) {
    uint64_t words[] = {guard_of(size), guard_of(size)};
    char* const freed = alloc_filled(size, 1);
    free(freed);
    read_word(freed, words[1]);
    for (const uint8_t byte : std::bit_cast<std::array<uint8_t, sizeof words>>(words))
      CHECKF(byte >= 0x80 && byte != 0xff, "a pattern has the byte %#x", byte);
  }
}

void reuse_is_late_and_in_random_order() {
  for (const size_t size : kSizes) {
    std::array<long, 200> rounds{};
    for (long& round : rounds) round = round_of_return(size, 300);
    CHECKF(std::ranges::min(rounds) >= 8, "%zu bytes came back early", size);
    for (long& round : rounds) round = round == 300 ? -(&round - rounds.data()) : round;
    CHECKF(percent_of_commonest(rounds) <= 20, "%zu bytes come back in a known round", size);
  }
}

void no_block_comes_straight_back() {
  // So that no size is busy, which would depend on this machine's speed.
  mallopt(M_MMAP_THRESHOLD, 128 * KB);
  const bool aliased = place(reinterpret_cast<void*>(1UL << 37)) == 0;
  for (size_t n = 1; n < 4 * MB; n += 1 + n / 2) {
    const long delay = n <= 256 * KB ? 1 : aliased ? 2 : 32;
    for (int i = 0; i < 8; i++) CHECKF(round_of_return(n, delay) == delay, "%zu bytes", n);
  }
}

void a_refusal_does_not_end_the_delay() {
  const auto ask_too_much = [] {
    for (const size_t size : {SIZE_MAX, SIZE_MAX / 2, size_t{1} << 45})
      CHECK(malloc(opaque(size)) == nullptr && calloc(opaque(size), 1) == nullptr);
  };
  for (const size_t size : kSizes) {
    for (int i = 0; i < 20; i++) CHECK(round_of_return(size, 8, ask_too_much) == 8);
  }
}

void check_siblings(pid_t (*make_child)()) {
  auto* const seen = static_cast<std::array<long, 40>*>(
      mmap(nullptr, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  for (const size_t size : {kSizes[0], kSizes[2], size_t{200000}, size_t{MB}}) {
    const bool small = size < KB;
    if (small) free(alloc_filled(size, 1));
    for (long& result : *seen) {
      const pid_t pid = make_child();
      if (pid == 0) {
        result = static_cast<long>(place(malloc(size)));
        _exit(0);
      }
      reap(pid);
    }
    CHECKF(percent_of_commonest(*seen) <= (small ? 25 : 40), "children put %zu bytes in one place",
           size);
  }
}

void siblings_differ() { check_siblings(fork); }

void siblings_differ_after_a_bare_fork() { check_siblings(_Fork); }

void siblings_differ_without_getrandom() {
  free(malloc(1));
  filter_getrandom(SECCOMP_RET_KILL_PROCESS);
  check_siblings(fork);
}

size_t reach_from(const char* p) {
  uint64_t word = 0;
  size_t reach = PAGE;
  while (reach < 256 * MB && read_word(p + reach, word)) reach += PAGE;
  return reach;
}

void a_runaway_access_meets_a_hole() {
  for (const size_t size : {1000, 50000}) {
    for (size_t i = 0; i < 24 * MB / size; i++) {
      char* const p = static_cast<char*>(malloc(size));
      if (i % (4 * MB / size) == 0) CHECKF(reach_from(p) <= 2 * MB, "from %zu bytes", size);
    }
  }
}

// The large objects use up the heap's share of mappings.
void a_huge_heap_leaves_mappings_to_the_program() {
  const long limit = std::min(proc_value("/proc/sys/vm/max_map_count", ""), 70000L);
  for (long i = 0; i < limit / 4; i++) CHECK(malloc(300 * KB));
  const long before = mapping_count();
  char* last = nullptr;
  for (size_t held = 0; held < 2 * GB; held += 250 * KB)
    last = static_cast<char*>(malloc(250 * KB));
  CHECK(last != nullptr && reach_from(last) <= 128 * MB);
  const long after = mapping_count();
  CHECKF(after < proc_value("/proc/sys/vm/max_map_count", "") / 2 + 1000 || after < before + 100,
         "%ld mappings became %ld", before, after);
}

void strict_places_fresh_objects_at_random() {
  for (const size_t size : kSizes) {
    std::array<long, 300> steps{};
    uintptr_t last = 0;
    for (long& step : steps) {
      step = static_cast<long>(place(malloc(size)) - last);
      last += step;
    }
    CHECKF(percent_of_commonest(steps) <= 15, "the next place for %zu bytes is known", size);
  }
}

void strict_keeps_addresses_to_one_size() {
  static char* objects[8 * MB / 400];
  static uintptr_t pages[COUNT(objects)];
  for (char*& p : objects) p = alloc_filled(400, 1);
  std::ranges::transform(objects, pages, [](char* p) { return place(p) / PAGE; });
  std::ranges::sort(pages);
  for (char* p : objects) free(p);
  for (size_t i = 0; i < COUNT(objects); i++)
    CHECK(!std::ranges::binary_search(pages, place(malloc(200)) / PAGE));
}

template <size_t Caller, void* (*make)(size_t)>
__attribute__((noipa)) void* from_caller() {
  return memset(make(56), Caller, 56);
}

// Each caller keeps to its own slab, which is told by its guard, and not all share one.
template <void* (*make)(size_t), size_t... Callers>
void check_callers(std::index_sequence<Callers...> /*unused*/) {
  const auto slabs = [] {
    return std::array{static_cast<volatile long*>(from_caller<Callers, make>())[7]...};
  };
  const auto first = slabs();
  CHECK(first == slabs() && percent_of_commonest(first) < 100);
}

void strict_keeps_callers_apart() { check_callers<malloc>(std::make_index_sequence<24>()); }

void strict_looks_through_new() {
  check_callers < operator new>(std::make_index_sequence<24>());
  check_callers < operator new[]>(std::make_index_sequence<24>());
}

void strict_has_a_deep_quarantine() {
  for (int i = 0; i < 5; i++) {
    CHECK(round_of_return(56, 2000) == 2000);
    CHECK(round_of_return(4000, 200) == 200);
    CHECK(round_of_return(MB, 128) == 128);
  }
}

}  // namespace

MAIN(CASE(new_objects_are_zero), CASE(each_class_has_its_own_guard),
     CASE(freed_objects_show_no_guard), CASE(common_values_always_change_a_pattern),
     CASE(reuse_is_late_and_in_random_order), CASE(no_block_comes_straight_back),
     CASE(a_refusal_does_not_end_the_delay), CASE(siblings_differ),
     CASE(siblings_differ_after_a_bare_fork), CASE(siblings_differ_without_getrandom),
     CASE(a_runaway_access_meets_a_hole), CASE(a_huge_heap_leaves_mappings_to_the_program),
     CASE(strict_places_fresh_objects_at_random), CASE(strict_keeps_addresses_to_one_size),
     CASE(strict_keeps_callers_apart), CASE(strict_looks_through_new),
     CASE(strict_has_a_deep_quarantine))

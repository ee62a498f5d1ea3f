#include <catch2/catch.hpp>

#include <algorithm>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "os/memory.h"
#include "report/emergency.h"
#include "report/escape.h"
#include "report/frame_rule.h"
#include "report/stack_depot.h"
#include "report/summary.h"

using namespace sticky;
using namespace sticky::report;

namespace {

std::string summary_at(uintptr_t address) {
  SummaryText text;
  write_summary(text, {.kind = Kind::heap_overflow,
                       .access = Access::read,
                       .address = address,
                       .length = 1,
                       .subject = {.start = 0x100, .size = 16}});
  return text.c_str();
}

std::string json_of(std::string_view bytes) {
  os::Text<> text;
  write_json_string(text, bytes);
  return text.c_str();
}

// One function of 0x40 bytes at offset 0x1000, with its tables at the very end of readable memory.
class TinyModule {
 public:
  static constexpr uintptr_t kFunction = 0x1000;
#if defined(__x86_64__)
  static constexpr uint8_t kSp = 7, kFp = 6, kReturn = 16;
#else
  static constexpr uint8_t kSp = 31, kFp = 29, kReturn = 30;
#endif
  // clang-format off
  static constexpr uint8_t kTables[] = {
      1, 0x1b, 0x03, 0x3b, 16, 0, 0, 0, 1, 0, 0, 0, 0, 0x10, 0, 0, 44, 0, 0, 0,  // the index
      20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, kReturn, 1, 0x1b,        // the CIE
      0x0c, kSp, 8, 0x80 + kReturn, 1, 0, 0,
      28, 0, 0, 0, 28, 0, 0, 0, 0xcc, 0x0f, 0, 0, 0x40, 0, 0, 0, 0,              // the FDE
      0x44, 0x0e, 32, 0x80 + kFp, 2,                                             // +4: a frame
      0x44, 0x0a, 0x0d, kFp,                                                     // +8: by fp
      0x44, 0x0b,                                                                // +12: as before
      0x44, 0x07, kReturn, 0};                                                   // +16: outermost
  // clang-format on

  TinyModule() : page_(address_of(os::map_metadata(1))) {
    module_.base = page_ + os::page_size() - sizeof kTables;
    module_.headers = headers_;
    reset();
  }
  ~TinyModule() { os::unmap_metadata(pointer_to(page_), 1); }

  uint8_t* bytes() const { return pointer_to<uint8_t>(module_.base); }
  void reset() const { std::ranges::copy(kTables, bytes()); }
  FrameRule rule(uintptr_t offset) const {
    return find_frame_rule(module_, module_.base + kFunction + offset);
  }

 private:
  uintptr_t page_;
  Elf64_Phdr headers_[2] = {{.p_type = PT_LOAD, .p_flags = PF_R, .p_memsz = sizeof kTables},
                            {.p_type = PT_GNU_EH_FRAME}};
  Module module_;
};

}  // namespace

TEST_CASE("distances are counted from the nearest edge of the object") {
  using Catch::Contains;
  CHECK_THAT(summary_at(0xff), Contains("1 byte before the start of"));
  CHECK_THAT(summary_at(0x100), Contains(" 0 bytes inside"));
  CHECK_THAT(summary_at(0x10f), Contains("15 bytes inside"));
  CHECK(summary_at(0x110) ==
        "stickymalloc: heap-overflow on read of 1 byte at 0x110, 0 bytes past the end of the heap "
        "object of 16 bytes at 0x100");
}

TEST_CASE("a leak gives its bytes, its objects and whether it is direct") {
  SummaryText text;
  write_summary(text, {.kind = Kind::memory_leak, .leak = {.bytes = 24, .objects = 1}});
  CHECK(text.view() == "stickymalloc: memory-leak of 24 bytes in 1 object, direct");
}

TEST_CASE("only well-formed UTF-8 reaches a JSON string") {
  CHECK(json_of("a\"\\\n") == R"("a\"\\\u000a")");
  CHECK(json_of("\xc3\xa9\xe2\x82\xac\xf4\x8f\xbf\xbf") ==
        "\"\xc3\xa9\xe2\x82\xac\xf4\x8f\xbf\xbf\"");
  for (const std::string_view bad : {"\x80", "\xff", "\xc0\xaf", "\xe0\x80\xaf", "\xed\xa0\x80",
                                     "\xf4\x90\x80\x80", "\xe2\x82"}) {
    std::string replaced;
    for (size_t i = 0; i < bad.size(); i++) replaced += "\\ufffd";
    CHECK(json_of(bad) == '"' + replaced + '"');
  }
}

TEST_CASE("a rule follows the instructions up to its address") {
  const TinyModule module;
  CHECK(+module.rule(3).cfa == 1);
  CHECK(+module.rule(3).saved_frame == 0);
  CHECK(+module.rule(4).cfa == 4);
  CHECK(+module.rule(4).saved_frame == 2);
  CHECK(+module.rule(4).return_address == 1);
  CHECK(+module.rule(8).base == FrameRule::frame_pointer);
  CHECK(+module.rule(12).base == FrameRule::stack_pointer);
  CHECK(+module.rule(16).base == FrameRule::outermost);
  for (const uintptr_t offset : {UINTPTR_MAX, uintptr_t{0x40}}) {
    CHECK(+module.rule(offset).base == FrameRule::unknown);
  }
}

TEST_CASE("damaged unwind tables are never read past their segment") {
  const TinyModule module;
  std::mt19937 random(1);
  size_t rules = 0;
  constexpr size_t kRounds = 200000;
  for (size_t round = 0; round < kRounds; round++) {
    module.reset();
    for (size_t i = 0; i <= round % 4; i++) {
      module.bytes()[random() % sizeof TinyModule::kTables] = random();
    }
    rules += module.rule(random() % 20).base > FrameRule::outermost ? 1 : 0;
  }
  CHECK(rules > kRounds / 100);
  CHECK(rules < kRounds / 2);
}

TEST_CASE("the emergency arena gives aligned blocks until it is used up") {
  void* const block = emergency_allocate(10, 256);
  CHECK(address_of(block) % 256 == 0);
  CHECK(emergency_size(block) == 10);
  CHECK(emergency_size(&block) == SIZE_MAX);
  CHECK(emergency_allocate(SIZE_MAX, 16) == nullptr);
  size_t blocks = 0;
  while (auto* const next = static_cast<char*>(emergency_allocate(1000, 1))) {
    next[999] = 1;
    blocks++;
  }
  CHECK(blocks > 500);
}

TEST_CASE("the depot stores each stack once, within its bound") {
  constexpr size_t kStacks = 20000;
  const auto stack = [](size_t i) { return std::vector<uintptr_t>(1 + (i % 32), 0x1000 + i); };
  std::vector<StackId> ids[3];
  {
    std::vector<std::jthread> threads;
    for (std::vector<StackId>& own : ids) {
      threads.emplace_back([&] {
        for (size_t i = 0; i < kStacks; i++) own.push_back(store_stack(stack(i)));
      });
    }
  }
  CHECK((ids[0] == ids[1] && ids[0] == ids[2]));
  for (size_t i = 0; i < kStacks; i++) REQUIRE(std::ranges::equal(frames_of(ids[0][i]), stack(i)));

  size_t stored = 0;
  while (stored < kMiB && store_stack(std::vector<uintptr_t>(32, kGiB + stored)) != 0) stored++;
  CHECK(stored * 32 * sizeof(uintptr_t) <= 64 * kMiB);
  CHECK(store_stack(stack(7)) == ids[0][7]);
}

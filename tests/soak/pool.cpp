#include "pool.h"

#include <malloc.h>
#include <stickymalloc.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string_view>

namespace soak {
namespace {

constexpr size_t kChunk = 4093;  // a prime, so that a misplaced page does not match
constexpr std::array<char, kChunk> kZeroes{};
constexpr auto kText = [] {
  std::array<char, kChunk + UINT8_MAX> text{};
  uint32_t state = 1;
  for (char& letter : text) {
    state = (state * 1664525) + 1013904223;
    letter = static_cast<char>(state >> 24);
  }
  return text;
}();

// Mostly small, with every class and large objects among them.
size_t random_size(Random& random) {
  const uint64_t draw = random() % 2000;
  size_t bits = 8;
  if (draw < 200) bits = 12;
  if (draw < 30) bits = 15 + (draw % 4);
  if (draw == 0) bits = 21;
  return 1 + (random() % (size_t{1} << bits));
}

bool repeats(const char* data, size_t size, const char* chunk) {
  for (size_t at = 0; at < size; at += kChunk) {
    if (std::memcmp(data + at, chunk, std::min(kChunk, size - at)) != 0) return false;
  }
  return true;
}

}  // namespace

void require(bool condition, const char* rule) {
  if (condition) return;
  for (const std::string_view part : {"soak: broken: ", rule, "\n"}) {
    if (write(STDERR_FILENO, part.data(), part.size()) < 0) break;
  }
  _exit(1);
}

void Pool::Slot::fill(Random& random) {
  phase = static_cast<uint8_t>(random());
  for (size_t at = 0; at < size; at += kChunk) {
    std::memcpy(data + at, &kText[phase], std::min(kChunk, size - at));
  }
}

void Pool::Slot::verify(size_t length) const {
  require(repeats(data, length, &kText[phase]), "an object keeps its contents");
  require(malloc_usable_size(data) >= size, "an object keeps its size");
}

void Pool::Slot::make(Random& random) {
  // Where isolation is refused, as it may be in mode=off, the others must still work.
  static const bool can_isolate = std::string_view(sticky_mode()) != "off";
  size = random_size(random);
  family = random() % 2 == 0 ? Family::malloc : static_cast<Family>(random() % 4);
  if (can_isolate && random() % 1000 == 0) family = Family::isolated;
  const size_t alignment = family == Family::aligned ? size_t{16} << (random() % 9) : 1;
  void* block = nullptr;
  switch (family) {
    case Family::malloc:
      block = std::malloc(size);
      break;
    case Family::calloc:
      block = std::calloc(1, size);
      break;
    case Family::aligned:
      block = memalign(alignment, size);
      break;
    case Family::array_new:
      block = new (std::nothrow) char[size];
      break;
    case Family::isolated:
      block = sticky_isolated_alloc(size, 0, 0);
      break;
  }
  data = static_cast<char*>(block);
  require(data != nullptr || may_be_refused, "allocation succeeds");
  if (data == nullptr) return;
  require(reinterpret_cast<uintptr_t>(data) % alignment == 0, "an object is aligned");
  require(family != Family::calloc || repeats(data, size, kZeroes.data()), "calloc gives zeroes");
  fill(random);
}

void Pool::Slot::resize(Random& random) {
  const size_t old_size = size;
  size = random() % 2 == 0 ? random_size(random) : 1 + (size / 2) + (random() % size);
  if (void* const resized = std::realloc(data, size)) {
    data = static_cast<char*>(resized);
  } else {
    require(may_be_refused, "realloc succeeds");
    size = old_size;
  }
  verify(std::min(old_size, size));
  fill(random);
}

void Pool::Slot::release() {
  if (data == nullptr) return;
  verify(size);
  if (family == Family::array_new) {
    delete[] data;
  } else {
    std::free(data);
  }
  data = nullptr;
}

void Pool::churn(Random& random, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    Slot& slot = slots_[random() % slots_.size()];
    if (slot.busy.test_and_set(std::memory_order_acquire)) continue;
    if (slot.data != nullptr && slot.family != Family::array_new && random() % 4 == 0) {
      slot.resize(random);
    } else {
      slot.release();
      slot.make(random);
    }
    slot.busy.clear(std::memory_order_release);
  }
}

void Pool::clear() {
  for (Slot& slot : slots_) {
    if (slot.busy.test_and_set(std::memory_order_acquire)) continue;
    slot.release();
    slot.busy.clear(std::memory_order_release);
  }
}

}  // namespace soak

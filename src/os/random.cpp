#include "os/random.h"

#include <sys/auxv.h>
#include <sys/random.h>

#include <bit>

#include "os/syscall.h"

namespace sticky::os {
namespace {

constinit uint64_t key[2] = {};
constinit uint64_t draws = 0;

// Every message is one word, so none needs its length.
STICKY_INLINE uint64_t keyed_hash(uint64_t word) {
  const uint64_t low = load_relaxed(key[0]);
  const uint64_t high = load_relaxed(key[1]);
  uint64_t a = low ^ 0x736f6d6570736575;
  uint64_t b = high ^ 0x646f72616e646f6d;
  uint64_t c = low ^ 0x6c7967656e657261;
  uint64_t d = high ^ 0x7465646279746573 ^ word;
  const auto round = [&]() __attribute__((always_inline)) {
    a += b;
    c += d;
    b = std::rotl(b, 13) ^ a;
    d = std::rotl(d, 16) ^ c;
    a = std::rotl(a, 32) + d;
    c += b;
    b = std::rotl(b, 17) ^ c;
    d = std::rotl(d, 21) ^ a;
    c = std::rotl(c, 32);
  };
  round();
  a ^= word;
  c ^= 0xff;
  round();
  round();
  round();
  return a ^ b ^ c ^ d;
}

STICKY_COLD void draw_key() {
  if (sys(SYS_getrandom, key, sizeof key, GRND_NONBLOCK) == sizeof key) return;
  // Early in boot, or in a sandbox. libc makes its stack canary from the bytes of AT_RANDOM, so
  // they are hashed beyond recovery.
  if (const uintptr_t bytes = getauxval(AT_RANDOM)) {
    __builtin_memcpy(key, pointer_to(bytes), sizeof key);
  }
  reseed_random();
}

}  // namespace

// The old key is gone afterwards, so a child that gives its own away does not give its parent's.
// Siblings differ in the count of draws, which each fork advances in the parent, or else in the
// stack of the thread that made them.
void reseed_random() {
  const uint64_t moment =
      keyed_hash(~address_of(__builtin_frame_address(0))) + add_relaxed(draws, 1);
  const uint64_t fresh[] = {keyed_hash(moment), keyed_hash(~moment)};
  store_relaxed(key[0], fresh[0]);
  store_relaxed(key[1], fresh[1]);
}

uint64_t random() {
  if (STICKY_UNLIKELY(load_relaxed(key[0]) == 0)) draw_key();
  return keyed_hash(add_relaxed(draws, 1));
}

uint64_t Random::next() {
  if (STICKY_UNLIKELY(counter_ == 0)) counter_ = random();
  return keyed_hash(++counter_);
}

}  // namespace sticky::os

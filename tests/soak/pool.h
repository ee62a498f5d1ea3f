// Heap objects with known contents, which any thread may check, resize, replace or free.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

namespace soak {

using Random = std::mt19937_64;

// Ends the process if the condition does not hold. Async-signal-safe.
void require(bool condition, const char* rule);

// Set where the kernel refuses calls or a limit is near, so that any request may fail.
inline thread_local bool may_be_refused = false;

class Pool {
 public:
  explicit Pool(size_t capacity) : slots_(capacity) {}
  ~Pool() { clear(); }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  // Works on `count` random slots.
  void churn(Random& random, size_t count);
  // Checks and frees every object that no other thread is working on.
  void clear();

 private:
  enum class Family : uint8_t { malloc, calloc, aligned, array_new, isolated };

  struct Slot {
    std::atomic_flag busy;
    Family family = Family::malloc;
    uint8_t phase = 0;  // where in the text its contents start
    size_t size = 0;
    char* data = nullptr;

    void make(Random& random);
    void resize(Random& random);
    void release();
    void fill(Random& random);
    void verify(size_t length) const;
  };

  std::vector<Slot> slots_;
};

}  // namespace soak

// Random calls from several threads, checked against a model of what each object must hold and
// against the heap's validator. Meanwhile the threads alter the pages of their large objects and
// fork, children get a limit on addresses, and in the second round the kernel refuses calls.
//
// usage: heap_model STEPS redzone|alias|mte [bounds] [history] [neighbours] [strict] [sweep]
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <random>
#include <span>
#include <string_view>
#include <thread>
#include <vector>

#include "../faults/hardships.h"
#include "heap/fork.h"
#include "heap/heap.h"
#include "heap/lookup.h"
#include "heap/threads/core.h"
#include "tag/alias.h"
#include "tag/mte.h"

using namespace sticky;

namespace {

void require(bool holds, const char* rule) {
  if (holds) return;
  (void)std::fprintf(stderr, "broken: %s\n", rule);
  std::_Exit(1);
}

struct Block {
  uint8_t* bytes = nullptr;
  size_t size = 0;
  uint8_t fill = 0;
  heap::Domain domain = 0;
};

void verify(const Block& block) {
  const uintptr_t pointer = address_of(block.bytes);
  require(std::count(block.bytes, block.bytes + block.size, block.fill) == ptrdiff_t(block.size),
          "contents stay");
  require(heap::remaining(pointer) == block.size, "the size is exact");
  if (block.size == 0) return;
  require(heap::remaining(pointer + block.size - 1) == 1, "the last byte is the object's");
  heap::Object object;
  require(heap::find(pointer + (block.size / 2), object) && object.start == pointer &&
              !object.freed && object.domain == block.domain,
          "any byte leads to its object");
  if (tag::in_window(pointer) && tag::roots.repeated_guard_byte) {
    heap::shade_large_object(pointer + block.size - 1);
    const unsigned unused = align_up(block.size, tag::kGranule) - block.size;
    require(
        *tag::alias::shadow_of(pointer + block.size - 1) == (tag::tag_of(pointer) | (unused << 4)),
        "the shadow is exact");
  }
}

// ThreadSanitizer cannot bear refusals or forks. It also objects to check_everything, which reads
// guards that other threads are changing, and looks again if they seem damaged.
#ifdef STICKY_THREAD_SANITIZER
constexpr bool sanitized = true;
#else
constexpr bool sanitized = false;
#endif

constexpr size_t kLarge = 260 * kKiB;

bool sweeps = false;
// Once the kernel has refused anything, guard pages may be withheld and the sweep may give way.
std::atomic<bool> kernel_refuses = false;

void require_valid_heap() {
  const char* const broken = heap::validate();
  require(broken == nullptr, broken);
}

class Worker {
 public:
  explicit Worker(unsigned seed) : random_(seed), blocks_(600) {}

  void meet_refusals() {
    kernel_refuses = true;
    may_be_refused_ = hardships::refuse_calls_at_random(random_());
  }

  void run(size_t steps) {
    for (size_t step = 0; step < steps; step++) {
      Block& block = blocks_[below(blocks_.size())];
      const size_t action = below(1000);
      if (block.bytes == nullptr) {
        block = allocate(draw_size());
      } else if (action < 600) {
        release(block);
      } else if (action < 800) {
        resize(block, draw_size());
      } else if (action < 988) {
        trade(block);
      } else if (action < 989) {
        reuse_a_large_size();
      } else if (action < 990) {
        fork_a_child();
      } else if (action < 994) {
        burst();
      } else if (action < 998) {
        require_valid_heap();
      } else if (action < 999 || sanitized) {
        heap::trim();
      } else {
        heap::check_everything();
      }
    }
    for (Block& block : blocks_) release(block);
  }

  void release_exchanged() {
    for (Block& block : exchange) release(block);
  }

 private:
  size_t below(size_t bound) { return random_() % bound; }

  size_t draw_size() {
    const size_t kind = below(400);
    return below(kind == 0 ? 900 * kKiB : kind < 4 ? 200 * kKiB : kind < 40 ? 12 * kKiB : 600);
  }

  // A child leaves the exchange alone, since its lock may have been taken at the fork.
  void trade(Block& block) {
    if (is_child_) return;
    const std::scoped_lock locked(exchange_lock);
    std::swap(block, exchange[below(std::size(exchange))]);
  }

  void fill(Block& block) {
    block.fill = 1 + below(0x7f);
    std::memset(block.bytes, block.fill, block.size);
  }

  Block allocate(size_t size) {
    const heap::Request request{
        .size = size,
        .alignment = heap::kMinAlignment << (below(20) == 0 ? below(13) : 0),
        .domain = static_cast<heap::Domain>(below(10) == 0),
        .caller = random_(),
        .use = below(100) == 0 ? static_cast<heap::Use>(1 + below(2)) : heap::Use::large,
        .at_front = below(4) == 0};
    void* object = nullptr;
    if (request.alignment == heap::kMinAlignment && request.use == heap::Use::large &&
        !heap::roots.settings.keep_history) {
      heap::this_thread.countdown = 1;
      const auto give_up = [](size_t, uintptr_t) -> void* { return nullptr; };
      object = request.domain == heap::kOrdinaryDomain
                   ? heap::core.entry_points.allocate(size, request.caller, give_up)
                   : heap::core.allocate_in(size, request.caller, give_up, request.domain);
    }
    Block block{static_cast<uint8_t*>(object != nullptr ? object : heap::allocate(request)), size,
                0, request.domain};
    if (block.bytes == nullptr) {
      require(may_be_refused_ || (kernel_refuses && request.use != heap::Use::large),
              "a request is met");
      return {};
    }
    require(address_of(block.bytes) % request.alignment == 0, "alignment");
    require_no_stale_pointer_to(block);
    verify(block);
    fill(block);
    return block;
  }

  void require_no_stale_pointer_to(const Block& block) const {
    if (!sweeps || kernel_refuses) return;
    const uintptr_t start = address_of(block.bytes) & ~tag::kTagBits;
    for (const Block& old : stale_) {
      const uintptr_t old_start = address_of(old.bytes) & ~tag::kTagBits;
      require(start >= old_start + old.size || old_start >= start + block.size,
              "nothing is reused while a pointer to it lives");
    }
  }

  static heap::Object object_of(const Block& block) {
    heap::Object object;
    require(heap::find(address_of(block.bytes), object), "a live object is found");
    return object;
  }

  void release(Block& block) {
    if (block.bytes == nullptr) return;
    verify(block);
    if (below(200) == 0) stale_[below(stale_.size())] = block;
    if (block.size >= kLarge && below(8) == 0) {
      const hardships::Alteration alteration(block.bytes, block.size, random_());
      heap::note_alteration(alteration.start, alteration.size,
                            alteration.kind == hardships::Alteration::file);
      alteration.apply();
    }
    const auto in_general = [](void* pointer, size_t) {
      heap::release(object_of({static_cast<uint8_t*>(pointer)}), 0);
    };
    below(4) == 0 ? in_general(block.bytes, 0)
                  : heap::core.entry_points.release_sized(block.bytes, block.size, in_general);
    block = {};
  }

  void resize(Block& block, size_t size) {
    if (below(2) == 0) size = block.size - (block.size / 16) + below(2 + (block.size / 8));
    const auto give_up = [](void*, size_t, uintptr_t) -> void* { return nullptr; };
    void* moved =
        size != 0 ? heap::core.entry_points.reallocate(block.bytes, size, 0, give_up) : nullptr;
    const heap::Request request{.size = size, .domain = block.domain, .growing = size > block.size};
    if (moved == nullptr && heap::resize(object_of(block), request)) moved = block.bytes;
    if (moved == nullptr) moved = heap::regrow(object_of(block), request);
    if (moved == nullptr) return;
    block.bytes = static_cast<uint8_t*>(moved);
    const size_t kept = std::min(size, block.size);
    require(std::count(block.bytes, block.bytes + kept, block.fill) == ptrdiff_t(kept),
            "resizing keeps contents");
    require(std::count(block.bytes + kept, block.bytes + size, 0) == ptrdiff_t(size - kept),
            "what is gained is zero");
    block.size = size;
    fill(block);
  }

  // Enough of one size to fill slabs and to empty them again.
  void burst() {
    const size_t size = below(3000);
    std::array<Block, 400> room;  // libc's malloc may be refused too
    const std::span many(room.data(), below(room.size()));
    for (Block& block : many) block = allocate(size);
    std::shuffle(many.begin(), many.end(), random_);
    for (Block& block : many) release(block);
    heap::tick();
  }

  // Fast enough for the size to become busy.
  void reuse_a_large_size() {
    const size_t size = kLarge + below(kLarge);
    for (int round = 0; round < 12; round++) {
      Block block = allocate(size - below(1000));
      release(block);
    }
  }

  // The child checks and frees all that it inherits. The soak does this for alias, whose heap the
  // runtime has to copy.
  void fork_a_child() {
    if (sanitized || is_child_ || tag::roots.carrier == tag::Carrier::alias || below(4) != 0)
      return;
    heap::lock_all();
    const pid_t child = fork();
    if (child == 0) heap::forget_other_threads();
    heap::unlock_all();
    if (child == 0) {
      is_child_ = may_be_refused_ = kernel_refuses = true;
      require(hardships::limit_addresses(below(4 * kMiB)), "a limit can be set");
      run(1000);
      require_valid_heap();
      std::_Exit(0);
    }
    int status = 0;
    require(child > 0 && waitpid(child, &status, 0) == child && status == 0, "a child ends well");
  }

  static inline std::mutex exchange_lock;
  static inline Block exchange[64];
  std::mt19937_64 random_;
  std::vector<Block> blocks_;
  std::array<Block, 8> stale_;  // freed
  bool may_be_refused_ = false;
  bool is_child_ = false;
};

void start_heap(const std::vector<std::string_view>& words) {
  const auto has = [&](std::string_view word) {
    return std::ranges::find(words, word) != words.end();
  };
  heap::Settings settings{.plans = {{0, 1, 0}, {0, 1, 0}},
                          .domain_count = 2,
                          .keep_history = has("history"),
                          .for_bounds = has("bounds"),
                          .strict = has("strict")};
  sweeps = has("sweep");
  settings.sweep = sweeps;
  tag::Carrier carrier = tag::Carrier::redzone;
  if (has("alias")) {
    require(tag::alias::start() == nullptr, "alias starts");
    carrier = tag::Carrier::alias;
    settings.plans[0] = {1, 11, static_cast<uint8_t>(has("neighbours") ? 2 : 0)};
    settings.plans[1] = {12, 4, 1};
  } else if (has("mte")) {
    require(tag::mte::enable(config::MteCheck::sync), "MTE starts");
    carrier = tag::Carrier::mte;
    settings.plans[0] = {0, 12, static_cast<uint8_t>(has("neighbours") ? 2 : 11)};
    settings.plans[1] = {12, 4, 1};
  }
  os::find_next_libc();
  tag::choose_carrier(carrier, settings.for_bounds);
  require(heap::start(settings), "the heap starts");
}

}  // namespace

int main(int argc, char** argv) {
  require(argc >= 3, "usage");
  start_heap({argv + 2, argv + argc});
  const size_t steps = std::strtoul(argv[1], nullptr, 10);
  // Two rounds, so that the second inherits the caches of threads that have ended.
  constexpr unsigned kThreads = 3;
  for (unsigned round = 0; round < 2; round++) {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (unsigned i = 0; i < kThreads; i++) {
      threads.emplace_back([=] {
        Worker worker((round * kThreads) + i);
        if (round == 1 && i == 0 && !sanitized) worker.meet_refusals();
        worker.run(steps / 2);
      });
    }
  }
  Worker(0).release_exchanged();
  heap::check_everything();
  heap::trim();
  require_valid_heap();
  const heap::Statistics left = heap::statistics();
  require(left.objects == 0 && left.allocated_bytes == 0, "nothing is left");
  // The stacks of the threads that have ended still point to freed objects.
  require((left.active_bytes == 0 || sweeps) && left.spare_bytes == 0, "all memory went back");
}

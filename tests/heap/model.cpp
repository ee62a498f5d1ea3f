// Random calls from several threads, checked against a model of what each object must hold and
// against the heap's validator.
//
// usage: heap_model STEPS redzone|alias|mte [bounds] [history] [neighbours] [strict]
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <random>
#include <string_view>
#include <thread>
#include <vector>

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

// It reads guards that other threads are changing, and looks again if they seem damaged.
#ifdef STICKY_THREAD_SANITIZER
constexpr bool checks_everything = false;
#else
constexpr bool checks_everything = true;
#endif

class Worker {
 public:
  explicit Worker(unsigned seed) : random_(seed), blocks_(600) {}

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
      } else if (action < 990) {
        const std::scoped_lock locked(exchange_lock);
        std::swap(block, exchange[below(std::size(exchange))]);
      } else if (action < 994) {
        burst();
      } else if (action < 998) {
        const char* const broken = heap::validate();
        require(broken == nullptr, broken);
      } else if (action < 999 || !checks_everything) {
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
    require(block.bytes != nullptr && address_of(block.bytes) % request.alignment == 0,
            "alignment");
    verify(block);
    fill(block);
    return block;
  }

  static heap::Object object_of(const Block& block) {
    heap::Object object;
    require(heap::find(address_of(block.bytes), object), "a live object is found");
    return object;
  }

  void release(Block& block) {
    if (block.bytes == nullptr) return;
    verify(block);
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
    if (moved == nullptr && heap::resize(object_of(block), size)) moved = block.bytes;
    if (moved == nullptr) {
      moved =
          heap::regrow(object_of(block), {.size = size, .domain = block.domain, .growing = true});
    }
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
    std::vector<Block> many(below(400));
    for (Block& block : many) block = allocate(size);
    std::shuffle(many.begin(), many.end(), random_);
    for (Block& block : many) release(block);
    heap::tick();
  }

  static inline std::mutex exchange_lock;
  static inline Block exchange[64];
  std::mt19937_64 random_;
  std::vector<Block> blocks_;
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
      threads.emplace_back([=] { Worker((round * kThreads) + i).run(steps / 2); });
    }
  }
  Worker(0).release_exchanged();
  heap::check_everything();
  heap::trim();
  const char* const broken = heap::validate();
  require(broken == nullptr, broken);
  const heap::Statistics left = heap::statistics();
  require(left.objects == 0 && left.allocated_bytes == 0, "nothing is left");
  require(left.active_bytes == 0 && left.spare_bytes == 0, "all memory went back");
}

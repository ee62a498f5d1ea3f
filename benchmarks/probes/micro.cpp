// Microbenchmarks of whichever malloc the process has. A name is GROUP/PATTERN/BYTES, and an item
// is one object from malloc to free, or one call of realloc or memcpy.
#include <benchmark/benchmark.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <latch>
#include <random>
#include <thread>
#include <vector>

namespace {

constexpr int64_t kKiB = 1024;
constexpr int64_t kMiB = 1024 * kKiB;
constexpr size_t kBatch = 1000;

size_t size_of(const benchmark::State& state) { return static_cast<size_t>(state.range(0)); }

void count_items(benchmark::State& state, size_t per_iteration) {
  state.SetItemsProcessed(state.iterations() * static_cast<int64_t>(per_iteration));
}

void* checked(void* block) {
  if (block == nullptr) std::abort();
  return block;
}

// A program writes to what it allocates, which brings the cache line in.
void* touched(size_t size) {
  void* block = checked(std::malloc(size));
  *static_cast<volatile char*>(block) = 1;
  return block;
}

void* filled_and_read(size_t size) {
  void* block = std::memset(checked(std::malloc(size)), 1, size);
  benchmark::DoNotOptimize(std::memchr(block, 0, size));
  return block;
}

using Make = void* (*)(size_t);

template <Make make>
void pair(benchmark::State& state) {
  const size_t size = size_of(state);
  for ([[maybe_unused]] auto step : state) std::free(make(size));
  count_items(state, 1);
}

template <Make make, size_t count>
void batch(benchmark::State& state) {
  const size_t size = size_of(state);
  std::array<void*, count> blocks{};
  for ([[maybe_unused]] auto step : state) {
    for (void*& block : blocks) block = make(size);
    for (void* block : blocks) std::free(block);
  }
  count_items(state, count);
}

// Objects of between half the size and all of it replace each other in random order.
template <Make make, size_t count>
void random_lifetime(benchmark::State& state) {
  struct Replacement {
    size_t index;
    size_t size;
  };
  const size_t size = size_of(state);
  std::minstd_rand random(size);
  std::vector<Replacement> plan(4 * count);
  for (auto& next : plan) next = {random() % count, size - (random() % (size / 2))};
  std::vector<void*> blocks(count);
  for (void*& block : blocks) block = make(size);
  for ([[maybe_unused]] auto step : state) {
    for (const auto& next : plan) {
      std::free(blocks[next.index]);
      blocks[next.index] = make(next.size);
    }
  }
  for (void* block : blocks) std::free(block);
  count_items(state, plan.size());
}

// One thread allocates a batch while another frees the one before.
void cross_thread(benchmark::State& state) {
  const size_t size = size_of(state);
  std::array<std::array<void*, kBatch>, 2> batches{};
  std::atomic<size_t> made = 0;
  std::atomic<size_t> freed = 0;
  std::thread consumer([&, total = static_cast<size_t>(state.max_iterations)] {
    for (size_t turn = 0; turn < total; freed = ++turn) {
      while (made == turn) std::this_thread::yield();
      for (void* block : batches[turn % 2]) std::free(block);
    }
  });
  for ([[maybe_unused]] auto step : state) {
    while (made - freed == 2) std::this_thread::yield();
    for (void*& block : batches[made % 2]) block = touched(size);
    ++made;
  }
  consumer.join();
  count_items(state, kBatch);
}

// Grows a buffer to the size and fills each new part. A step of 0 doubles it.
template <size_t step_size>
void grow(benchmark::State& state) {
  size_t calls = 0;
  for ([[maybe_unused]] auto step : state) {
    char* buffer = nullptr;
    calls = 0;
    for (size_t size = 0; size < size_of(state); ++calls) {
      const size_t more = step_size != 0 ? step_size : std::max<size_t>(size, 16);
      buffer = static_cast<char*>(checked(std::realloc(buffer, size + more)));
      std::memset(buffer + size, 1, more);
      size += more;
    }
    std::free(buffer);
  }
  count_items(state, calls);
}

// A process that has lived a while has freed some large block, after which glibc keeps the smaller.
void age_the_heap() { std::free(touched(16 * kMiB)); }

void text(benchmark::State& state) {
  age_the_heap();
  grow<4 * kKiB>(state);
}

// As an array library computes `a - 1`: into a new array, which is soon dropped.
void temporary(benchmark::State& state) {
  age_the_heap();
  const std::vector<double> operand(size_of(state) / sizeof(double), 2);
  for ([[maybe_unused]] auto step : state) {
    auto* const result = static_cast<double*>(checked(std::malloc(size_of(state))));
    for (size_t i = 0; i < operand.size(); i++) result[i] = operand[i] - 1;
    benchmark::DoNotOptimize(result);
    std::free(result);
  }
  count_items(state, 1);
}

void* barely_used_zeroes(size_t size) {
  void* block = checked(std::calloc(1, size));
  static_cast<volatile char*>(block)[size / 2] = 1;
  return block;
}

void array_new(benchmark::State& state) {
  const size_t size = size_of(state);
  for ([[maybe_unused]] auto step : state) {
    char* const block = new char[size];
    *static_cast<volatile char*>(block) = 1;
    delete[] block;
  }
  count_items(state, 1);
}

// The last of so many threads does the work, while the others wait with caches of their own.
void in_a_crowd(benchmark::State& state) {
  const auto count = static_cast<std::ptrdiff_t>(size_of(state));
  std::latch ready(count - 1);
  std::latch done(1);
  std::vector<std::jthread> crowd(count - 1);
  for (auto& thread : crowd) {
    thread = std::jthread([&] {
      std::free(touched(64));
      ready.count_down();
      done.wait();
    });
  }
  ready.wait();
  std::thread([&] {
    for ([[maybe_unused]] auto step : state) std::free(touched(64));
  }).join();
  done.count_down();
  count_items(state, 1);
}

void copy(benchmark::State& state) {
  const size_t size = size_of(state);
  void* from = filled_and_read(size);
  void* to = filled_and_read(size);
  for ([[maybe_unused]] auto step : state) std::memcpy(to, from, size);
  std::free(from);
  std::free(to);
  count_items(state, 1);
}

void add(const char* name, void (*function)(benchmark::State&), const std::vector<int64_t>& sizes) {
  // The library keeps what it is given. NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks)
  benchmark::RegisterBenchmark(name, function)->ArgsProduct({sizes})->UseRealTime();
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<int64_t> small = {16, 32, 64, 128, 256};
  add("small/pair", pair<touched>, small);
  add("small/batch", batch<touched, kBatch>, small);
  add("small/random", random_lifetime<touched, 4 * kBatch>, small);
  const std::vector<int64_t> blocks = {kKiB, 4 * kKiB, 16 * kKiB, 64 * kKiB, 256 * kKiB};
  add("blocks/pair", pair<filled_and_read>, blocks);
  add("blocks/batch", batch<filled_and_read, 32>, blocks);
  add("blocks/random", random_lifetime<filled_and_read, 32>, blocks);
  add("buffers/filled", pair<filled_and_read>, {kMiB, 4 * kMiB, 16 * kMiB, 64 * kMiB});
  add("new/array", array_new, {16, 256, 2 * kKiB});
  add("sparse/barely-used", pair<touched>, {64 * kKiB, 200'000, kMiB, 16 * kMiB});
  add("calloc/barely-used", pair<barely_used_zeroes>, {kMiB, 64 * kMiB});
  add("threads/freed-by-another", cross_thread, {64, kKiB});
  add("crowd/threads", in_a_crowd, {2000});
  add("realloc/by-16", grow<16>, {64 * kKiB});
  add("realloc/by-4096", grow<4 * kKiB>, {16 * kMiB});
  add("realloc/doubling", grow<0>, {4 * kKiB, 16 * kMiB});
  add("text/by-4096", text, {1'000'000});
  add("temporaries/subtraction", temporary, {320'000, 640'000, 1'000'000});
  add("memcpy/heap", copy, {8, 64, 512, 4 * kKiB});

  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
}

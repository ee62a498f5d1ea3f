// soak MODULE SECONDS THREADS CPU_PERCENT SEED: runs all activities at once, validates the heap
// meanwhile, and judges whether the process grows.
#include <stickymalloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <barrier>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <span>
#include <string>
#include <thread>

#include "activities.h"

namespace soak {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr size_t kSamples = 120;
constexpr unsigned kGraceSeconds = 120;
// Caches take about this many steps on the shared objects to fill.
constexpr size_t kStepsToJudge = 1000;
constexpr double kAllowedGrowth = 1.1;

struct Activity {
  const char* name;
  void (*step)(World&, Random&);
  std::chrono::milliseconds pause;
  size_t threads = 1;
  std::atomic<size_t> steps = 0;
};

double proc_mebibytes(const char* path, std::string_view field) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(field)) return std::stod(line.substr(field.size())) / 1024;
  }
  require(false, "/proc shows the memory in use");
  return 0;
}

double memory() {
  return proc_mebibytes("/proc/self/smaps_rollup", "Pss:") +
         proc_mebibytes("/proc/self/status", "VmPTE:");
}

double address_space() { return proc_mebibytes("/proc/self/status", "VmSize:"); }

double mappings() {
  std::ifstream file("/proc/self/maps");
  return static_cast<double>(std::count(std::istreambuf_iterator<char>(file), {}, '\n'));
}

struct Gauge {
  const char* name;
  double (*read)();
  double slack;
  std::vector<double> samples;

  // The first third is the warm-up. A leak lifts the whole of the last third over the second.
  [[nodiscard]] bool report_is_steady() const {
    const size_t third = samples.size() / 3;
    const auto median = [&](size_t start) {
      std::vector<double> part(&samples[start], &samples[start] + third);
      std::ranges::sort(part);
      return part[third / 2];
    };
    const double before = median(third);
    const double after = median(samples.size() - third);
    std::printf("  %s: %.0f, then %.0f\n", name, before, after);
    return after <= (before * kAllowedGrowth) + slack;
  }
};

double cpu_seconds() {
  double total = 0;
  for (const auto who : {RUSAGE_SELF, RUSAGE_CHILDREN}) {
    rusage usage = {};
    getrusage(who, &usage);
    for (const timeval time : {usage.ru_utime, usage.ru_stime}) {
      total += static_cast<double>(time.tv_sec) + (static_cast<double>(time.tv_usec) / 1e6);
    }
  }
  return total;
}

struct Pace {
  Clock::time_point start = Clock::now();
  double cpu_share = 1;
  std::atomic<bool> over = false;

  // All threads rest together and wake on the same tick, so that they still meet in the heap.
  void rest() const {
    constexpr auto kTick = 200ms;
    while (!over && cpu_seconds() > cpu_share * ((Clock::now() - start) / 1.0s)) {
      std::this_thread::sleep_for(kTick - ((Clock::now() - start) % kTick));
    }
  }
};

void repeat(Activity& activity, World& world, const Pace& pace, uint64_t seed) {
  Random random(seed);
  do {
    activity.step(world, random);
    ++activity.steps;
    std::this_thread::sleep_for(activity.pause);
    pace.rest();
  } while (!pace.over);
}

void watch(World& world, const Pace& pace, Clock::duration length, std::span<Gauge> gauges) {
  constexpr size_t kFewestSamples = 3;
  for (size_t taken = 0; taken < kFewestSamples || Clock::now() < pace.start + length; ++taken) {
    std::this_thread::sleep_for(std::max<Clock::duration>(length / kSamples, 100ms));
    require_valid_heap();
    const std::scoped_lock lock(world.no_child);
    for (Gauge& gauge : gauges) gauge.samples.push_back(gauge.read());
  }
}

void run(const char* module_path, unsigned seconds, size_t workers, Pace& pace, uint64_t seed) {
  alarm(seconds + kGraceSeconds);  // a deadlock must not hang the caller
  install_signal_handlers();
  std::array<Activity, 7> activities = {{
      {"steps on shared objects", use_shared_objects, 0ms, workers},
      {"peaks", build_and_drop_a_peak, 50ms},
      {"rounds of large buffers", reuse_large_buffers, 50ms},
      {"rounds of short threads", run_short_threads, 2ms},
      {"forks", fork_a_child, 100ms},
      {"dlopens", load_and_unload, 2ms},
      {"rounds of signals", send_signals, 1ms},
  }};
  std::array<Gauge, 3> gauges = {{
      {"Pss and page tables, MiB", memory, 8, {}},
      {"address space, MiB", address_space, 64, {}},
      {"mappings", mappings, 100, {}},
  }};
  World world;
  world.module_path = module_path;
  std::barrier together(static_cast<std::ptrdiff_t>(activities.size() + workers));
  std::vector<std::jthread> threads;
  for (Activity& activity : activities) {
    for (size_t i = 0; i < activity.threads; ++i) {
      threads.emplace_back([&, own_seed = seed + threads.size()] {
        together.arrive_and_wait();
        repeat(activity, world, pace, own_seed);
        together.arrive_and_wait();
      });
      world.threads.push_back(threads.back().native_handle());
    }
  }
  together.arrive_and_wait();
  watch(world, pace, std::chrono::seconds(seconds), gauges);
  pace.over = true;
  together.arrive_and_wait();
  threads.clear();
  world.shared.clear();
  require_valid_heap();

  std::printf("mode=%s\n", sticky_mode());
  for (const Activity& each : activities) std::printf("  %s: %zu\n", each.name, each.steps.load());
  bool steady = true;
  for (const Gauge& gauge : gauges) steady &= gauge.report_is_steady();
  const bool judged = activities[0].steps >= kStepsToJudge;
  (void)std::fflush(stdout);
  require(steady || !judged, "the process does not grow");
  std::puts(judged ? "  no error, no growth" : "  no error; too short to judge growth");
}

}  // namespace
}  // namespace soak

int main(int argc, char** argv) {
  soak::require(argc == 6, "usage: soak MODULE SECONDS THREADS CPU_PERCENT SEED");
  soak::Pace pace;
  pace.cpu_share = std::stod(argv[4]) / 100;
  soak::run(argv[1], std::stoul(argv[2]), std::stoul(argv[3]), pace, std::stoull(argv[5]));
}

#include "activities.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stickymalloc.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <string_view>
#include <thread>

#include "../faults/hardships.h"
#include "heap/heap.h"

namespace soak {
namespace {

constexpr std::string_view kNote = "read by signal handlers";
constexpr unsigned kChildSeconds = 120;

const char* heap_note = nullptr;
void* forbidden_page = nullptr;
sigjmp_buf after_fault;

// Interrupts malloc and free with the calls that are to be async-signal-safe.
void on_user_signal(int /*number*/) {
  std::array<char, kNote.size()> copy{};
  std::memcpy(copy.data(), heap_note, copy.size());
  require(std::string_view(copy.data(), copy.size()) == kNote, "a handler can read the heap");
  require(sticky_remaining(heap_note) >= kNote.size(), "a handler can look objects up");
}

void on_fault(int /*number*/, siginfo_t* info, void* /*context*/) {
  require(info->si_addr == forbidden_page, "the only fault is the deliberate one");
  siglongjmp(after_fault, 1);
}

bool has_own_heap() {
  const std::string_view mode = sticky_mode();
  return mode != "off" && mode != "targeted";
}

// A third of the children get refusals from the kernel, and a third a limit on addresses.
void draw_a_hardship(Random& random) {
  const uint64_t draw = has_own_heap() ? random() % 3 : 0;
  if (draw == 1) may_be_refused = hardships::refuse_calls_at_random(random());
  if (draw == 2) may_be_refused = hardships::limit_addresses(random() % (8 << 20));
}

[[noreturn]] void live_as_child(World& world, Pool& inherited, Random& random) {
  alarm(kChildSeconds);
  draw_a_hardship(random);
  inherited.churn(random, 300);
  inherited.clear();
  // In alias, the copy is no snapshot of what other threads write meanwhile.
  if (std::string_view(sticky_mode()) != "alias") world.shared.churn(random, 300);
  require_valid_heap();
  _exit(0);
}

}  // namespace

void install_signal_handlers() {
  heap_note = strndup(kNote.data(), kNote.size());
  forbidden_page = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  struct sigaction action = {};
  action.sa_flags = SA_RESTART;
  action.sa_handler = on_user_signal;
  require(sigaction(SIGUSR1, &action, nullptr) == 0, "sigaction succeeds");
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = on_fault;
  require(sigaction(SIGSEGV, &action, nullptr) == 0, "sigaction succeeds");
}

void require_valid_heap() {
  const char* broken_rule = sticky::heap::validate();
  require(broken_rule == nullptr, broken_rule);
}

void use_shared_objects(World& world, Random& random) { world.shared.churn(random, 1000); }

// Empties whole slabs, so that they change class and go back to the system.
void build_and_drop_a_peak(World& /*world*/, Random& random) {
  Pool(10000).churn(random, 10000);
  if (random() % 16 == 0) malloc_trim(0);
}

// Fast enough for the size to become busy. Other allocators may pass altered pages on.
void reuse_large_buffers(World& /*world*/, Random& random) {
  const size_t size = (256 << 10) + (random() % (256 << 10));
  for (int round = 0; round < 16; ++round) {
    auto* const buffer = static_cast<char*>(std::calloc(size, 1));
    require(buffer != nullptr && buffer[0] == 0 && std::equal(buffer + 1, buffer + size, buffer),
            "a large buffer starts as zeroes");
    std::memset(buffer, 1, size);
    if (has_own_heap() && random() % 8 == 0) hardships::Alteration(buffer, size, random()).apply();
    std::free(buffer);
  }
}

void run_short_threads(World& world, Random& random) {
  Pool orphans(200);  // outlive the threads that made them
  std::array<std::jthread, 4> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([&world, &orphans, seed = random()] {
      Random own(seed);
      thread_local Pool freed_at_exit(50);
      for (Pool* pool : {&freed_at_exit, &orphans, &world.shared}) pool->churn(own, 100);
    });
    pthread_kill(thread.native_handle(), SIGUSR1);
  }
}

void fork_a_child(World& world, Random& random) {
  Pool inherited(300);
  inherited.churn(random, 300);
  const std::scoped_lock lock(world.no_child);
  // A child under a limit may warn of it, so what it says is shown only if it fails.
  std::array<int, 2> said{};
  require(pipe(said.data()) == 0, "pipe succeeds");
  const pid_t child = fork();
  require(child >= 0, "fork succeeds");
  if (child == 0) {
    dup2(said[1], STDERR_FILENO);
    live_as_child(world, inherited, random);
  }
  close(said[1]);
  random.discard(1);  // so that parent and child write different things
  inherited.churn(random, 300);
  int status = 0;
  require(waitpid(child, &status, 0) == child, "waitpid succeeds");
  std::array<char, 4096> text{};
  if (status != 0 && read(said[0], text.data(), text.size() - 1) > 0)
    (void)std::fputs(text.data(), stderr);
  close(said[0]);
  require(status == 0, "a child ends well");
}

void load_and_unload(World& world, Random& /*random*/) {
  void* module = dlopen(world.module_path, RTLD_NOW);
  require(module != nullptr, "dlopen succeeds");
  char* greeting = reinterpret_cast<char* (*)()>(dlsym(module, "module_greeting"))();
  require(dlclose(module) == 0, "dlclose succeeds");
  require(std::string_view(greeting) == "from the module", "an object outlives its module");
  std::free(greeting);
}

void send_signals(World& world, Random& /*random*/) {
  for (const pthread_t thread : world.threads) pthread_kill(thread, SIGUSR1);
  if (sigsetjmp(after_fault, 1) != 0) return;
  *static_cast<volatile char*>(forbidden_page) = 1;
  require(false, "the program's own handler gets its fault");
}

}  // namespace soak

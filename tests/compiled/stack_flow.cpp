// Correct programs that leave and enter functions in unusual ways. Usage: stack_flow CASE

#include <alloca.h>
#include <pthread.h>
#include <stickymalloc.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <set>
#include <string_view>

#define NOINLINE __attribute__((noinline))
#define EXEMPT __attribute__((disable_sanitizer_instrumentation))
#define EXPECT(condition) \
  ((condition) ? (void)0 : (std::printf("line %d\n", __LINE__), std::exit(1)))

namespace {

// An object that has certainly been relocated, and that notices if another shares its memory.
template <size_t Size>
struct Marked {
  char bytes[Size];

  NOINLINE void set(int value) {
    EXPECT(sticky_remaining(bytes) == Size);
    std::memset(bytes, value, Size);
  }
  NOINLINE void expect(int value) const {
    EXPECT(bytes[0] == static_cast<char>(value) && bytes[Size - 1] == static_cast<char>(value));
  }
};

// Resting slots go out in turn, so more addresses are seen, though still few.
#ifdef RESTING
constexpr size_t kResting = 1500;
#else
constexpr size_t kResting = 0;
#endif

std::set<const void*> seen;
volatile size_t forty = 40;
jmp_buf landing;

NOINLINE void leave(int depth, bool by_throw) {
  Marked<100> fixed;
  auto* dynamic = static_cast<Marked<40>*>(alloca(forty));
  fixed.set(depth);
  dynamic->set(depth);
  seen.insert({&fixed, dynamic});
  if (depth == 0 && by_throw) throw 1;
  if (depth == 0) std::longjmp(landing, 1);
  leave(depth - 1, by_throw);
  fixed.expect(depth);
}

EXEMPT void catch_one(int depth, bool by_throw) {
  try {
    if (setjmp(landing) == 0) leave(depth, by_throw);
  } catch (int) {
    return;
  }
}

// The catcher knows nothing of slots, and yet they come back.
void unwind_often(bool by_throw) {
  Marked<100> outer;
  outer.set(77);
  for (int round = 0; round < 1000; ++round) catch_one(round % 5, by_throw);
  outer.expect(77);
  EXPECT(seen.size() < 400 + kResting);
}

NOINLINE void recurse(int depth) {
  Marked<24> local;
  local.set(depth);
  if (depth > 0) recurse(depth - 1);
  local.expect(depth);
}

NOINLINE void recurse_widely(int depth) {
  Marked<4096> local;
  local.set(depth);
  if (depth > 0) recurse_widely(depth - 1);
  local.expect(depth);
}

void run_in_thread(void* (*body)(void*), size_t stack_size) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_size);
  EXPECT(pthread_create(&thread, &attributes, body, nullptr) == 0);
  pthread_join(thread, nullptr);
}

void deep() {
  recurse(30000);
  run_in_thread([](void*) -> void* { return recurse_widely(8000), nullptr; }, size_t{48} << 20);
}

volatile sig_atomic_t ticks;

void signals() {
  static char alternate[1 << 17];
  const stack_t stack{.ss_sp = alternate, .ss_flags = 0, .ss_size = sizeof(alternate)};
  struct sigaction action{};
  action.sa_handler = [](int) {
    recurse(3);
    ticks = ticks + 1;
  };
  action.sa_flags = SA_ONSTACK;
  const itimerval often{{0, 200}, {0, 200}};
  EXPECT(sigaltstack(&stack, nullptr) == 0 && sigaction(SIGALRM, &action, nullptr) == 0);
  setitimer(ITIMER_REAL, &often, nullptr);
  while (ticks < 500) recurse(ticks);
}

pthread_key_t key;

void threads() {
  pthread_key_create(&key, [](void*) { recurse(3); });
  for (int round = 0; round < 100; ++round) {
    run_in_thread(
        [](void*) -> void* {
          Marked<300> local;
          local.set(1);
          seen.insert(&local);
          pthread_setspecific(key, &key);
          if (seen.size() % 2 == 0) pthread_exit(nullptr);
          return nullptr;
        },
        size_t{256} << 10);
  }
  EXPECT(seen.size() < 30 + kResting);
}

ucontext_t scheduler;
ucontext_t coroutines[200];

NOINLINE void yield_holding(int id, int value) {
  Marked<24> local;
  local.set(value);
  swapcontext(&coroutines[id], &scheduler);
  local.expect(value);
}

void coroutine(int id) {
  Marked<24> local;
  local.set(id);
  for (int round = 0;; ++round) {
    yield_holding(id, id + round);
    local.expect(id);
  }
}

void resume_all() {
  for (ucontext_t& each : coroutines) {
    swapcontext(&scheduler, &each);
    recurse(5);
  }
}

void contexts() {
  constexpr size_t kSize = 32 << 10;
  for (int id = 0; ucontext_t & each : coroutines) {
    getcontext(&each);
    each.uc_stack = {.ss_sp = std::malloc(kSize), .ss_flags = 0, .ss_size = kSize};
    makecontext(&each, reinterpret_cast<void (*)()>(coroutine), 1, id++);
  }
  resume_all();
  resume_all();
  run_in_thread([](void*) -> void* { return resume_all(), nullptr; }, size_t{256} << 10);
  resume_all();
  for (ucontext_t& each : coroutines) std::free(each.uc_stack.ss_sp);
  recurse(2000);
}

NOINLINE int jump_on(int count) {
  Marked<8> local;
  local.set(count);
  if (count == 0) return 0;
  [[clang::musttail]] return jump_on(count - 1);
}

NOINLINE void by_value(Marked<50> copy) {
  copy.expect(5);
  copy.set(6);
}

NOINLINE int add_up(int count, ...) {
  va_list list;
  va_start(list, count);
  int sum = 0;
  while (count-- > 0) sum += va_arg(list, int);
  va_end(list);
  return sum;
}

void shapes() {
  alignas(4096) Marked<10> aligned;
  aligned.set(1);
  EXPECT(reinterpret_cast<uintptr_t>(*seen.insert(&aligned).first) % 4096 == 0);
  EXPECT(jump_on(300000) == 0 && add_up(3, 1, 2, 3) == 6);
  Marked<50> original;
  original.set(5);
  by_value(original);
  original.expect(5);
  for (size_t size = 1; size < 3000; ++size) {
    char array[size];
    EXPECT(sticky_remaining(array) == size);
    seen.insert(array);
  }
  EXPECT(seen.size() < 20 + kResting);
  if (fork() == 0) {
    recurse(1000);
    original.expect(5);
    _exit(0);
  }
  int status = -1;
  EXPECT(wait(&status) > 0 && status == 0);
}

}  // namespace

int main(int /*count*/, char** arguments) {
  const std::string_view name = arguments[1];
  if (name == "throw" || name == "longjmp") {
    unwind_often(name == "throw");
  } else if (name == "deep") {
    deep();
  } else if (name == "signals") {
    signals();
  } else if (name == "threads") {
    threads();
  } else if (name == "contexts") {
    contexts();
  } else if (name == "shapes") {
    shapes();
  } else {
    EXPECT(name == "endless");
    recurse_widely(1 << 30);
  }
}

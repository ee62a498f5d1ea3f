// wiped CASE: follows a pointer that it has read from a freed object, or one that is merely bad.
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include <unistd.h>

#define NOINLINE __attribute__((noinline))

// Outside the unnamed namespace, or the compiler would know which function is called.
struct Shape {
  virtual ~Shape() = default;
  virtual int corners() { return 0; }
};

namespace {

struct Session {
  long id;
  long* counter;
  void (*on_close)();
  const char* name;
  size_t index;
};

struct __attribute__((packed)) Packet {
  char kind[3];
  long* counter;
};

constexpr uintptr_t kWild = 0xa5a5a5a5a5a5a5a0;
long counter;
long table[4];
volatile long sink;

// Another object is freed last, so that a report which merely guesses names the wrong one.
template <typename T>
NOINLINE T* freed(T* object) {
  void* volatile other = malloc(200);
  T* volatile kept = object;
  free(object);
  free(other);
  return kept;
}

NOINLINE Session* closed_session() {
  auto* const session = static_cast<Session*>(malloc(sizeof(Session)));
  *session = {1, &counter, [] {}, "name", 0};
  return freed(session);
}

// Reads through `address` while a register that has no part in that holds a wiped pointer.
NOINLINE void read_beside_wipe(uintptr_t address) {
  const long* const wiped = closed_session()->counter;
#if defined(__x86_64__)
  asm volatile("mov (%0), %0" : "+r"(address) : "r"(wiped));
#else
  asm volatile("ldr %0, [%0]" : "+r"(address) : "r"(wiped));
#endif
}

// On x86-64 a bad address in rbp raises SIGBUS. On arm64 a misaligned exclusive load does.
NOINLINE void read_for_bus_error(uintptr_t address) {
#if defined(__x86_64__)
  asm volatile("xchg %0, %%rbp; mov (%%rbp), %%eax; xchg %0, %%rbp" : "+c"(address) : : "rax");
#else
  asm volatile("ldxr x9, [%0]" : : "r"(address | 1) : "x9");
#endif
}

NOINLINE void misuse(std::string_view how) {
  Shape* volatile shape = freed(new Shape);
  Packet* volatile packet = freed(static_cast<Packet*>(malloc(100)));
  Session* volatile session = closed_session();
  if (how == "returned") sink = *freed(static_cast<Session*>(malloc(60)))->counter;
  if (how == "load") sink = *session->counter;
  if (how == "store") *session->counter = 1;
  if (how == "offset") sink = session->counter[100000];
  if (how == "atomic") __atomic_add_fetch(session->counter, 1, __ATOMIC_SEQ_CST);
  if (how == "index") sink = reinterpret_cast<volatile uint8_t*>(table)[session->index];
  if (how == "call") session->on_close();
  if (how == "virtual") sink = shape->corners();
  if (how == "packed") sink = *packet->counter;
  if (how == "strlen") sink = static_cast<long>(strlen(session->name));
  if (how == "memset") memset(session->counter, 0, 100000 + sink);
  if (how == "bus") read_for_bus_error(reinterpret_cast<uintptr_t>(session->counter));
  if (how == "free") free(session->counter);
  if (how == "null") read_beside_wipe(0);
  if (how == "wild") read_beside_wipe(kWild);
  if (how == "wild-bus") read_for_bus_error(kWild);
  if (how == "wild-call") reinterpret_cast<void (*)()>(kWild + sink)();
  sink = 0;
}

}  // namespace

int main(int argc, char** argv) {
  for (const int number : {SIGSEGV, SIGBUS}) {
    if (argc == 3) signal(number, [](int caught) { _exit(caught); });
  }
  misuse(argv[1]);
}

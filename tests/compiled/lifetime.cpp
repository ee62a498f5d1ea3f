// Touches a stack object in time or too late. Usage: lifetime CASE early|late

#include <alloca.h>
#include <pthread.h>

#include <cstdio>
#include <cstring>
#include <functional>
#include <string>
#include <string_view>

#define NOINLINE __attribute__((noinline))

namespace {

bool late;
char* volatile kept;
volatile size_t forty = 40;
volatile char sink;

NOINLINE void keep(char* object, size_t size) {
  std::memset(object, 'a', size - 1);
  object[size - 1] = 0;
  kept = object;
}

NOINLINE void use() { sink = kept[3]; }

template <size_t Size>
NOINLINE void hold() {
  char held[Size];
  keep(held, Size);
  if (!late) use();
}

NOINLINE void bystander() {
  char other[40];
  sink = std::snprintf(other, sizeof(other), "%d", sink);
}

NOINLINE void block() {
  {
    char inner[40];
    keep(inner, sizeof(inner));
    use();
  }
  if (late) use();
}

// The optimiser sees that the pointer is the object's address.
NOINLINE void direct() {
  char* pointer = nullptr;
  {
    char inner[40];
    keep(inner, sizeof(inner));
    pointer = inner;
    sink = pointer[3];
  }
  if (late) sink = pointer[3];
}

NOINLINE void sibling() {
  {
    char inner[2000];
    keep(inner, sizeof(inner));
  }
  char second[2000];
  sink = std::snprintf(second, sizeof(second), "%d", sink);
  if (late) use();
}

NOINLINE void rounds() {
  for (size_t round = 0; round < forty; ++round) {
    if (late && round == 20) use();
    char inner[40];
    keep(inner, sizeof(inner));
    use();
  }
}

NOINLINE void temporary() {
  const std::string named = "short";
  const std::string_view view = late ? std::string_view(named + "er") : named;
  kept = const_cast<char*>(view.data());
  use();
}

NOINLINE void dynamic() {
  keep(static_cast<char*>(alloca(forty)), forty);
  if (!late) use();
}

NOINLINE std::function<int()> capture(int& outer) {
  int held = outer;
  int& chosen = late ? held : outer;
  return [&chosen] { return chosen; };
}

// The optimiser finds that nothing reads these scalars in time, and leaves only their addresses.
NOINLINE std::function<int()> counter() {
  int count = 0;
  return [&count] { return ++count; };
}

NOINLINE void publish(long value) { kept = reinterpret_cast<char*>(&value); }

NOINLINE void inner_scalar() {
  {
    int number = 5;
    kept = reinterpret_cast<char*>(&number);
  }
  if (late) use();
}

// These are there for their addresses, and stay on the stack.
NOINLINE uintptr_t depth() {
  char here = 0;
  return reinterpret_cast<uintptr_t>(kept) - reinterpret_cast<uintptr_t>(&here);
}

NOINLINE bool measures_its_stack() {
  char base;
  kept = &base;
  return depth() < 4096;
}

}  // namespace

int main(int /*count*/, char** arguments) {
  const std::string_view name = arguments[1];
  late = arguments[2][0] == 'l';
  if (name == "block") block();
  if (name == "direct") direct();
  if (name == "sibling") sibling();
  if (name == "rounds") rounds();
  if (name == "temporary") temporary();
  if (name == "capture") {
    int outer = 1;
    sink = capture(outer)();
  }
  if (name == "counter" && late) sink = counter()();
  if (name == "inner_scalar") inner_scalar();
  if (name == "depth") return measures_its_stack() ? 0 : 1;
  kept = nullptr;
  if (name == "parameter") publish(1);
  if (name == "plain" || name == "other_calls" || name == "libc") hold<40>();
  if (name == "large") hold<300000>();
  if (name == "alloca") dynamic();
  if (name == "thread") {
    pthread_t thread;
    pthread_create(&thread, nullptr, [](void*) -> void* { return hold<40>(), nullptr; }, nullptr);
    pthread_join(thread, nullptr);
  }
  for (int i = 0; name == "other_calls" && i < 50; ++i) bystander();
  char copy[40];
  if (late && name == "libc") sink = *static_cast<volatile char*>(std::memcpy(copy, kept, forty));
  if (late && kept != nullptr) use();
}

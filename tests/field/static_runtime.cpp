// A plugin that carries its own C++ runtime, and runs out of memory.
#include <new>

namespace {

char* volatile kept;
volatile std::size_t too_much = std::size_t{1} << 60;
int handler_calls;

void give_up_on_third_call() {
  if (++handler_calls == 3) std::set_new_handler(nullptr);
}

}  // namespace

extern "C" bool attempt() {
  std::set_new_handler([] { throw std::bad_alloc(); });
  if ((kept = new (std::nothrow) char[too_much]) != nullptr) return false;
  std::set_new_handler(give_up_on_third_call);
  try {
    kept = new char[too_much];
  } catch (const std::bad_alloc& error) {
    return handler_calls == 3 && error.what()[0] == 's';
  }
  return false;
}

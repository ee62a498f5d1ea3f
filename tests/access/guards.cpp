// The scope guards of stickymalloc.hpp.
#include <stickymalloc.hpp>

#include "cases.h"

namespace {

struct Message {
  int id;
  volatile char flag;
};

template <typename Body>
int error_of(Body body) {
  try {
    body();
  } catch (const std::system_error& error) {
    return error.code().value();
  }
  return 0;
}

void count(const void* /*address*/, const void* /*pc*/, int /*is_write*/, void* context) {
  ++*static_cast<volatile int*>(context);
}

}  // namespace

int main() {
  auto* message = static_cast<Message*>(opaque(new Message{}));
  {
    stickymalloc::shared_range shared(message, sizeof(*message));
    shared.grant(1, message->flag, STICKY_ACCESS_READ);
    const stickymalloc::compartment inside(1);
    CHECK(error_of([] { const stickymalloc::compartment nested(2); }) == EINVAL);
    CHECK(error_of([] { const stickymalloc::nested_compartment nested(2); }) == 0);
    char copy = 1;
    memcpy(&copy, const_cast<char*>(&message->flag), 1);
    puts("access-denied.*permission none at offset 3");
    DIES(memcpy(&copy, reinterpret_cast<char*>(message) + 3, 1));
  }
  FAILS(sticky_compartment_leave(), EINVAL);
  FAILS(sticky_unshare(message, sizeof(*message)), EINVAL);
  {
    const stickymalloc::buffer_lock<Message> locked(message);
    locked->id = 7;
    CHECK(locked.get() != message);
    CHECK(error_of([&] { const stickymalloc::buffer_lock<Message> again(message); }) == EINVAL);
  }
  static int hits = 0;
  {
    const stickymalloc::watch watch(message, sizeof(*message), count, &hits);
    message->flag = 1;
  }
  CHECK(message->id == 7 && hits == 1);
  delete message;
}

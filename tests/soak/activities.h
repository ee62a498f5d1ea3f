// The things that the soak does at once. Each is one short step, which a thread repeats.
#pragma once

#include <pthread.h>

#include <mutex>

#include "pool.h"

namespace soak {

struct World {
  Pool shared{20000};
  const char* module_path = nullptr;
  std::vector<pthread_t> threads;  // that live as long as the activities run
  std::mutex no_child;             // a child shares our pages, which falsifies Pss
};

void install_signal_handlers();
void require_valid_heap();

void use_shared_objects(World& world, Random& random);
void build_and_drop_a_peak(World& world, Random& random);
void reuse_large_buffers(World& world, Random& random);
void run_short_threads(World& world, Random& random);
void fork_a_child(World& world, Random& random);
void load_and_unload(World& world, Random& random);
void send_signals(World& world, Random& random);

}  // namespace soak

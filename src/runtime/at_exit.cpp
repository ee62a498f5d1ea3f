#include "runtime/at_exit.h"

#include "config/options.h"
#include "runtime/base_heap.h"
#include "runtime/leaks.h"
#include "runtime/profile.h"
#include "tag/mte.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier): atexit itself is not in every shared libc
extern "C" int __cxa_atexit(void (*function)(void*), void* argument, void* module);

namespace sticky::runtime {
namespace {

void print_statistics(void* /*unused*/) {
  const heap::Statistics total = statistics_of_all_heaps();
  os::Text<> line;
  line << "stats: mode=" << config::name_of(config::options.mode)
       << " live_objects=" << total.objects << " live_bytes=" << total.allocated_bytes
       << " large_objects=" << total.large_objects << " active_bytes=" << total.active_bytes
       << " spare_bytes=" << total.spare_bytes << " purged_bytes=" << total.purged_bytes
       << " mapped_bytes=" << total.mapped_bytes << " metadata_bytes=" << total.metadata_bytes
       << " tag_stores=" << tag::mte::granules_tagged();
  if (config::options.sweep) {
    line << " sweeps=" << total.sweeps << " sweep_ms=" << total.sweep_ms
         << " waiting_bytes=" << total.waiting_bytes << " retained_bytes=" << total.retained_bytes;
  }
  os::say(line.view());
}

}  // namespace

void register_exit_work() {
  if (profile::is_on()) __cxa_atexit([](void*) { profile::write("exit"); }, nullptr, nullptr);
  if (config::options.stats) __cxa_atexit(print_statistics, nullptr, nullptr);
  if (config::options.leaks && !leaves_heap())
    __cxa_atexit([](void*) { report_leaks(); }, nullptr, nullptr);
  if (config::options.exit_check)
    __cxa_atexit([](void*) { heap::check_everything(); }, nullptr, nullptr);
}

}  // namespace sticky::runtime

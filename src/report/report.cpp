#include "report/report.h"

#include <csignal>
#include <ctime>

#include "config/options.h"
#include "os/libc.h"
#include "os/process.h"
#include "report/attempt.h"
#include "report/census.h"
#include "report/ending.h"
#include "report/hash.h"
#include "report/kernel_action.h"
#include "report/lazy_table.h"
#include "report/own_stack.h"
#include "report/report_dir.h"
#include "report/stack_reader.h"
#include "report/summary.h"
#include "report/text_form.h"

namespace sticky::report {
namespace {

constexpr int kGoesOn = 0;

struct Job {
  const Fault& fault;
  Registers start;
  int last_signal;  // or kGoesOn
};

// The process and thread that is writing a report, or 0. A fatal report never gives it back, so
// when two threads fault at once there is one whole report.
constinit uint64_t writer = 0;

// False if this thread is in a report already.
bool become_writer() {
  const auto process = static_cast<uint64_t>(os::process_id());
  const uint64_t self = (process << 32) | static_cast<uint32_t>(os::thread_id());
  for (;;) {
    uint64_t present = load_relaxed(writer);
    if (present == self) return false;
    // A writer in another process is one that fork or vfork has left behind.
    if (present >> 32 != process &&
        __atomic_compare_exchange_n(&writer, &present, self, false, __ATOMIC_ACQUIRE,
                                    __ATOMIC_RELAXED)) {
      return true;
    }
    const timespec pause{.tv_sec = 0, .tv_nsec = 1000000};
    const int never = 0;
    os::sys(SYS_futex, &never, 0, 0, &pause);
  }
}

// No handler of the program's may run on our stack, or jump out of a report.
uint64_t block_signals() {
  uint64_t mask = ~signal_bit(SIGTRAP);
  for (const int signal : kCrashSignals) mask &= ~signal_bit(signal);
  return os::set_signal_mask(mask);
}

// A program must not die because its stderr could not take our report.
void drop_write_signals(uint64_t blocked_by_program) {
  const uint64_t signals = (signal_bit(SIGPIPE) | signal_bit(SIGXFSZ)) & ~blocked_by_program;
  const timespec no_wait{};
  while (os::sys(SYS_rt_sigtimedwait, &signals, 0, &no_wait, sizeof signals) > 0) continue;
}

// The first line is out before anything is tried that could fail. With report_to=dir, nothing is
// printed unless the file cannot be written.
void write_report(void* context) {
  const Job& job = *static_cast<Job*>(context);
  const bool is_fatal = job.last_signal != kGoesOn;
  const bool saves = config::options.report_dir[0] != '\0';
  const bool saves_first = saves && (config::options.report_to & config::kToDir) != 0;
  count(Tally::reports);
  SummaryText line;
  write_summary(line, job.fault);
  if (is_fatal) os::set_abort_message(line.c_str());
  if (!saves_first) print_line(line);

  if (is_fatal) begin_attempts(job.last_signal);
  const Details details(job.fault, job.start, is_fatal);
  os::Text<5 * kKiB> outcome;
  if (saves_first) {
    if (save_report(job.fault, details, outcome)) return;
    print_line(line);
  }
  print_details(job.fault, details);
  if (saves && !saves_first) save_report(job.fault, details, outcome);
  if (saves) print_line(outcome);
}

// Not inlined, and its job is in its frame, so that the registers stay good.
STICKY_NOINLINE void report(const Fault& fault, int last_signal) {
  abandon_attempt();
  const uint64_t mask = block_signals();
  if (become_writer()) {
    Job job{fault, fault.context != nullptr ? Registers::of(fault.context) : Registers::here(),
            last_signal};
    call_on_own_stack(write_report, &job);
    if (last_signal != kGoesOn) return;
    if (take_print_failure() || config::options.report_dir[0] != '\0') drop_write_signals(mask);
    store_release(writer, 0);
  }
  os::set_signal_mask(mask);
}

// A place is a kind of fault at one address in the program. Once the table is full, every fault
// from a further place is reported.
bool is_new_place(const Fault& fault) {
  constexpr size_t kPlaces = 8192;
  constexpr size_t kProbes = 64;
  static constinit uint64_t* places = nullptr;
  uint64_t* const table = map_once(places, kPlaces);
  if (table == nullptr) return true;

  uintptr_t address[1] = {};
  unwind_from(fault.context != nullptr ? Registers::of(fault.context) : Registers::here(), address);
  const uint64_t place =
      (address[0] << 8) | (fault.harmless ? 0x80 : 0) | (static_cast<uint64_t>(fault.kind) + 1);
  const size_t first = mix(0, place) >> 32;
  for (size_t i = 0; i < kProbes; i++) {
    uint64_t present = 0;
    if (__atomic_compare_exchange_n(&table[(first + i) % kPlaces], &present, place, false,
                                    __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
      return true;
    }
    if (present == place) return false;
  }
  return true;
}

}  // namespace

void start() {
  StackReader::find_first_stack();
  find_system_crash_handlers();
  start_census();
}

void raise(const Fault& fault) {
  const bool goes_on = fault.harmless || fault.kind == Kind::memory_leak ||
                       config::options.on_error == config::OnError::log;
  if (!goes_on) fatal(fault);
  log(fault);
}

void log(const Fault& fault) {
  if (!fault.harmless) note_logged_report();
  if (fault.kind == Kind::memory_leak || is_new_place(fault)) report(fault, kGoesOn);
}

void fatal(const Fault& fault) {
  const int signal = fault.context != nullptr ? SIGSEGV : SIGABRT;
  report(fault, signal);
  end_process(fault, signal);
  os::die_by(signal);
}

void report_crash(const Fault& fault) {
  report(fault, SIGSEGV);
  end_process(fault, SIGSEGV);
}

}  // namespace sticky::report

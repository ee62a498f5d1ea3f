// The kernel lends the registers as perf events, to one thread and the threads that it goes on to
// start. A register traps writes, or all accesses, so each piece has one of either kind.
#include "access/debug_registers.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <bit>
#include <span>
#include <utility>

#include "access/table_lock.h"
#include "config/options.h"
#include "os/syscall.h"

namespace sticky::access::debug_registers {

constinit Piece pieces[kPieces] = {};

namespace {

constexpr int kPerfTrap = 6;                     // TRAP_PERF
constexpr uint64_t kOurs = 0x73'7469'636b'7900;  // in each signal, plus 1 for a write
constexpr size_t kMostThreads = 64;

uint64_t data_of(const siginfo_t& info) {
  return *pointer_to<uint64_t>(address_of(&info.si_addr) + sizeof(void*));
}

#if defined(__x86_64__) && !defined(STICKY_LIBC_BIONIC)  // an app that asks is killed

// The kernel's perf_event_attr, which the headers of musl and of older systems lack in this form.
struct EventAttributes {
  uint32_t type = 5;  // PERF_TYPE_BREAKPOINT
  uint32_t size = sizeof(EventAttributes);
  uint64_t config = 0;
  uint64_t sample_period = 1;
  uint64_t formats[2] = {};
  // inherit, exclude_kernel, exclude_hv; and inherit_thread, remove_on_exec, sigtrap
  uint64_t flags = 0b110'0010 | (uint64_t{0b111} << 35);
  uint32_t wakeup = 0;
  uint32_t accesses;  // 1 for reads, plus 2 for writes
  uint64_t address;
  uint64_t length;
  uint64_t unused[6] = {};
  uint64_t signal_data;
};
static_assert(sizeof(EventAttributes) == 128);

class Events {
 public:
  bool open(Range range, std::span<const int> threads, bool write_first) {
    constexpr int kCloseOnExec = 8;
    for (const int thread : threads) {
      for (const bool write : {write_first, !write_first}) {
        const EventAttributes attributes{.accesses = write ? 2U : 3U,
                                         .address = range.start,
                                         .length = range.size(),
                                         .signal_data = kOurs + (write ? 1 : 0)};
        const long file = os::sys(SYS_perf_event_open, &attributes, thread, -1, -1, kCloseOnExec);
        if (os::failed(file)) return false;
        events_[count_++] = {file, id_of(file)};
      }
    }
    return true;
  }

  // A forked child may hold them open, so they are switched off too.
  void close(bool switch_off) {
    constexpr long kDisable = 0x2401;
    for (const auto [file, id] : std::span(events_, count_)) {
      if (id_of(file) != id) continue;  // the program has closed it, and may have reused its number
      if (switch_off) os::sys(SYS_ioctl, file, kDisable, 0);
      os::sys(SYS_close, file);
    }
    count_ = 0;
  }

 private:
  static uint64_t id_of(long file) {
    constexpr long kGetId = 0x80082407;
    uint64_t id = 0;
    os::sys(SYS_ioctl, file, kGetId, &id);
    return id;
  }

  struct {
    long file;
    uint64_t id;
  } events_[2 * kMostThreads];
  size_t count_;
};
alignas(64) constinit Events events[kPieces] = {};

// Returns how many there are, or 0 if they are too many or cannot be listed.
size_t list_threads(int (&threads)[kMostThreads]) {
  struct Entry {
    uint64_t inode, offset;
    uint16_t size;
    uint8_t type;
    char name[5];
  };
  const long folder = os::sys(SYS_openat, AT_FDCWD, "/proc/self/task", O_DIRECTORY | O_CLOEXEC);
  if (os::failed(folder)) return 0;
  alignas(Entry) char listing[(kMostThreads + 3) * 32];
  const long size = os::sys(SYS_getdents64, folder, listing, sizeof listing);
  os::sys(SYS_close, folder);
  size_t count = 0;
  bool has_own = false;  // else the numbers are those of another namespace
  for (long at = 0; at < size; at += pointer_to<Entry>(address_of(listing + at))->size) {
    const char* digit = listing + at + offsetof(Entry, name);
    if (*digit == '.') continue;
    if (count == kMostThreads) return 0;
    for (threads[count] = 0; *digit != 0; digit++)
      threads[count] = (threads[count] * 10) + *digit - '0';
    has_own |= threads[count++] == os::sys(SYS_gettid);
  }
  return has_own ? count : 0;
}

// A write sets off both of a piece's registers, and the thread gets one signal. Whose it is depends
// on the kernel and on the order of opening, so that is tried out. The trial also shows whether the
// registers work at all, which they do not in every virtual machine.
std::optional<bool> find_order() {
  for (const bool order : {true, false}) {
    volatile uint64_t word = 0;
    const int self = 0;
    const uint64_t trap = report::signal_bit(SIGTRAP);
    const MaskedSignals blocked(~uint64_t{0});
    Events trial{};
    siginfo_t info{};
    if (trial.open({address_of(&word), address_of(&word + 1)}, {&self, 1}, order)) {
      word = 1;
      const timespec now{};
      os::sys(SYS_rt_sigtimedwait, &trap, &info, &now, sizeof trap);
    }
    trial.close(true);
    if (!is_hit(info)) break;
    if (is_write(info)) return order;
  }
  return std::nullopt;
}

// Before Linux 5.19, a hit ends the process if the thread has SIGTRAP blocked.
bool kernel_is_recent() {
  char names[6][65] = {};
  os::sys(SYS_uname, names);
  const char* const release = names[2];
  return release[0] >= '6' || release[1] != '.' || std::string_view(release, 4) == "5.19";
}

constinit std::optional<bool> write_first;

bool are_offered() {
  static constinit bool tried = false;
  if (!std::exchange(tried, true) && kernel_is_recent()) write_first = find_order();
  return write_first.has_value();
}

bool open(size_t index, Range range) {
  int threads[kMostThreads];
  int again[kMostThreads];
  const size_t count = list_threads(threads);
  // A thread that has begun meanwhile may have been missed.
  return count != 0 && events[index].open(range, {threads, count}, write_first == true) &&
         std::ranges::equal(std::span(threads, count), std::span(again, list_threads(again)));
}

void close(size_t index, bool switch_off) { events[index].close(switch_off); }

#else

bool are_offered() { return false; }
bool open(size_t /*index*/, Range /*range*/) { return false; }
void close(size_t /*index*/, bool /*switch_off*/) {}

#endif

Range first_piece(Range range) {
  const size_t size =
      std::min({range.start & -range.start, std::bit_floor(range.size()), size_t{8}});
  return {range.start, range.start + size};
}

}  // namespace

bool add(Range range, const Watch& watch) {
  Range rest = range;
  for (const Piece& piece : pieces) {
    if (piece.range.empty() && !rest.empty()) rest.start = first_piece(rest).end;
  }
  if (!rest.empty() || !config::options.watch_registers || !are_offered()) return false;
  rest = range;
  for (size_t i = 0; i < kPieces && !rest.empty(); i++) {
    if (!pieces[i].range.empty()) continue;
    pieces[i] = {first_piece(rest), range, watch};
    if (process_has_one_thread()) pieces[i].contents = load(pieces[i].range);
    rest.start = pieces[i].range.end;
    if (!open(i, pieces[i].range)) {
      remove(range);
      return false;
    }
  }
  return true;
}

void remove(Range whole) {
  for (size_t i = 0; i < kPieces; i++) {
    if (pieces[i].whole != whole) continue;
    close(i, true);
    pieces[i] = {};
  }
}

void forget_in_child() {
  for (size_t i = 0; i < kPieces; i++) {
    close(i, false);
    pieces[i] = {};
  }
}

Piece* first_in(Range range) {
  Piece* first = nullptr;
  for (Piece& piece : pieces) {
    if (piece.range.within(range).empty()) continue;
    if (first == nullptr || piece.range.start < first->range.start) first = &piece;
  }
  return first;
}

bool is_hit(const siginfo_t& info) {
  return info.si_signo == SIGTRAP && info.si_code == kPerfTrap && (data_of(info) & ~1UL) == kOurs;
}

bool is_write(const siginfo_t& info) { return data_of(info) != kOurs; }

uint64_t load(Range piece) {
  if (piece.size() == 1) return *pointer_to<volatile uint8_t>(piece.start);
  if (piece.size() == 2) return *pointer_to<volatile uint16_t>(piece.start);
  if (piece.size() == 4) return *pointer_to<volatile uint32_t>(piece.start);
  return *pointer_to<volatile uint64_t>(piece.start);
}

void store(Range piece, uint64_t value) {
  if (piece.size() == 1) *pointer_to<volatile uint8_t>(piece.start) = value;
  if (piece.size() == 2) *pointer_to<volatile uint16_t>(piece.start) = value;
  if (piece.size() == 4) *pointer_to<volatile uint32_t>(piece.start) = value;
  if (piece.size() == 8) *pointer_to<volatile uint64_t>(piece.start) = value;
}

// The folder has a link for each thread, and two of its own.
bool process_has_one_thread() {
  struct stat status{};
  os::sys(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &status, 0);
  return status.st_nlink == 3;
}

}  // namespace sticky::access::debug_registers

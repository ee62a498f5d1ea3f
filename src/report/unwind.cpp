#include "report/unwind.h"

#include <ucontext.h>

#include <algorithm>
#include <bit>
#include <csignal>

#include "report/frame_rule.h"
#include "report/hash.h"
#include "report/lazy_table.h"
#include "report/stack_reader.h"

// From the linker: the bounds of this library's code.
extern "C" STICKY_HIDDEN const char __ehdr_start[], _etext[];

namespace sticky::report {
namespace {

constexpr size_t kWord = sizeof(uintptr_t);

// Threads read and write the two words with no lock. The key is stored mixed with the rule, so that
// halves of different entries match no key.
struct CacheEntry {
  uint64_t check;
  uint64_t rule;
};
constexpr size_t kCacheSize = 4096;
constinit CacheEntry* cache = nullptr;

// Tells a module from any that dlopen may put in its place later. 0 if nothing does.
uint64_t fingerprint_of(const Module& module) {
  const std::span<const uint8_t> id = module.build_id();
  return id.empty() ? 0 : hash_of(id, module.base) | (uint64_t{1} << 63);
}

// The rules for one walk. In a module that stays loaded, a rule's key is its return address. In any
// other it is mixed with the module's fingerprint, which each walk takes anew.
class FrameRules {
 public:
  STICKY_INLINE FrameRule at(uintptr_t return_address) {
    if (STICKY_UNLIKELY(entries_ == nullptr)) {
      return enter_module(return_address - 1) ? find_frame_rule(module_, return_address - 1)
                                              : FrameRule{};
    }
    CacheEntry& entry = entries_[(return_address ^ (return_address >> 12)) % kCacheSize];
    const uint64_t rule = load_relaxed(entry.rule);
    const uint64_t key = load_relaxed(entry.check) ^ mix(0, rule);
    if (STICKY_LIKELY(key == return_address)) return std::bit_cast<FrameRule>(rule);
    if (!enter_module(return_address - 1)) return {};
    if (key == (return_address ^ fingerprint_)) return std::bit_cast<FrameRule>(rule);
    return learn(return_address, entry);
  }

 private:
  STICKY_NOINLINE bool enter_module(uintptr_t address) {
    if (module_.holds(address)) return true;
    if (!find_running_module(address, module_)) return false;
    fingerprint_ = fingerprint_of(module_);
    return true;
  }

  STICKY_NOINLINE FrameRule learn(uintptr_t return_address, CacheEntry& entry) const {
    const FrameRule rule = find_frame_rule(module_, return_address - 1);
    const bool permanent = is_permanent(return_address - 1);
    if (permanent || fingerprint_ != 0) {
      const auto bits = std::bit_cast<uint64_t>(rule);
      store_relaxed(entry.rule, bits);
      store_relaxed(entry.check, return_address ^ (permanent ? 0 : fingerprint_) ^ mix(0, bits));
    }
    return rule;
  }

  CacheEntry* const entries_ = map_once(cache, kCacheSize);
  Module module_;
  uint64_t fingerprint_ = 0;
};

bool is_own_code(uintptr_t address) {
  return address >= address_of(__ehdr_start) && address <= address_of(_etext);
}

// The code of rt_sigreturn, where its frame has the context, and the rule at a function's entry.
#if defined(__x86_64__)
constexpr uint8_t kSignalReturn[] = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};
constexpr size_t kContextOffset = 0;
constexpr FrameRule kJustCalled{.cfa = 1, .return_address = 1, .base = FrameRule::stack_pointer};
#else
constexpr uint8_t kSignalReturn[] = {0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4};
constexpr size_t kContextOffset = sizeof(siginfo_t);
constexpr FrameRule kJustCalled{.base = FrameRule::stack_pointer};
#endif
constexpr FrameRule kFrameRecord{
    .cfa = 2, .return_address = 1, .saved_frame = 2, .base = FrameRule::frame_pointer};

bool is_readable(uintptr_t start, size_t size) {
  return os::is_readable(start) && os::is_readable(start + size - 1);
}

// The context of the interrupted code, if `at` is where a signal handler returns to; else null.
const void* signal_context(const Registers& at) {
  constexpr size_t kUpToRegisters = 512;
  const uintptr_t context = at.sp + kContextOffset;
  const std::span code(pointer_to<const uint8_t>(at.pc), sizeof kSignalReturn);
  return is_readable(at.pc, code.size()) && std::ranges::equal(code, kSignalReturn) &&
                 is_readable(context, kUpToRegisters)
             ? pointer_to(context)
             : nullptr;
}

// For code without tables, such as a JIT's, and for a call that has led to no code at all.
FrameRule guess_rule(const Registers& at, bool is_innermost) {
  constexpr size_t kLargestFrame = 64 * kKiB;
  if (is_innermost && !os::is_readable(at.pc)) return kJustCalled;
  return at.fp - at.sp < kLargestFrame ? kFrameRecord : FrameRule{};
}

// Moves `at` to the caller. False if there is none.
STICKY_INLINE bool step(Registers& at, FrameRule rule, StackReader& stack) {
  if (rule.base <= FrameRule::outermost) return false;
  const bool is_realigned = rule.base == FrameRule::realigned;
  const uintptr_t base = rule.base == FrameRule::stack_pointer ? at.sp : at.fp;
  if (base % kWord != 0) return false;
  const uintptr_t cfa =
      is_realigned ? stack.read(base - (rule.cfa * kWord)) : base + (rule.cfa * kWord);
  const bool in_link = rule.return_address == 0;
  if (cfa % kWord != 0 || cfa < at.sp || (cfa == at.sp && !in_link)) return false;
  at.pc = without_signature(in_link ? at.link : stack.read(cfa - (rule.return_address * kWord)));
  if (is_realigned) {
    at.fp = stack.read(base);
  } else if (rule.saved_frame != 0) {
    at.fp = rule.saved_frame == FrameRule::kLost ? 0 : stack.read(cfa - (rule.saved_frame * kWord));
  }
  at.sp = cfa;
  at.link = 0;
  return at.pc != 0;
}

}  // namespace

size_t unwind(std::span<uintptr_t> frames) {
  Registers at = Registers::here();
  // A coroutine's stack in a tagged object: one wrong rule could be a tag fault, on a mapped page.
  if ((at.sp >> 56) != 0) frames = frames.first(frames.empty() ? 0 : 1);
  StackReader stack(at.sp);
  FrameRules rules;
  size_t count = 0;
  // Rules are for the byte before an address.
  for (at.pc++; count < frames.size() && step(at, rules.at(at.pc), stack);) {
    if (count != 0 || !is_own_code(at.pc)) frames[count++] = at.pc;
  }
  return count;
}

size_t unwind_from(Registers at, std::span<uintptr_t> frames) {
  StackReader stack(at.sp);
  FrameRules rules;
  size_t count = 0;
  bool is_innermost = true;
  bool knows_sp = true;
  for (;;) {
    if (at.pc != 0 && (count != 0 || !is_own_code(at.pc))) frames[count++] = at.pc;
    if (count == frames.size()) return count;
    FrameRule rule = knows_sp ? rules.at(at.pc + (is_innermost ? 1 : 0)) : FrameRule{};
    if (rule.base == FrameRule::unknown) {
      if (const void* const context = is_innermost ? nullptr : signal_context(at)) {
        at = Registers::of(context);
        is_innermost = knows_sp = true;
        continue;
      }
      rule = guess_rule(at, is_innermost);
#if defined(__aarch64__)
      // A frame record may lie anywhere in its frame, so from here on only records are followed.
      knows_sp = rule.base != FrameRule::frame_pointer;
#endif
    }
    if (!step(at, rule, stack)) return count;
    is_innermost = false;
  }
}

Registers Registers::of(const void* ucontext) {
  const mcontext_t& saved = static_cast<const ucontext_t*>(ucontext)->uc_mcontext;
#if defined(__x86_64__)
  const auto get = [&](int name) { return static_cast<uintptr_t>(saved.gregs[name]); };
  return {.pc = get(REG_RIP), .sp = get(REG_RSP), .fp = get(REG_RBP), .link = 0};
#else
  return {.pc = saved.pc, .sp = saved.sp, .fp = saved.regs[29], .link = saved.regs[30]};
#endif
}

size_t fixed_frame_size(uintptr_t return_address) {
  const FrameRule rule = FrameRules().at(return_address);
  return rule.base == FrameRule::stack_pointer ? rule.cfa * kWord : 0;
}

}  // namespace sticky::report

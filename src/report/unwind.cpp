#include "report/unwind.h"

#include <ucontext.h>

#include <bit>

#include "report/frame_rule.h"
#include "report/lazy_table.h"
#include "report/stack_reader.h"

// From the linker: the bounds of this library's code.
extern "C" STICKY_HIDDEN const char __ehdr_start[], _etext[];

namespace sticky::report {
namespace {

constexpr size_t kWord = sizeof(uintptr_t);
constexpr uint64_t kMixer = 0x9e3779b97f4a7c15;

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
  if (id.empty()) return 0;
  uint64_t hash = module.base * kMixer;
  for (const uint8_t byte : id) hash = std::rotl(hash, 11) ^ byte;
  return (hash * kMixer) | (uint64_t{1} << 63);
}

// The rules for one walk. In a module that stays loaded, a rule's key is its return address. In any
// other it is mixed with the module's fingerprint, which each walk takes anew.
class Rules {
 public:
  STICKY_INLINE FrameRule at(uintptr_t return_address) {
    if (STICKY_UNLIKELY(entries_ == nullptr)) {
      return enter_module(return_address - 1) ? find_frame_rule(module_, return_address - 1)
                                              : FrameRule{};
    }
    CacheEntry& entry = entries_[(return_address ^ (return_address >> 12)) % kCacheSize];
    const uint64_t rule = load_relaxed(entry.rule);
    const uint64_t key = load_relaxed(entry.check) ^ (rule * kMixer);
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
      store_relaxed(entry.check, return_address ^ (permanent ? 0 : fingerprint_) ^ (bits * kMixer));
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

}  // namespace

size_t unwind(std::span<uintptr_t> frames) {
  const Registers now = Registers::here();
  // A coroutine's stack in a tagged object: one wrong rule could be a tag fault, on a mapped page.
  if ((now.sp >> 56) != 0) frames = frames.first(frames.empty() ? 0 : 1);
  return unwind_from(now, frames);
}

size_t unwind_from(const Registers& start, std::span<uintptr_t> frames) {
  auto [pc, sp, fp, link] = start;
  size_t count = 0;
  if (!frames.empty() && !is_own_code(pc)) frames[count++] = pc;
  StackReader stack(sp);
  Rules rules;
  // Rules are for the byte before an address.
  for (pc++; count < frames.size(); link = 0) {
    const FrameRule rule = rules.at(pc);
    if (rule.base == FrameRule::stop) break;
    const uintptr_t cfa = (rule.base == FrameRule::stack_pointer ? sp : fp) + (rule.cfa * kWord);
    const bool in_link = rule.return_address == 0;
    if (cfa % kWord != 0 || cfa < sp || (cfa == sp && !in_link)) break;
    pc = without_signature(in_link ? link : stack.read(cfa - (rule.return_address * kWord)));
    if (pc == 0) break;
    if (count != 0 || !is_own_code(pc)) frames[count++] = pc;
    if (rule.saved_frame != 0) {
      fp = rule.saved_frame == FrameRule::kLost ? 0 : stack.read(cfa - (rule.saved_frame * kWord));
    }
    sp = cfa;
  }
  return count;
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
  const FrameRule rule = Rules().at(return_address);
  return rule.base == FrameRule::stack_pointer ? rule.cfa * kWord : 0;
}

}  // namespace sticky::report

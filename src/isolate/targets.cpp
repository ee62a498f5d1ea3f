#include "isolate/targets.h"

#include <sys/auxv.h>

#include <algorithm>
#include <memory>

#include "config/options.h"
#include "config/words.h"
#include "isolate/rules.h"
#include "isolate/symbols.h"
#include "report/hash.h"

namespace sticky::isolate {
namespace {

using report::hash_of;

constexpr size_t kMaxModules = 4096;
constexpr size_t kMaxTargets = 65536;
constexpr size_t kMaxCalls = config::kMaxRules * config::kMaxFrames;

// Nothing here depends on where a module is, so it stays true through unloading and reloading.
struct KnownModule {
  uint64_t identity;
  std::span<const Target> targets;
};

// A call that a rule names by its symbol. Those with keys alike are chained, counting from 1.
struct WantedSymbol {
  uint64_t key;
  uint16_t next;
  uint16_t rule;
  uint8_t call;
};
static_assert(kMaxCalls < UINT16_MAX);

// The buffers are here because the caller may have a very small stack.
struct Tables {
  size_t module_count;
  size_t target_count;
  bool warned_full;
  os::Text<config::kPathCapacity> path;
  os::Text<config::kPathCapacity * 2> message;
  uint16_t chains[8192];
  WantedSymbol wanted[kMaxCalls + 1];
  KnownModule modules[kMaxModules];
  Target targets[kMaxTargets];
};
constinit Tables* tables = nullptr;

uint64_t identity_of(const report::Module& module) {
  const auto build_id = module.build_id();
  const uint64_t name = hash_of(std::string_view(module.name));
  return build_id.empty() ? hash_of(std::as_bytes(module.headers), name) : hash_of(build_id, name);
}

uint16_t& chain_of(uint64_t key) { return tables->chains[(key >> 32) % std::size(tables->chains)]; }

// A module's name without its directory and its version: libz.so for /lib/libz.so.1.2.
std::string_view short_name(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  const size_t suffix = path.find(".so.");
  return suffix == std::string_view::npos ? path : std::string_view(path.data(), suffix + 3);
}

bool is_build(std::string_view digits, std::span<const uint8_t> build_id) {
  if (digits.size() != 2 * build_id.size()) return false;
  for (size_t i = 0; i < digits.size(); i++) {
    const unsigned digit = i % 2 == 0 ? build_id[i / 2] / 16U : build_id[i / 2] % 16U;
    if (config::digit_value(digits[i]) != digit) return false;
  }
  return true;
}

template <typename... Parts>
void warn(const Parts&... parts) {
  tables->message.clear();
  ((tables->message << "warning: " << config::options.policy) << ... << parts);
  os::say(tables->message.view());
}

void warn_full() {
  if (!tables->warned_full) warn(": too many modules or functions to follow; rules may not match");
  tables->warned_full = true;
}

void add_target(const Target& target) {
  if (tables->target_count == kMaxTargets) {
    warn_full();
  } else {
    tables->targets[tables->target_count++] = target;
  }
}

template <typename Visit>
void for_each_call(const Visit& visit) {
  for (size_t rule = 0; rule < rules.all.size(); rule++) {
    for (uint8_t call = 0; call < rules.all[rule].call_count; call++) {
      visit(rules.all[rule].calls[call], Target{.rule = static_cast<uint16_t>(rule), .call = call});
    }
  }
}

class TargetFinder {
 public:
  explicit TargetFinder(const report::Module& module)
      : module_(module),
        build_id_(module.build_id()),
        is_program_(address_of(module.headers.data()) == getauxval(AT_PHDR)),
        name_(short_name(module.name)) {
    if (is_program_) {
      name_ = short_name(path());
      const auto* const started_as = pointer_to<const char>(getauxval(AT_EXECFN));
      if (started_as != nullptr) other_name_ = short_name(started_as);
    }
  }

  void run() {
    bool needs_symbols = false;
    size_t last_warned = SIZE_MAX;
    for_each_call([&](const config::CallSite& call, Target target) {
      if (applies(call)) {
        target.first = target.last = call.offset;
        if (call.symbol.empty()) add_target(target);
        needs_symbols = needs_symbols || !call.symbol.empty();
      } else if (has_name(call) && last_warned != target.rule) {
        last_warned = target.rule;
        warn(':', rules.all[target.rule].policy_line, ": this rule is for an outdated build of ",
             call.module, " (build id ", call.build_id, "), and protects nothing in this one");
      }
    });
    if (needs_symbols && !module_.holds(getauxval(AT_SYSINFO_EHDR))) add_symbols();
  }

 private:
  const char* path() {
    tables->path.clear();
    module_.write_path(tables->path);
    return tables->path.c_str();
  }

  [[nodiscard]] bool has_name(const config::CallSite& call) const {
    const std::string_view name = short_name(call.module);
    return !name.empty() && (name == name_ || name == other_name_);
  }

  // A build id outweighs the name, so that a rule follows a file that is copied or renamed.
  [[nodiscard]] bool applies(const config::CallSite& call) const {
    if (!call.build_id.empty()) return is_build(call.build_id, build_id_);
    return call.module.empty() || has_name(call);
  }

  void add_symbols() {
    const auto visit = [](std::string_view name, const Elf64_Sym& symbol, void* finder) {
      for (const uint64_t key : keys_of_symbol(name))
        static_cast<TargetFinder*>(finder)->add_symbol(key, name, symbol);
    };
    if (is_program_ && for_each_function(module_, "/proc/self/exe", visit, this)) return;
    if (for_each_function(module_, path(), visit, this)) return;
    warn(": cannot read the symbols of ", tables->path.view(),
         ", so symbol= matches nothing in it");
  }

  void add_symbol(uint64_t key, std::string_view name, const Elf64_Sym& symbol) const {
    for (uint16_t i = key != 0 ? chain_of(key) : 0; i != 0; i = tables->wanted[i].next) {
      const WantedSymbol& wanted = tables->wanted[i];
      const config::CallSite& call = rules.all[wanted.rule].calls[wanted.call];
      if (wanted.key != key || !names_symbol(call.symbol, name) || !applies(call)) continue;
      // A call may be a function's last instruction, but a return address is never its first.
      add_target({symbol.st_value + 1, symbol.st_value + symbol.st_size, wanted.rule, wanted.call});
    }
  }

  const report::Module& module_;
  std::span<const uint8_t> build_id_;
  bool is_program_;
  std::string_view name_;
  std::string_view other_name_;
};

const KnownModule* find_known(uint64_t identity) {
  const std::span known(tables->modules, load_acquire(tables->module_count));
  const auto found = std::ranges::find(known, identity, &KnownModule::identity);
  return found == known.end() ? nullptr : &*found;
}

std::span<const Target> targets_in(const report::Module& module) {
  const uint64_t identity = identity_of(module);
  if (const KnownModule* const known = find_known(identity)) return known->targets;

  const os::Locked locked(targets_lock);
  if (const KnownModule* const known = find_known(identity)) return known->targets;
  if (tables->module_count == kMaxModules) {
    warn_full();
    return {};
  }
  const size_t first = tables->target_count;
  TargetFinder(module).run();
  const std::span<const Target> found(tables->targets + first, tables->target_count - first);
  tables->modules[tables->module_count] = {identity, found};
  store_release(tables->module_count, tables->module_count + 1);
  return found;
}

}  // namespace

constinit os::Lock targets_lock;

void find_first_targets() {
  void* const memory = os::map_metadata(sizeof(Tables));
  if (memory == nullptr) os::give_up("no memory for the policy");
  // Not value-initialised, which would touch every page.
  tables = static_cast<Tables*>(memory);
  std::construct_at(&tables->path);
  std::construct_at(&tables->message);
  uint16_t count = 0;
  for_each_call([&](const config::CallSite& call, Target target) {
    if (call.symbol.empty()) return;
    const uint64_t key = key_of_wanted(call.symbol);
    tables->wanted[++count] = {key, chain_of(key), target.rule, target.call};
    chain_of(key) = count;
  });
  report::for_each_module(
      [](const report::Module& module, void* /*context*/) {
        targets_in(module);
        return false;
      },
      nullptr);
}

Location locate(uintptr_t return_address) {
  report::Module module;
  if (!report::find_module(return_address - 1, module)) return {};
  return {.targets = targets_in(module),
          .offset = return_address - module.base,
          .in_loader = config::begins(short_name(module.name), "ld-linux")};
}

}  // namespace sticky::isolate

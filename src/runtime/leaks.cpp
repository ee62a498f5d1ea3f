#include "runtime/leaks.h"

#include <algorithm>
#include <new>
#include <tuple>

#include "config/config_file.h"
#include "config/file.h"
#include "config/options.h"
#include "heap/heap.h"
#include "isolate/symbols.h"
#include "os/process.h"
#include "report/details.h"
#include "report/report.h"
#include "report/stack_depot.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier): LeakSanitizer's name
extern "C" STICKY_EXPORT __attribute__((weak)) const char* __lsan_default_suppressions();

namespace sticky::runtime {

STICKY_TLS int leak_checks_disabled;

namespace {

using heap::Lost;
using std::string_view;

string_view take_until(string_view& text, string_view ends) {
  const string_view part(text.data(), std::min(text.find_first_of(ends), text.size()));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

// The lines "leak:PATTERN" of LeakSanitizer's suppressions, from the program and from LSAN_OPTIONS.
class Suppressions {
 public:
  Suppressions() {
    if (__lsan_default_suppressions != nullptr) texts_[0] = __lsan_default_suppressions();
    const char* const options = os::environment("LSAN_OPTIONS");
    for (string_view rest = options != nullptr ? options : ""; !rest.empty();) {
      const bool names_file = take_until(rest, "=") == "suppressions";
      const bool quoted = rest.starts_with('"') || rest.starts_with('\'');
      if (quoted) rest.remove_prefix(1);
      const string_view value = take_until(rest, quoted ? "\"'" : ":, ");
      rest.remove_prefix(std::min(rest.find_first_not_of(":, "), rest.size()));
      if (names_file) read(value);
    }
  }

  [[nodiscard]] bool exist() const { return !texts_[0].empty() || !texts_[1].empty(); }

  // A pattern matches any part of a name, unless it starts with ^ or ends with $.
  [[nodiscard]] bool match(string_view name) const {
    for (string_view text : texts_) {
      while (!text.empty()) {
        string_view line = take_until(text, "\r\n");
        line.remove_prefix(std::min(line.find_first_not_of(" \t\xef\xbb\xbf"), line.size()));
        if (take_until(line, ":") != "leak" || line.empty()) continue;
        line = {line.data(), line.find_last_not_of(" \t") + 1};
        const bool at_start = line.starts_with('^');
        const bool at_end = line.ends_with('$');
        line = {line.data() + at_start, line.size() - at_start - at_end};
        os::Text<> pattern;
        pattern << (at_start ? "" : "*") << line << (at_end ? "" : "*");
        if (config::wildcard_matches(pattern.view(), name) || isolate::names_symbol(line, name))
          return true;
      }
    }
    return false;
  }

 private:
  void read(string_view name) {
    os::Text<config::kPathCapacity + 128> text;
    std::span<char> contents;
    const char* const problem = config::File((text << name).c_str()).copy(contents);
    texts_[1] = config::view_of(contents);
    text.clear();
    if (problem != nullptr)
      os::say((text << "warning: no leak is suppressed: " << name << ": " << problem).view());
  }

  string_view texts_[2];
};

// Calls `visit` with the objects of each site, in records that are sorted by site.
template <typename Visit>
void each_site(std::span<Lost> lost, Visit visit) {
  for (size_t first = 0, end = 0; first < lost.size(); first = end) {
    while (end < lost.size() && lost[end].stack == lost[first].stack &&
           lost[end].indirect == lost[first].indirect) {
      end++;
    }
    visit(lost.subspan(first, end - first));
  }
}

report::Fault fault_for(const Lost& site) {
  return {.kind = report::Kind::memory_leak,
          .subject = {.allocated_at = site.stack},
          .leak = {.bytes = site.size, .objects = site.address, .indirect = site.indirect}};
}

// Exempts the objects whose stacks have a frame that a suppression names.
struct Suppressing {
  const Suppressions& suppressions;
  const std::span<Lost>& lost;
  uintptr_t base = 0;

  template <typename IsNamed>
  void exempt_where(IsNamed is_named) const {
    each_site(lost, [&](std::span<Lost> site) {
      if (!is_named(site[0])) return;
      for (const Lost& object : site) heap::exempt_from_leaks(object.address);
    });
  }
  template <typename Holds>
  void exempt_callers(Holds holds) const {
    exempt_where([&](const Lost& site) {
      return std::ranges::any_of(report::frames_of(site.stack),
                                 [&](uintptr_t frame) { return holds(frame - 1); });
    });
  }

  static void by_function(string_view name, const Elf64_Sym& symbol, void* self) {
    const auto& state = *static_cast<Suppressing*>(self);
    if (!state.suppressions.match(name)) return;
    state.exempt_callers(
        [&](uintptr_t pc) { return pc - state.base - symbol.st_value < symbol.st_size; });
  }
  static bool by_module(const report::Module& module, void* self) {
    auto& state = *static_cast<Suppressing*>(self);
    os::Text<config::kPathCapacity> path;
    module.write_path(path);
    if (state.suppressions.match(path.view()))
      state.exempt_callers([&](uintptr_t pc) { return module.holds(pc); });
    state.base = module.base;
    isolate::for_each_function(module, path.c_str(), by_function, self);
    return false;
  }
  // Only a symbolizer knows source files, inlined functions and the full names of C++. It is slow.
  void by_source() const {
    void* const room = os::map_metadata(sizeof(report::Details));
    if (room == nullptr) return;
    exempt_where([&](const Lost& site) {
      auto& details = *new (room) report::Details(fault_for(site), {}, false);
      details.add_sources();
      return std::ranges::any_of(details.allocated_at, [&](const report::Frame& frame) {
        return suppressions.match(frame.file) || suppressions.match(frame.function);
      });
    });
  }
};

// A heap sort, which needs little code and no recursion.
void sort(std::span<Lost> lost, bool (*before)(const Lost&, const Lost&)) {
  std::ranges::make_heap(lost, before);
  std::ranges::sort_heap(lost, before);
}

bool search(uintptr_t stack, std::span<Lost>& lost) {
  if (const char* const obstacle = heap::find_leaks(stack, lost)) {
    os::Text<> line;
    line << "warning: leaks=1 lacks some of the roots of this process and reports nothing: "
         << obstacle;
    os::say(line.view());
    return false;
  }
  sort(lost, [](const Lost& a, const Lost& b) {
    return std::tie(a.stack, a.indirect) < std::tie(b.stack, b.indirect);
  });
  return true;
}

STICKY_NOINLINE void report_below(uintptr_t stack) {
  std::span<Lost> lost;
  if (!search(stack, lost) || lost.empty()) return;
  if (const Suppressions suppressions; suppressions.exist()) {
    Suppressing suppressing{suppressions, lost};
    // What only a suppressed object points at is not reported either. The records would count as
    // pointers.
    const auto search_again = [&] {
      std::ranges::fill(lost, Lost{});
      return search(stack, lost);
    };
    report::for_each_module(Suppressing::by_module, &suppressing);
    if (!search_again()) return;
    suppressing.by_source();
    if (!search_again()) return;
  }
  // Each site becomes one record, with its count of objects in place of an address.
  size_t sites = 0;
  each_site(lost, [&](std::span<Lost> site) {
    Lost sum{site.size(), 0, site[0].stack, site[0].indirect};
    for (const Lost& object : site) sum.size += object.size;
    lost[sites++] = sum;
  });
  sort(lost.first(sites), [](const Lost& a, const Lost& b) { return a.size > b.size; });
  for (const Lost& site : lost.first(sites)) report::raise(fault_for(site));
}

}  // namespace

// The registers of the callers are saved in this frame. All below it is left over from calls that
// have returned, and must keep nothing alive.
void report_leaks() {
  __builtin_unwind_init();
  uintptr_t stack = 0;
#if defined(__x86_64__)
  asm volatile("mov %%rsp, %0" : "=r"(stack));
#else
  asm volatile("mov %0, sp" : "=r"(stack));
#endif
  report_below(stack);
  settle(stack);
}

}  // namespace sticky::runtime

#include "runtime/mode.h"

#include <algorithm>

#include "config/sources.h"
#include "isolate/isolate.h"
#include "tag/alias.h"
#include "tag/mte.h"

namespace sticky::runtime {
namespace {

using config::Mode;
using config::options;

constexpr uint32_t kDefaultIsolatedTags = 4;

tag::Carrier start_carrier(CompiledFeatures compiled) {
  if (options.mode == Mode::automatic || options.mode == Mode::mte) {
    const bool available = tag::mte::is_available();
    if (available && tag::mte::enable(options.mte_check)) {
      options.mode = Mode::mte;
      return tag::Carrier::mte;
    }
    if (options.mode == Mode::mte) {
      config::do_without(options.mode_source,
                         available
                             ? "mode=mte cannot be had: the kernel refuses to switch tag checks on"
                             : "mode=mte cannot be had: this CPU or kernel has no Arm MTE");
    }
    options.mode = compiled.tags ? Mode::automatic : Mode::redzone;
  }
  const bool automatic = options.mode == Mode::automatic;
  if (!automatic && options.mode != Mode::alias) return tag::Carrier::redzone;
  options.mode = Mode::alias;
  const char* const missing = tag::alias::start();
  if (missing == nullptr) return tag::Carrier::alias;
  os::Text<> why;
  why << "mode=alias cannot be had: it needs " << missing;
  if (automatic) why << "; compiled tag checks chose it, and mode=redzone would run without them";
  config::do_without(!automatic                                   ? options.mode_source
                     : options.compiled == config::Compiled::tags ? options.compiled_source
                                                                  : config::Source::process,
                     why.view());
  options.mode = Mode::automatic;
  compiled.tags = false;
  return start_carrier(compiled);
}

// In `alias` a slot's next object always needs another tag, so there must be two generations.
unsigned most_neighbours(unsigned tags) {
  return (options.mode == Mode::alias ? std::max(tags / 2, 1U) : tags) - 1;
}

tag::Plan make_plan(unsigned first, unsigned count, unsigned neighbours) {
  return {static_cast<uint8_t>(first), static_cast<uint8_t>(count),
          static_cast<uint8_t>(neighbours)};
}

void plan_tags(heap::Settings& settings, size_t own_tag_sites) {
  const bool aliased = options.mode == Mode::alias;
  const unsigned first = aliased ? 1 : 0;
  const unsigned isolated = options.isolated_tags;
  const unsigned ordinary = tag::kTagCount - first - isolated;
  const unsigned most = most_neighbours(ordinary);
  // Fewer guarded neighbours leave tags for generations.
  constexpr unsigned kStrictNeighbours = 3;
  if (options.neighbours == config::kUnset)
    options.neighbours = aliased ? 0 : options.strict() ? std::min(most, kStrictNeighbours) : most;
  if (options.neighbours > most) {
    os::Text<> why;
    why << "bad value '" << options.neighbours << "' for option 'neighbours': with " << ordinary
        << " tags in mode=" << config::name_of(options.mode) << " the nearest is " << most
        << ", which is used";
    os::say(why.view());
    options.neighbours = most;
  }
  settings.plans[heap::kOrdinaryDomain] = make_plan(first, ordinary, options.neighbours);
  const bool must_share = own_tag_sites != 0 && own_tag_sites >= isolated;
  if (must_share) {
    os::Text<> why;
    why << "the policy gives " << own_tag_sites
        << " sites a tag of their own, which needs isolated_tags=" << own_tag_sites + 1
        << " or more";
    config::do_without(options.policy_source, why.view(), "in this program they share their tags");
  }
  // Isolated objects are known to be misused, so they get generations before neighbours.
  const unsigned shared = must_share ? isolated : isolated - own_tag_sites;
  settings.plans[heap::kIsolatedDomain] =
      isolated == 0 ? settings.plans[heap::kOrdinaryDomain]
                    : make_plan(first + ordinary, shared, std::max(shared / 2, 1U) - 1);
  for (size_t site = 0; site < own_tag_sites; site++) {
    settings.plans[heap::kIsolatedDomain + 1 + site] =
        must_share ? settings.plans[heap::kIsolatedDomain]
                   : make_plan(first + ordinary + shared + site, 1, 0);
  }
}

}  // namespace

heap::Settings enter_mode(CompiledFeatures compiled, size_t own_tag_sites) {
  const tag::Carrier carrier = start_carrier(compiled);
  const bool own_heap = options.mode != Mode::off && options.mode != Mode::targeted;
  if (options.isolated_tags == config::kUnset) {
    options.isolated_tags = options.policy[0] != '\0' ? kDefaultIsolatedTags : 0;
  }
  // A fuzzer saves the input in its handler for crashes, so that handler must get the signal.
  if (compiled.fuzzer && ((options.given >> offsetof(config::Options, crash_handlers)) & 1) == 0) {
    options.crash_handlers = true;
  }
  heap::Settings settings{};
  settings.domain_count = heap::kIsolatedDomain + 1 + own_tag_sites;
  settings.keep_history = options.track || options.allocator_mismatch;
  settings.for_bounds = compiled.bounds && own_heap;
  settings.strict = options.strict();
  settings.sweep = options.sweep && options.mode != Mode::off;
  settings.leaks = options.leaks;
  settings.single_threaded = static_cast<const char*>(os::libc_symbol("__libc_single_threaded"));
  settings.isolation = isolate::isolation();
  os::allow_huge_pages(options.huge_pages);
  if (carrier == tag::Carrier::redzone) {
    options.neighbours = 0;
    for (tag::Plan& plan : settings.plans) plan = make_plan(0, 1, 0);
  } else {
    plan_tags(settings, own_tag_sites);
  }
  tag::choose_carrier(carrier, settings.for_bounds);
  return settings;
}

void announce_mode() {
  os::Text<> line;
  line << "version " STICKY_VERSION ", mode=" << config::name_of(options.mode);
  if (options.strict()) line << ", hardening=strict";
  if (options.sweep) line << ", sweep=1";
  if (tag::roots.carrier != tag::Carrier::redzone) {
    line << ", neighbours=" << options.neighbours << ", "
         << heap::plan_of(heap::kOrdinaryDomain).generations()
         << " generations, isolated_tags=" << options.isolated_tags;
  }
  if (options.mode == Mode::mte) {
    line << (tag::roots.synchronous ? ", synchronous checks" : ", checks may be asynchronous");
  }
  os::say(line.view());
}

}  // namespace sticky::runtime

// The options, as docs/options.md describes them.
#pragma once

#include <span>
#include <string_view>

#include "os/sealed.h"
#include "os/text.h"

namespace sticky::config {

enum class Mode : uint8_t { automatic, redzone, mte, alias, targeted, off };
enum class MteCheck : uint8_t { cpu, sync, async };
enum class Hardening : uint8_t { standard, strict };
// The checks of code that will be loaded only after the heap has started.
enum class Compiled : uint8_t { automatic, bounds, tags };
enum class OnError : uint8_t { abort, log };
// Where `stickymalloc triage` places every object on its own pages: against the guard that
// catches this kind of bug. `exact` is `overflow` without padding for alignment, and `count` only
// counts what the policy isolates.
enum class Triage : uint8_t { off, overflow, underflow, exact, count };
// Which of its two guard pages a sampled object lies against.
enum class SampleSide : uint8_t { mixed, rear, front };

// Who set an option. `process` is the program itself or its environment. A section of the
// configuration file is for this program if its name has no wildcard.
enum class Source : uint8_t { process, file_for_many, file_for_this };

// The bits of `report_to`.
constexpr uint8_t kToStderr = 1;
constexpr uint8_t kToSyslog = 2;
constexpr uint8_t kToDir = 4;  // reports go to report_dir alone; all else to the others, or stderr

constexpr size_t kPathCapacity = 1024;
// For numbers whose default depends on other options, and for no exit_code.
constexpr uint32_t kUnset = UINT32_MAX;

// One row of the table of options. It holds no pointer, so that it needs no relocation.
struct Option {
  enum class Type : uint8_t { boolean, choice, list, number, path };
  char key[20];
  Type type;
  uint8_t offset;  // of its field in Options
  char words[42];  // with blanks between, in the order of the field's enum or of its bits
  uint32_t highest;
};
std::span<const Option> all_options();

struct Options {
  Mode mode;
  Hardening hardening;
  Compiled compiled;
  MteCheck mte_check;
  OnError on_error;
  Triage triage;
  SampleSide sample_side;
  bool sweep;
  bool leaks;
  bool libc_checks;
  bool watch_registers;
  bool allocator_mismatch;
  bool huge_pages;
  bool exit_check;
  bool track;
  bool stats;
  bool verbose;
  bool symbolize;
  bool crash_handlers;
  uint8_t report_to;
  uint32_t exit_code;
  uint32_t neighbours;
  uint32_t isolated_tags;
  uint32_t sample;
  // Each points at `no_path`, or at kPathCapacity bytes of metadata once it has been set.
  char* policy;
  char* report_dir;
  char* profile;
  uint64_t given;  // a bit for each option that was set, by the offset of its field
  char no_path;
  Source mode_source;
  Source compiled_source;
  Source policy_source;
  bool file_is_systems;  // the configuration file is the one in /etc

  // `stickymalloc doctor` finds the mark in a running process, and from there all options through
  // their table. It may be of another release, so a new layout here or of Option needs a new mark.
  alignas(8) char mark[24];
  const Options* self;
  const Option* table;
  const char* version;
  const bool* has_fewer_roots;
  uint32_t table_rows;
  uint32_t policy_crc;
  bool has_other_malloc;
  bool did_without;  // a mode or policy from the configuration file could not be had

  [[nodiscard]] bool strict() const { return hardening == Hardening::strict; }
  // Whether somebody set the option, even to its default.
  [[nodiscard]] bool was_given(size_t offset) const { return ((given >> offset) & 1) != 0; }
  [[nodiscard]] bool sample_was_given() const { return was_given(offsetof(Options, sample)); }
};

// All zero until start-up. From then on `mode` is the mode in force and only exit_code can be
// kUnset.
extern STICKY_HIDDEN os::Sealed<Options> options;

// The sweep sets this once it cannot read all of the process's memory, for `doctor` to show.
STICKY_HIDDEN inline constinit bool sweep_has_fewer_roots = false;

void set_defaults(Options& result);

struct Setting {
  std::string_view key;
  std::string_view value;
  std::string_view folder = {};  // with its last slash: where a relative path starts
};

// Returns false and says why if it cannot use the setting.
bool apply_setting(const Setting& setting, Source source, Options& result, os::TextWriter& why);

// Applies "key=value:key=value". Each bad setting is passed over, with one call of `complain`.
// Returns false if one of them would leave the program without protection that it asked for.
bool parse_options(std::string_view text, Options& result, void (*complain)(std::string_view));

// After the last setting: what `hardening` and `leaks` imply for other options.
void apply_implications(Options& result);

const char* name_of(Mode mode);

}  // namespace sticky::config

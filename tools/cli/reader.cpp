// Reads options, configuration files and policies for the command, with the library's own code, so
// that each grammar is written once. It answers with entries "KIND LINE TEXT" that end in a zero.
//
//   reader options FILE EXECUTABLE SETTINGS   the file's lines, and what that executable gets
//   reader policy NAME                        the rules of the policy on standard input
#include <cstdio>
#include <string_view>

#include "config/config_file.h"
#include "config/file.h"
#include "config/policy.h"

namespace {

using namespace sticky;
using namespace sticky::config;
using std::string_view;

const char* executable = "";

void print(const char* kind, uint32_t line, string_view text, const char* key = "") {
  // A complaint may quote a zero byte.
  (void)printf("%s %u %s", kind, line, key);
  for (const char letter : text) (void)putchar(letter == '\0' ? '?' : letter);
  (void)putchar('\0');
}

void list_line(Finding finding, uint32_t line, string_view text) {
  if (finding == Finding::section) {
    print(section_matches(text, executable) ? "matching" : "section", line, text);
  } else {
    print(finding == Finding::setting ? "setting" : "mistake", line, text);
  }
}

// Returns why it cannot, or null.
const char* read_file(const char* path, const char* for_executable, Listener listener) {
  set_defaults(options);
  const File file(path,
                  string_view(path) == kSystemFile ? File::Purpose::trust : File::Purpose::read);
  if (file.is_absent() || string_view(path) == "/dev/null") return nullptr;
  std::span<char> text;
  const char* const problem = file.copy(text);
  if (problem == nullptr) apply_config(text, path, for_executable, listener);
  return problem;
}

// The bytes of `data` in hexadecimal, with their address: the command decodes them as it does the
// memory of a running process.
void print_memory(const char* kind, const void* data, size_t size) {
  (void)printf("%s %zu ", kind, static_cast<size_t>(address_of(data)));
  for (const uint8_t byte : std::span(static_cast<const uint8_t*>(data), size)) {
    (void)printf("%02x", byte);
  }
  (void)putchar('\0');
}

void explain_options(const char* path, const char* settings) {
  if (const char* const problem = read_file(path, nullptr, list_line)) {
    os::Text<kPathCapacity + 128> message;
    print("mistake", 0, (message << path << ": " << problem << "; the file is ignored").view());
  }
  (void)read_file(path, executable, [](Finding, uint32_t, string_view) {});
  parse_options(settings, options, [](string_view text) { print("complaint", 0, text); });
  apply_implications(options);
  print_memory("table", all_options().data(), all_options().size_bytes());
  print_memory("options", &options, sizeof(Options));
  for (const char* value : {options.policy, options.report_dir, options.profile}) {
    print_memory("path", value, string_view(value).size() + 1);
  }
}

// The keys are the members of the command's Rule and Call.
void list_rule(const Rule& rule) {
  const auto text = [&](const char* key, string_view value) {
    print("text", rule.policy_line, value, key);
  };
  const auto number = [&](const char* key, uint64_t value) {
    os::Text<24> digits;
    print("number", rule.policy_line, (digits << value).view(), key);
  };
  const bool is_stack = rule.kind == RuleKind::stack;
  text("kind=", rule.kind == RuleKind::heap ? "heap" : (is_stack ? "stack" : "global"));
  for (const CallSite& call : std::span(rule.calls, rule.call_count)) {
    text("module=", call.module);
    text("build_id=", call.build_id);
    text("symbol=", call.symbol);
    number("offset=", call.offset);
    print("call", rule.policy_line, "");
  }
  number("depth=", rule.depth);
  number("min_size=", rule.min_size);
  number("max_size=", rule.max_size);
  text("file=", rule.file);
  number("line=", rule.line);
  text("variable=", rule.variable);
  text("backend=", rule.isolation.backend == Backend::guard ? "guard" : "domain");
  text("placement=", rule.isolation.placement == Placement::overflow ? "overflow" : "underflow");
  text("tag=", rule.own_tag ? "own" : "shared");
  text("action=", rule.isolation.action == Action::stop ? "stop" : "tolerate");
  number("pad=", rule.isolation.pad);
  print("rule", rule.policy_line, "");
}

void list_policy(const char* name) {
  static char text[kMaxPolicyBytes + 1];
  PolicyReader reader({text, fread(text, 1, sizeof text, stdin)});
  for (Rule rule; reader.next(rule);) list_rule(rule);
  if (reader.error().cause == nullptr) return;
  os::Text<4 * kPathCapacity + 256> message;
  write_error(message, name, reader.error());
  print("mistake", reader.error().line, message.view());
}

}  // namespace

int main(int count, char** words) {
  if (count == 5 && string_view(words[1]) == "options") {
    executable = words[3];
    explain_options(words[2], words[4]);
  } else if (count == 3 && string_view(words[1]) == "policy") {
    list_policy(words[2]);
  } else {
    (void)fputs("This program serves the stickymalloc command.\n", stderr);
    return 2;
  }
  return fflush(stdout) == 0 ? 0 : 1;
}

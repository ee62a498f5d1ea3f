// Prints what the library's reader makes of each file: its error, or every field of every rule.
#include <fstream>
#include <iostream>
#include <iterator>
#include <sstream>
#include <string>

#include "config/policy.h"

namespace {

void dump(std::ostream& out, std::string_view text) {
  for (const unsigned char byte : text) out << +byte << '.';
  out << ' ';
}

void dump(std::ostream& out, const sticky::config::Rule& rule) {
  out << rule.policy_line << ' ' << static_cast<int>(rule.kind) << ' '
      << static_cast<int>(rule.isolation.backend) << ' '
      << static_cast<int>(rule.isolation.placement) << ' ' << rule.own_tag << ' ' << +rule.depth
      << ' ' << static_cast<int>(rule.isolation.action) << ' ' << rule.isolation.pad << ' '
      << rule.min_size << ' ' << rule.max_size << ' ' << rule.line << ' ';
  dump(out, rule.file);
  dump(out, rule.variable);
  for (const auto& call : std::span(rule.calls, rule.call_count)) {
    dump(out, call.module);
    dump(out, call.build_id);
    dump(out, call.symbol);
    out << call.offset << ' ';
  }
}

}  // namespace

int main(int argc, char** argv) {
  for (const char* path : std::span(argv + 1, argv + argc)) {
    std::ifstream file(path, std::ios::binary);
    std::string text(std::istreambuf_iterator<char>(file), {});
    sticky::config::PolicyReader reader(text);
    std::ostringstream rules;
    for (sticky::config::Rule rule; reader.next(rule);) dump(rules, rule);
    if (reader.error().cause != nullptr) {
      std::cout << path << ':' << reader.error().line << ": " << reader.error().cause << '\n';
    } else {
      std::cout << rules.str() << '\n';
    }
  }
}

#include "command_line.h"

#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace sticky::plugin {
namespace {

using std::string_view;

constexpr int kMaxResponseDepth = 20;

// Each of these lists has a blank at both ends.
constexpr string_view kTakeNextWord =
    " -o -x -I -L -D -U -B -F -T -u -e -z -l -MF -MT -MQ -MJ -include -include-pch -imacros"
    " -isystem -isystem-after -cxx-isystem -iquote -idirafter -iprefix -iwithprefix"
    " -iwithprefixbefore -isysroot -ivfsoverlay -target -arch -mllvm -Xclang -Xlinker -Xassembler"
    " -Xpreprocessor -Xanalyzer -rpath -resource-dir -working-directory -dependency-file -dumpdir"
    " -serialize-diagnostics --serialize-diagnostics --param --sysroot --config --output"
    " --language ";
constexpr string_view kStopBeforeLink =
    " -c -S -E -M -MM -r -fsyntax-only -emit-ast --analyze --precompile --compile --assemble"
    " --preprocess --emit-static-lib ";
constexpr string_view kHeaderSuffixes = " .h .hh .hpp .hxx .H ";
constexpr string_view kRivalSanitizers = " address hwaddress thread memory leak safe-stack ";
constexpr string_view kFullDebugInfo =
    " -g -g2 -g3 -ggdb -ggdb2 -ggdb3 -glldb -gsce -gdbx -gfull -gused -gdwarf -gdwarf-2 -gdwarf-3"
    " -gdwarf-4 -gdwarf-5 -gmodules -ginline-line-tables --debug ";
constexpr string_view kLineDebugInfo =
    " -g1 -ggdb1 -gmlt -gline-tables-only -gline-directives-only ";
// Clang keeps track of lines for these even without -g.
constexpr string_view kNeedLines[] = {
    "--coverage",     "-coverage", "-ftest-coverage",      "-fprofile-arcs",
    "-fauto-profile", "-Rpass",    "-fprofile-sample-use", "-fsave-optimization-record"};

struct Feature {
  string_view name;
  uint32_t bits;
};
constexpr Feature kFeatures[] = {
    {"stack", abi::kStack},
    {"bounds", abi::kBounds},
    {"lifetime", abi::kLifetime | abi::kStack | abi::kBounds},
    {"tags", abi::kTags},
    {"temporal", abi::kTemporal},
    {"access", abi::kAccess},
};

bool is_in(string_view list, string_view word) {
  return list.find(" " + std::string(word) + " ") != string_view::npos;
}

bool take_prefix(string_view& word, string_view prefix) {
  if (!word.starts_with(prefix)) return false;
  word.remove_prefix(prefix.size());
  return true;
}

Words split_at_commas(string_view list) {
  Words items;
  std::istringstream stream{std::string(list)};
  for (std::string item; std::getline(stream, item, ',');) items.push_back(item);
  return items;
}

uint32_t read_features(string_view list) {
  const Words names = split_at_commas(list);
  if (names.empty()) throw std::runtime_error("-fsticky= needs a list, such as stack,bounds");
  uint32_t features = 0;
  for (const std::string& name : names) {
    const auto* known = std::ranges::find(kFeatures, name, &Feature::name);
    if (known != std::end(kFeatures)) {
      features |= known->bits;
    } else if (name != "none" || names.size() > 1) {
      throw std::runtime_error(
          "-fsticky= takes a list of stack, bounds, lifetime, tags, temporal and access, or none; "
          "not '" +
          name + "'");
    }
  }
  return features;
}

// By GNU's rules: blanks part words, quotes join them, and a backslash takes the next letter as is.
Words split_response_file(std::istream& file) {
  Words words(1);
  char quote = '\0';
  for (char letter = 0; file.get(letter);) {
    if (letter == '\\') {
      if (file.get(letter)) words.back() += letter;
    } else if (letter == quote) {
      quote = '\0';
    } else if (quote == '\0' && (letter == '"' || letter == '\'')) {
      quote = letter;
    } else if (quote == '\0' && std::isspace(static_cast<unsigned char>(letter)) != 0) {
      words.emplace_back();
    } else {
      words.back() += letter;
    }
  }
  std::erase(words, "");
  return words;
}

class Reader {
 public:
  CommandLine read(const Words& words) {
    read_words(words, 0);
    line_.ignore_lists.insert(line_.ignore_lists.end(), asan_lists_.begin(), asan_lists_.end());
    line_.links = has_input_ && !stops_early_;
    if (needs_lines_ && line_.debug_info == DebugInfo::none) line_.debug_info = DebugInfo::lines;
    return line_;
  }

 private:
  // Returns whether clang could have been given these very words.
  bool read_words(const Words& words, int depth) {
    bool is_unchanged = true;
    for (const std::string& word : words) {
      if (word.starts_with('@') && depth < kMaxResponseDepth) {
        if (std::ifstream file(word.substr(1)); file) {
          is_unchanged &= read_response_file(word, file, depth);
          continue;
        }
      }
      if (pending_option_.empty() && read_own_option(word)) {
        is_unchanged = false;
      } else {
        note(word);
        line_.for_clang.push_back(word);
      }
    }
    return is_unchanged;
  }

  // It may be there because the words are too many for a command line, so it stays if it can.
  bool read_response_file(const std::string& word, std::istream& file, int depth) {
    const size_t before = line_.for_clang.size();
    const bool can_be_read_again = file.tellg() != -1;
    file.clear();
    if (!read_words(split_response_file(file), depth + 1) || !can_be_read_again) return false;
    line_.for_clang.resize(before);
    line_.for_clang.push_back(word);
    return true;
  }

  bool read_own_option(string_view word) {
    if (!word.starts_with("-fsticky")) return false;
    if (take_prefix(word, "-fsticky=")) {
      // As with -fsanitize, lists add up.
      const uint32_t more = read_features(word);
      line_.features = more == 0 ? 0 : line_.features.value_or(0) | more;
    } else if (take_prefix(word, "-fsticky-policy=")) {
      line_.policy = file_name(word);
    } else if (take_prefix(word, "-fsticky-ignorelist=")) {
      line_.ignore_lists.push_back(file_name(word));
    } else {
      throw std::runtime_error("unknown option '" + std::string(word) +
                               "': there are -fsticky=, -fsticky-policy= and -fsticky-ignorelist=");
    }
    return true;
  }

  static std::string file_name(string_view word) {
    if (word.empty())
      throw std::runtime_error("a file name must follow the '=' of a -fsticky option");
    return std::string(word);
  }

  void note(string_view word) {
    if (!pending_option_.empty()) {
      note_value(std::exchange(pending_option_, ""), word);
    } else if (is_in(kTakeNextWord, word)) {
      pending_option_ = word;
    } else if (word == "-" || !word.starts_with('-')) {
      note_input(word);
    } else if (take_prefix(word, "--target=")) {
      note_value("-target", word);
    } else if (word.starts_with("-L") || word.starts_with("-x") || word.starts_with("-l")) {
      note_value(word.substr(0, 2), word.substr(2));
    } else {
      note_flag(word);
    }
  }

  void note_value(string_view option, string_view value) {
    if (option == "-target") line_.target = value;
    if (option == "-L") line_.library_folders.emplace_back(value);
    if (option == "-x" || option == "--language") language_ = value == "none" ? "" : value;
    if (option == "-l" || option == "-Xlinker") has_input_ = true;
  }

  // A header is precompiled, not linked.
  void note_input(string_view name) {
    const string_view suffix = name.substr(std::min(name.rfind('.'), name.size()));
    has_input_ |=
        language_.empty() ? !is_in(kHeaderSuffixes, suffix) : !language_.ends_with("-header");
  }

  void note_flag(string_view word) {
    stops_early_ |= is_in(kStopBeforeLink, word) || word == "-Wl,-r";
    has_input_ |= word.starts_with("-Wl,");
    line_.is_static |= is_in(" -static --static -static-pie ", word);
    if (is_in(kFullDebugInfo, word)) line_.debug_info = DebugInfo::full;
    if (is_in(kLineDebugInfo, word)) line_.debug_info = DebugInfo::lines;
    if (is_in(" -g0 -ggdb0 ", word)) line_.debug_info = DebugInfo::none;
    for (const string_view prefix : kNeedLines) needs_lines_ |= word.starts_with(prefix);
    line_.only_preprocesses |= is_in(" -E --preprocess ", word);
    if (is_in(" -fno-sanitize-ignorelist -fno-sanitize-blacklist ", word)) asan_lists_.clear();
    if (take_prefix(word, "-fsanitize-ignorelist=") || take_prefix(word, "-fsanitize-blacklist=")) {
      asan_lists_.emplace_back(word);
      return;
    }
    const bool enables = take_prefix(word, "-fsanitize=");
    if (!enables && !take_prefix(word, "-fno-sanitize=")) return;
    for (const std::string& name : split_at_commas(word)) {
      if (enables && is_in(kRivalSanitizers, name)) line_.rival_sanitizer = name;
      if (!enables && (name == "all" || name == line_.rival_sanitizer)) line_.rival_sanitizer = "";
    }
  }

  CommandLine line_;
  std::string pending_option_;
  std::string language_;
  Words asan_lists_;
  bool has_input_ = false;
  bool stops_early_ = false;
  bool needs_lines_ = false;
};

}  // namespace

CommandLine read_command_line(const Words& words) { return Reader().read(words); }

}  // namespace sticky::plugin

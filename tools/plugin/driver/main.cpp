// sticky-cc and sticky-c++: clang, with the plugin loaded and the library linked.

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "command_line.h"

// The build says where LLVM's programs are, and where the rest is installed as seen from this
// program.
#ifndef STICKY_LLVM_BINDIR
#define STICKY_LLVM_BINDIR "/usr/lib/llvm-19/bin"
#define STICKY_LIBDIR "../lib"
#define STICKY_INCLUDEDIR "../include"
#endif

namespace sticky::plugin {
namespace {

namespace fs = std::filesystem;

#if defined(__aarch64__)
constexpr bool kRunsOnArm64 = true;
#else
constexpr bool kRunsOnArm64 = false;
#endif
constexpr char kLibrary[] = "libstickymalloc.so";

// Found from this program's own place, so that the tree can move.
fs::path installed(const char* from_bin) {
  return (fs::read_symlink("/proc/self/exe").parent_path() / from_bin).lexically_normal();
}

bool is_for_arm64(const CommandLine& line) {
  if (line.target.empty()) return kRunsOnArm64;
  return line.target.starts_with("aarch64") || line.target.starts_with("arm64");
}

// Caches such as ccache know a compilation by its preprocessed text, and by the files that the line
// markers there name. So `file` is included, but reads as one marker with a digest of its contents.
Words show_in_preprocessed_text(const std::string& file) {
  std::ostringstream contents;
  contents << std::ifstream(file).rdbuf();
  const int marker = memfd_create("digest", 0);
  if (dprintf(marker, "#line 1 \"<%zx>\"\n", std::hash<std::string>()(contents.str())) < 0) {
    throw std::runtime_error("cannot keep the digest of " + file + ": " + std::strerror(errno));
  }
  const std::string stand_in = "/proc/self/fd/" + std::to_string(marker);
  if (file.find(';') != std::string::npos) return {"-include", stand_in};
  return {"-remap-file", file + ";" + stand_in, "-include", file};
}

Words compile_options(const CommandLine& line) {
  const uint32_t features =
      line.features.value_or(is_for_arm64(line) ? abi::kStack : abi::kStack | abi::kBounds);
  Words words{"-idirafter", installed(STICKY_INCLUDEDIR)};
  if (features == 0 && line.policy.empty()) return words;
  if (!line.rival_sanitizer.empty()) {
    throw std::runtime_error("-fsanitize=" + line.rival_sanitizer +
                             " cannot be combined with -fsticky: use clang for that build");
  }
  // Through -Xclang, since the assembler and the linker would not know these options.
  const auto pass = [&](const Words& options) {
    for (const std::string& option : options) words.insert(words.end(), {"-Xclang", option});
  };
  const std::string plugin = installed(STICKY_LIBDIR) / "stickymalloc" / "plugin.so";
  pass({"-load", plugin, "-fpass-plugin=" + plugin});
  pass({"-mllvm", "-sticky-features=" + std::to_string(features)});
  pass({"-mllvm", "-sticky-debug-info=" + std::to_string(static_cast<int>(line.debug_info))});
  if (line.debug_info != DebugInfo::full) pass({"-debug-info-kind=constructor"});
  // A variable that has moved needs one place for its whole life, not one for each assignment.
  pass({"-fexperimental-assignment-tracking=disabled"});
  // This has clang mark scopes even at -O0.
  if ((features & abi::kLifetime) != 0) pass({"-fsanitize-address-use-after-scope"});
  if (features != 0) words.emplace_back("-D__STICKYMALLOC__=1");
  // Naming them in the dependency file makes a build notice when they change.
  const auto pass_file = [&](const std::string& option, const std::string& file) {
    pass({"-mllvm", option + file, "-fdepfile-entry=" + file});
    if (line.only_preprocesses) pass(show_in_preprocessed_text(file));
  };
  if (!line.policy.empty()) pass_file("-sticky-policy=", line.policy);
  for (const std::string& list : line.ignore_lists) pass_file("-sticky-ignorelist=", list);
  return words;
}

// Empty if the linker is to look for it.
fs::path find_library(const CommandLine& line) {
  const bool is_native = is_for_arm64(line) == kRunsOnArm64 &&
                         line.target.find("android") == std::string::npos &&
                         line.target.find("musl") == std::string::npos;
  if (is_native) return installed(STICKY_LIBDIR) / kLibrary;
  for (const fs::path folder : line.library_folders) {
    std::error_code ignored;
    if (fs::exists(folder / kLibrary, ignored)) return fs::absolute(folder / kLibrary);
  }
  return {};
}

// These go first, so that our malloc is found before any other library's.
Words link_options(const CommandLine& line) {
  if (line.is_static) {
    throw std::runtime_error("cannot link statically: stickymalloc is a shared library");
  }
  const fs::path library = find_library(line);
  const std::string input = library.empty() ? "-lstickymalloc" : library.string();
  Words words{"-Wl,--push-state,--no-as-needed,-Bdynamic", "-Xlinker", input, "-Wl,--pop-state"};
  if (!library.empty())
    words.insert(words.end(), {"-Xlinker", "-rpath=" + library.parent_path().string()});
  return words;
}

Words clang_command(bool is_cxx, const Words& arguments) {
  const CommandLine line = read_command_line(arguments);
  Words command{is_cxx ? STICKY_LLVM_BINDIR "/clang++" : STICKY_LLVM_BINDIR "/clang",
                "--start-no-unused-arguments"};
  const auto add = [&](const Words& words) {
    command.insert(command.end(), words.begin(), words.end());
  };
  add(compile_options(line));
  if (line.links) add(link_options(line));
  add({"--end-no-unused-arguments"});
  add(line.for_clang);
  return command;
}

// CMake takes "sticky-" for the prefix of a toolchain, and looks for LLVM's tools under it.
Words command_for(std::string_view name, Words arguments) {
  for (const std::string tool : {"llvm-ar", "llvm-ranlib"}) {
    if (!name.ends_with(tool)) continue;
    arguments.insert(arguments.begin(), STICKY_LLVM_BINDIR "/" + tool);
    return arguments;
  }
  return clang_command(name.find("++") != std::string_view::npos, arguments);
}

[[noreturn]] void run(Words command) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  execv(words[0], words.data());
  throw std::runtime_error("cannot run " + command[0] + ": " + std::strerror(errno));
}

}  // namespace
}  // namespace sticky::plugin

int main(int count, char** arguments) {
  const char* name = program_invocation_short_name;
  try {
    sticky::plugin::run(sticky::plugin::command_for(name, {arguments + 1, arguments + count}));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: error: %s\n", name, error.what());
    return 1;
  }
}

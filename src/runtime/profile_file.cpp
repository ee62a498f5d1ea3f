// A heap profile as a file. docs/profiles.md describes the format.
#include <dirent.h>
#include <fcntl.h>

#include <new>

#include "os/process.h"
#include "os/random.h"
#include "os/syscall.h"
#include "report/escape.h"
#include "report/modules.h"
#include "runtime/profile_tables.h"

namespace sticky::runtime::profile {
namespace {

constexpr uint32_t kKeptPerProcess = 8;
constexpr size_t kMostInFolder = 1000;

// Mapped for each file, since malloc may be running on a small stack.
struct Scratch {
  os::Text<64 * kKiB> text;
  os::Text<64> name;
  alignas(dirent) char listing[32 * kKiB];
};

os::TextWriter& write_bare_hex(os::TextWriter& out, uint64_t number) {
  for (int shift = 40; shift >= 0; shift -= 8) report::write_hex_byte(out, number >> shift);
  return out;
}

os::TextWriter& operator<<(os::TextWriter& out, const Amount& amount) {
  return out << load_relaxed(amount.objects) << ": " << load_relaxed(amount.bytes) << " [0: 0] @";
}

// Closes `file`, which may be -errno.
bool write_to(long file, Tables& tables, const char* reason, os::TextWriter& out) {
  bool whole = file >= 0;
  const auto flush_above = [&](size_t size) {
    if (out.view().size() <= size) return;
    whole = whole && os::write_all(static_cast<int>(file), out.view());
    out.clear();
  };
  out << "heap profile: " << tables.total << " heapprofile\n# stickymalloc-profile 1 process "
      << os::process_id() << " reason " << reason << '\n';
  for (const auto& site : tables.sites.all()) {
    if (load_relaxed(site.bytes) == 0) continue;
    const auto frames = report::frames_of(static_cast<report::StackId>(~site.key));
    // jeprof steps back from every return address but the first.
    out << site << ' ' << os::Hex{frames.empty() ? 0 : frames[0] - 1};
    for (size_t i = 1; i < frames.size(); i++) out << ' ' << os::Hex{frames[i]};
    out << '\n';
    flush_above(60 * kKiB);
  }
  out << "\nMAPPED_LIBRARIES:\n";
  for (const Mapping& mapping : tables.mappings.all()) {
    out << std::string_view(mapping.lines, load_acquire(mapping.length)) << '\n';
    flush_above(60 * kKiB);
  }
  out << "# end\n";
  flush_above(0);
  if (file >= 0) os::sys(SYS_close, file);
  return whole;
}

bool is_full(long folder, std::span<char> listing) {
  size_t count = 0;
  for (long size = 1; size > 0 && count < kMostInFolder;) {
    size = os::sys(SYS_getdents64, folder, listing.data(), listing.size());
    for (long at = 0; at < size;) {
      const auto* const entry = reinterpret_cast<const dirent*>(&listing[at]);
      const std::string_view name = entry->d_name;
      if (name.size() > 5 && name.rfind(".heap") == name.size() - 5) count++;
      at += entry->d_reclen;
    }
  }
  return count >= kMostInFolder;
}

// Returns why it cannot, or null.
const char* write_in_folder(Tables& tables, const char* reason, Scratch& scratch) {
  const auto name_of = [&](uint32_t number) {
    scratch.name.clear();
    scratch.name << "stickymalloc-" << os::process_id() << '-' << tables.mark << '.' << number;
    return (scratch.name << ".heap").c_str();
  };
  os::sys(SYS_mkdirat, AT_FDCWD, tables.folder, 0700);
  const long folder =
      os::sys(SYS_openat, AT_FDCWD, tables.folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (folder < 0) return "it cannot be made or read as a folder, or it is a symbolic link";
  const uint32_t number = add_relaxed(tables.files, 1);
  if (number > kKeptPerProcess) os::sys(SYS_unlinkat, folder, name_of(number - kKeptPerProcess), 0);
  const char* problem = is_full(folder, scratch.listing) ? "it holds 1000 profiles" : nullptr;
  // Addresses undo ASLR, so the file is its owner's alone. O_EXCL follows no link.
  constexpr int kNewFile = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
  if (problem == nullptr && !write_to(os::sys(SYS_openat, folder, name_of(number), kNewFile, 0600),
                                      tables, reason, scratch.text)) {
    os::sys(SYS_unlinkat, folder, name_of(number), 0);
    problem = "writing there is not permitted, or there is no room";
  }
  os::sys(SYS_close, folder);
  return problem;
}

}  // namespace

void choose_file_names(Tables& tables) {
  std::string_view given = config::options.profile;
  // A trailing slash would make the kernel follow a link after all.
  while (given.size() > 1 && (given.ends_with('/') || given.ends_with("/.")))
    given.remove_suffix(1);
  const long base = given[0] == '/' ? 0 : os::sys(SYS_getcwd, tables.folder, config::kPathCapacity);
  if (base > 0) tables.folder[base - 1] = '/';
  os::TextWriter(tables.folder + std::max(base, 0L), config::kPathCapacity) << given;
  tables.mark = static_cast<uint32_t>(os::random());
}

void note_mapping(Tables& tables, uintptr_t code) {
  report::Module module;
  if (!report::find_running_module(code, module) || !module.holds(code)) return;
  const Elf64_Phdr& segment = *module.segment_at(code);
  const uintptr_t start = module.base + segment.p_vaddr;
  const uint64_t key = start ^ (segment.p_memsz << 40);
  Mapping* const mapping = tables.mappings.find(key) ? nullptr : tables.mappings.add(key);
  if (mapping == nullptr) return;
  os::TextWriter out(mapping->lines, sizeof mapping->lines);
  out << "# base " << os::Hex{module.base} << " build-id ";
  for (const uint8_t byte : module.build_id()) report::write_hex_byte(out, byte);
  const size_t lead = start % os::page_size();
  write_bare_hex(out << '\n', start - lead) << '-';
  write_bare_hex(out, start + segment.p_memsz) << " r-xp ";
  write_bare_hex(out, segment.p_offset - lead) << " 00:00 0 ";
  os::Text<config::kPathCapacity> path;
  module.write_path(path);
  report::write_printable(out, path.view());
  store_release(mapping->length, out.view().size());
}

bool write_file(Tables& tables, const char* reason, const char* path) {
  void* const memory = os::map_metadata(sizeof(Scratch));
  if (memory == nullptr) return os::say("there is no memory to write a heap profile"), false;
  Scratch& scratch = *new (memory) Scratch;
  const char* problem = nullptr;
  if (path == nullptr) {
    problem = write_in_folder(tables, reason, scratch);
  } else {
    const long file =
        os::sys(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (!write_to(file, tables, reason, scratch.text)) problem = "the file cannot be written";
  }
  if (problem != nullptr) {
    report::write_printable(scratch.text << "cannot save a heap profile in ",
                            path != nullptr ? path : tables.folder);
    os::say((scratch.text << ": " << problem).view());
  }
  os::unmap_metadata(memory, sizeof(Scratch));
  return problem == nullptr;
}

}  // namespace sticky::runtime::profile

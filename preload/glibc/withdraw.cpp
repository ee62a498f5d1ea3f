// A library may have a getline, a daemon or an operator new of its own, which need not even take
// the arguments of ours, and a sanitizer has to see the calls that it wraps. Where ours would hide
// such a definition, the name is withdrawn: the process is bound as if we had never exported it.
//
// That has to be over before any constructor runs, so it is done by the resolver of an indirect
// function, which the loader calls while it relocates this library. By then it has bound the
// libraries behind us, and has yet to bind the program. Nothing here may call one of our exports,
// or use thread-local data.
#include "os/libc.h"
#include "os/loaded_file.h"

using namespace sticky;
using os::LoadedFile;

namespace {

bool is_part_of_glibc(const LoadedFile& file) {
#if defined(__x86_64__)
  return file.defines("GLIBC_2.2.5");
#else
  return file.defines("GLIBC_2.17");
#endif
}

bool is_cxx_runtime(const LoadedFile& file) {
  return file.defines("_ZSt15get_new_handlerv") || file.defines("_ZSt7nothrow");
}

// Whether ours is to stay in front of the definition of `name` in `file`, which is no sanitizer.
bool stays_in_front(const LoadedFile& file, const char* name) {
  if (os::name_starts_with(name, "sticky_") || os::name_starts_with(name, "__sticky_")) return true;
  if (os::name_starts_with(name, "_Z")) return is_cxx_runtime(file);
  // It may be a wrapper of libc's function. Ours calls it in turn, so both get to see the call.
  return !os::is_allocation_call(name) && os::libc_symbol(name) != nullptr &&
         (file.can_pass_calls_on() || file.is_preload());
}

bool is_withdrawn(const Elf64_Sym& symbol) { return ELF64_ST_BIND(symbol.st_info) == STB_LOCAL; }

// Withdraws the names that hide one of `owner`'s, and says whether there were any.
bool withdraw_for(const LoadedFile& ours, const LoadedFile& owner) {
  const bool is_sanitizer = owner.is_sanitizer();
  if (!is_sanitizer && (is_part_of_glibc(owner) || owner.is_allocator())) return false;
  bool any = false;
  for (Elf64_Sym& symbol : ours.all()) {
    if (symbol.st_shndx == SHN_UNDEF || is_withdrawn(symbol) || !owner.may_define(ours, symbol)) {
      continue;
    }
    const char* const name = ours.name(symbol);
    if (!owner.defines(name) || os::hidden_symbol(name) != owner.address(name) ||
        (!is_sanitizer && stays_in_front(owner, name))) {
      continue;
    }
    // The loader passes over a local symbol.
    any |= ours.edit(std::span(&symbol, 1), [&] {
      symbol.st_info = ELF64_ST_INFO(STB_LOCAL, ELF64_ST_TYPE(symbol.st_info));
    });
  }
  return any;
}

// Where these relocations of `user` have led to a withdrawn name, they now lead to `owner`'s.
void bind_again(const LoadedFile& user, std::span<const Elf64_Rela> relocations,
                const LoadedFile& ours, const LoadedFile& owner) {
  for (const Elf64_Rela& relocation : relocations) {
    if (ELF64_R_SYM(relocation.r_info) == 0) continue;
    const Elf64_Sym& wanted = user.symbol(ELF64_R_SYM(relocation.r_info));
    const char* const name = user.name(wanted);
    const Elf64_Sym* const old = ours.find(name);
    if (old == nullptr || !is_withdrawn(*old) || !owner.defines(name)) continue;
    // Where both sides name a version, the user may have asked for libc's.
    if (wanted.st_shndx == SHN_UNDEF && user.has_version(wanted) &&
        owner.has_version(*owner.find(name))) {
      continue;
    }
    auto* const slot = pointer_to<uintptr_t>(user.base() + relocation.r_offset);
    if (*slot != ours.base() + old->st_value + relocation.r_addend) continue;
    const uintptr_t target = address_of(owner.address(name)) + relocation.r_addend;
    user.edit(std::span(slot, 1), [=] { *slot = target; });
  }
}

void give_way(const LoadedFile& ours, const LoadedFile& owner) {
  if (!withdraw_for(ours, owner)) return;
  os::any_file([&](const LoadedFile& user) {
    const auto relocations = [&](int64_t table, int64_t size) {
      return std::span(user.table<const Elf64_Rela>(table), user.entry(size) / sizeof(Elf64_Rela));
    };
    bind_again(user, relocations(DT_RELA, DT_RELASZ), ours, owner);
    bind_again(user, relocations(DT_JMPREL, DT_PLTRELSZ), ours, owner);
    return false;
  });
}

// AddressSanitizer refuses to start unless the first library's name contains that of its runtime,
// since another's names would hide its own. Ours no longer do, so we bear such a name meanwhile.
constinit link_map* renamed = nullptr;
constinit char* true_name = nullptr;

void pass_for_asan() {
  for (renamed = _r_debug.r_map; renamed->l_ld != _DYNAMIC;) renamed = renamed->l_next;
  true_name = renamed->l_name;
  renamed->l_name = const_cast<char*>("libstickymalloc, which gives way to libasan.so");
}

void restore_name() {
  if (renamed != nullptr) renamed->l_name = true_name;
}

}  // namespace

extern "C" STICKY_HIDDEN __attribute__((used)) auto withdraw_names() -> void (*)() {
  // A program that has a copy of this variable gets it filled in only later.
  if (_r_debug.r_map == nullptr) return restore_name;
  os::for_files_behind_us([](const LoadedFile& ours, const LoadedFile& other) {
    give_way(ours, other);
    if (renamed == nullptr && other.defines("__asan_init")) pass_for_asan();
  });
  return restore_name;
}

extern "C" STICKY_HIDDEN void after_withdrawal() __attribute__((ifunc("withdraw_names")));

namespace {

// A sanitizer's runtime has started by now.
__attribute__((constructor(101))) void construct() { after_withdrawal(); }

}  // namespace

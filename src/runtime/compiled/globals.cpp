// The globals that compiled modules have put guards round.
#include "heap/lookup.h"
#include "os/libc.h"
#include "os/text.h"
#include "runtime/compiled/compiled.h"

namespace sticky::runtime {

// One module's globals in address order. A table is reused but never unmapped, since threads go on
// looking while the process exits.
struct GlobalTable {
  struct Entry {
    uintptr_t low;  // of its first guard
    const abi::Global* global;
  };

  GlobalTable* next;
  size_t capacity;
  uintptr_t low;
  size_t span;  // 0 while the table is unused
  size_t count;

  [[nodiscard]] std::span<Entry> entries() const {
    return {pointer_to<Entry>(address_of(this + 1)), count};
  }
};

uintptr_t globals_low = 0;
uintptr_t globals_high = 0;

namespace {

constinit GlobalTable* tables = nullptr;

uintptr_t start_of(const abi::Global& global) { return address_of(&global) + global.start; }
uintptr_t end_of(const abi::Global& global) { return start_of(global) + global.size; }

void protect_whole_pages(uintptr_t start, uintptr_t end) {
  start = align_up(start, os::page_size());
  end = align_down(end, os::page_size());
  if (!os::protect(start, end - start, os::Protection::none)) {
    os::give_up("cannot put guard pages round a global that the policy names");
  }
}

void lay_guard(const abi::Global& global, uintptr_t start, size_t size) {
  if ((global.flags & abi::kNeedsGuardBytes) != 0) {
    os::set_bytes(pointer_to(start), abi::kGuardByte, size);
  }
  if ((global.flags & abi::kGuardPages) != 0) protect_whole_pages(start, start + size);
}

GlobalTable* unused_table(size_t count) {
  for (GlobalTable* table = tables; table != nullptr; table = table->next) {
    if (table->span == 0 && table->capacity >= count) return table;
  }
  const size_t size = sizeof(GlobalTable) + (count * sizeof(GlobalTable::Entry));
  auto* table = static_cast<GlobalTable*>(os::map_metadata(size));
  if (table == nullptr) os::give_up("there is no memory for the table of a module's globals");
  table->capacity = count;
  table->next = tables;
  store_release(tables, table);
  return table;
}

}  // namespace

GlobalTable* add_globals(std::span<const abi::Global> globals) {
  if (globals.empty()) return nullptr;
  const os::Locked locked(compiled_lock);
  GlobalTable* table = unused_table(globals.size());
  table->count = 0;
  for (const abi::Global& global : globals) {
    lay_guard(global, start_of(global) - global.before, global.before);
    lay_guard(global, end_of(global), global.after);
    ++table->count;
    table->entries().back() = {start_of(global) - global.before, &global};
  }
  std::ranges::make_heap(table->entries(), {}, &GlobalTable::Entry::low);
  std::ranges::sort_heap(table->entries(), {}, &GlobalTable::Entry::low);  // less code than sort
  const abi::Global& last = *table->entries().back().global;
  store_relaxed(table->low, table->entries().front().low);
  store_release(table->span, end_of(last) + last.after - table->low);
  if (globals_low == 0 || table->low < globals_low) store_release(globals_low, table->low);
  store_release(globals_high, std::max(globals_high, table->low + table->span));
  return table;
}

void remove_globals(GlobalTable& table) {
  const os::Locked locked(compiled_lock);
  store_release(table.span, 0);
}

bool find_global(uintptr_t pointer, heap::Object& object) {
  if (!may_touch_globals(pointer, 1)) return false;
  for (const GlobalTable* table = load_acquire(tables); table != nullptr; table = table->next) {
    const size_t span = load_acquire(table->span);
    if (pointer - load_relaxed(table->low) >= span) continue;
    const auto above =
        std::ranges::upper_bound(table->entries(), pointer, {}, &GlobalTable::Entry::low);
    const abi::Global& global = *std::prev(above)->global;
    if (pointer >= end_of(global) + global.after) return false;
    object = {};
    object.start = start_of(global);
    object.size = global.size;
    object.storage = report::Storage::global;
    object.isolated = (global.flags & abi::kGuardPages) != 0;
    if (global.label != 0) {
      name_subject(object, pointer_to<char>(address_of(&global) + global.label),
                   global.declaration);
    }
    return true;
  }
  return false;
}

bool find_object(uintptr_t pointer, heap::Object& object) {
  return heap::find(pointer, object) || find_global(pointer, object);
}

bool diagnose(uintptr_t pointer, size_t size, report::Fault& fault) {
  heap::Object global;
  if (!find_global(pointer, global)) return heap::diagnose(pointer, size, fault);
  const bool is_before = pointer < global.start;
  fault.kind = is_before ? report::Kind::global_underflow : report::Kind::global_overflow;
  fault.address = is_before ? pointer : std::max(pointer, global.start + global.size);
  fault.length = size;
  fault.subject = global;
  return true;
}

std::optional<size_t> room_in_global(uintptr_t pointer) {
  heap::Object object;
  if (!find_global(pointer, object)) return std::nullopt;
  const size_t offset = pointer - object.start;
  return offset < object.size ? object.size - offset : 0;
}

void name_subject(report::Subject& subject, const char* label, abi::Declaration where) {
  if (label == nullptr) return;
  subject.name = label;
  subject.file = label + where.name_length + 1;
  subject.line = where.line;
}

}  // namespace sticky::runtime

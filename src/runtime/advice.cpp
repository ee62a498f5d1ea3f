#include "runtime/advice.h"

#include <sys/mman.h>

#include <cerrno>

#include "heap/heap.h"
#include "heap/lookup.h"
#include "os/syscall.h"
#include "tag/mte.h"

namespace sticky::runtime {
namespace {

// Older headers lack these.
constexpr int kWipeOnFork = 18;
constexpr int kKeepOnFork = 19;
constexpr int kDiscardLocked = 24;
constexpr int kRemoveGuard = 103;

// Pages that were given MADV_WIPEONFORK, each with its object's tag. 0 is a vacancy.
struct WipedPages {
  uintptr_t pages[511];
  WipedPages* next;
};
constinit WipedPages* wiped_pages = nullptr;

bool discards(int advice) {
  return advice == MADV_DONTNEED || advice == MADV_FREE || advice == kDiscardLocked;
}

// Whether the advice stays on the pages, and would then harm a later object there. That leaves out
// hints on huge pages (14 and 15), and those that act once (20 to 25 among them).
bool lasts(int advice) {
  return advice != MADV_NORMAL && advice != MADV_WILLNEED && !discards(advice) && advice != 14 &&
         advice != 15 && (advice < 20 || advice > 25);
}

bool is_inside_live_object(uintptr_t start, size_t size) {
  const size_t room = heap::remaining(start);
  return room != heap::kNotOurs && room >= size;
}

// This futex call changes nothing, but fails where a write would fault.
bool is_writable(uintptr_t page) {
  constexpr int kWakeAndOperate = 128 + 5;
  constexpr int kAddZero = 1 << 28;
  return os::sys(SYS_futex, page, kWakeAndOperate, 0, 0, page, kAddZero) != -EFAULT;
}

// Gives a page that has lost its tags the pointer's. The program may have protected it.
void retag(uintptr_t pointer) {
  const uintptr_t page = tag::untagged(pointer);
  const size_t size = os::page_size();
  // The kernel may check tags for futex, and a page that has kept its own then refuses `page`.
  if (is_writable(page) || is_writable(pointer)) {
    if (tag::mte::load_tag(page) == 0) tag::mte::store_tags(pointer, size);
    return;
  }
  const bool readable = os::is_readable(page) || os::is_readable(pointer);
  // If this does not help, the page holds a guard marker, and its removal brings us back.
  if (!os::protect(page, size, os::Protection::read_write)) return;
  if (!is_writable(page) && !is_writable(pointer)) return;
  tag::mte::store_tags(pointer, size);
  (void)os::protect(page, size, readable ? os::Protection::read : os::Protection::none);
}

template <typename T>
bool fill_vacancy(T& place, T value) {
  T seen{};
  return __atomic_compare_exchange_n(&place, &seen, value, false, __ATOMIC_ACQ_REL,
                                     __ATOMIC_ACQUIRE) ||
         seen == value;
}

bool remember_wiped(uintptr_t page) {
  for (WipedPages** link = &wiped_pages;; link = &(*link)->next) {
    if (load_acquire(*link) == nullptr) {
      auto* const more = static_cast<WipedPages*>(os::map_metadata(sizeof(WipedPages)));
      if (more == nullptr) return false;
      if (!fill_vacancy(*link, more)) os::unmap_metadata(more, sizeof(WipedPages));
    }
    for (uintptr_t& entry : (*link)->pages) {
      if (fill_vacancy(entry, page)) return true;
    }
  }
}

template <typename Visit>
void each_wiped_page(Visit visit) {
  for (WipedPages* list = load_acquire(wiped_pages); list; list = load_acquire(list->next)) {
    for (uintptr_t& entry : list->pages) {
      if (load_relaxed(entry) != 0) visit(entry);
    }
  }
}

// `start` has its object's tag, and all of the pages are that object's.
int advise_on_tagged_pages(uintptr_t start, size_t size, int advice, Madvise* next) {
  const size_t page = os::page_size();
  // An earlier object in this place must not undo this one's advice later.
  if (advice == kWipeOnFork) withdraw_advice_on_freed_pages();
  for (size_t offset = 0; advice == kWipeOnFork && offset < size; offset += page) {
    if (remember_wiped(start + offset)) continue;
    errno = EAGAIN;
    return -1;
  }
  // After MADV_FREE the tags could go at any later time, so they are made to go now.
  const int result =
      next(pointer_to(tag::untagged(start)), size, advice == MADV_FREE ? MADV_DONTNEED : advice);
  // A call that fails half-way has discarded some pages.
  for (size_t offset = 0; advice != kWipeOnFork && offset < size; offset += page) {
    retag(start + offset);
  }
  return result;
}

}  // namespace

int advise(void* pointer, size_t size, int advice, Madvise* next) {
  const uintptr_t start = address_of(pointer);
  if (lasts(advice)) heap::note_alteration(start, size, false);
  if (tag::in_window(start)) {
    // fork copies this heap, and no child may share it.
    if (advice == MADV_DOFORK) advice = MADV_NORMAL;
    return next(pointer, size, discards(advice) ? MADV_REMOVE : advice);
  }
  heap::Object object;
  if (tag::roots.carrier == tag::Carrier::mte && start % os::page_size() == 0 &&
      (discards(advice) || advice == kWipeOnFork || advice == kRemoveGuard) &&
      heap::find(start, object)) {
    // The kernel ignores the pointer's tag, so a program may leave it out.
    const unsigned tag = tag::tag_of(object.start);
    const uintptr_t tagged = tag::with_tag(tag::untagged(start), tag);
    // A slot that has the tag 0 today may have another when the process forks.
    const bool in_slab = heap::span_at(start)->kind == heap::SpanKind::slab;
    if ((tag != 0 || (in_slab && advice == kWipeOnFork)) && is_inside_live_object(tagged, size)) {
      return advise_on_tagged_pages(tagged, size, advice, next);
    }
  }
  return next(pointer, size, advice);
}

void withdraw_advice_on_freed_pages() {
  each_wiped_page([](uintptr_t& entry) {
    const uintptr_t page = load_relaxed(entry);
    if (is_inside_live_object(page, 1)) return;
    os::sys(SYS_madvise, tag::untagged(page), os::page_size(), kKeepOnFork);
    store_relaxed(entry, 0);
  });
}

void retag_wiped_pages() {
  each_wiped_page([](uintptr_t page) {
    if (is_inside_live_object(page, 1)) retag(page);
  });
}

}  // namespace sticky::runtime

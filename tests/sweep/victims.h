/* Frees objects while pointers to them are kept, and looks whether their memory is handed out
 * again. Each victim has a decoy to which no pointer is kept. The work goes on until a decoy has
 * been reused, so a trial cannot pass merely because nothing came back. */
#pragma once

#include "pages/pages.h"

#define APART __attribute__((noinline))

enum { kVictims = 8, kMostBatches = 2000, kFewestBatches = 10 };

typedef volatile uintptr_t word;

struct trial {
  size_t size;
  void* (*allocate)(size_t); /* malloc if null */
  bool on_own_pages;         /* so that few are made at a time */
  uintptr_t addend;          /* from an object's start to what is kept */
};

/* Complemented, so that they are no pointers: the victims, and then the decoys. */
static word hidden[2 * kVictims];

/* Strict keeps callers apart, so all objects come from this one. */
APART static char* new_object(const struct trial* trial) {
  return touched((trial->allocate != NULL ? trial->allocate : malloc)(trial->size), 1);
}

APART static void wipe_stack(void) {
  word area[1024];
  for (size_t i = 0; i < COUNT(area); i++) area[i] = 0;
}

/* Live objects part them, so that a pointer past the end of one is in no other. */
APART static void make_victims(const struct trial* trial, word* keep) {
  for (size_t i = 0; i < COUNT(hidden); i++) {
    hidden[i] = ~(uintptr_t)new_object(trial);
    if (i < kVictims && keep != NULL) keep[i] = ~hidden[i] + trial->addend;
    new_object(trial);
  }
}

APART static void free_hidden_from(size_t first) {
  for (size_t i = first; i < COUNT(hidden); i++) free((void*)~hidden[i]);
}

static inline void free_victims(void) { free_hidden_from(0); }

/* Fails if the object lies on a victim. True if it lies on a decoy. */
APART static bool judge(const void* object, size_t size, size_t victim_size) {
  const uintptr_t place = place_of(object);
  bool on_decoy = false;
  for (size_t i = 0; i < COUNT(hidden); i++) {
    if (!overlap(place, size, place_of((void*)~hidden[i]), victim_size)) continue;
    CHECKF(i >= kVictims, "an object of %zu bytes was reused under a pointer", victim_size);
    on_decoy = true;
  }
  return on_decoy;
}

APART static bool run_batch(const struct trial* trial) {
  static void* volatile batch[MB / 64];
  const bool few = trial->on_own_pages || trial->size > 32 * KB;
  const size_t count = few ? 32 : MB / (trial->size + 64);
  bool on_decoy = false;
  for (size_t i = 0; i < count; i++) {
    batch[i] = new_object(trial);
    on_decoy |= judge(batch[i], trial->size, trial->size);
  }
  for (size_t i = 0; i < count; i++) free(batch[i]), batch[i] = NULL;
  return on_decoy;
}

static inline void outlast_the_decoys(const struct trial* trial) {
  int batches = 0;
  for (wipe_stack(); !run_batch(trial); wipe_stack())
    CHECKF(++batches < kMostBatches, "no object of %zu bytes is ever reused", trial->size);
  for (int more = 0; more < kFewestBatches + (batches / 2); more++) run_batch(trial);
}

static inline void try_keeping(word* keep, struct trial trial) {
  make_victims(&trial, keep);
  free_victims();
  outlast_the_decoys(&trial);
}

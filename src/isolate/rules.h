// The heap rules of this process's policy. Read-only after start-up.
#pragma once

#include <span>

#include "config/policy.h"
#include "heap/object.h"
#include "os/sealed.h"

namespace sticky::isolate {

struct HeapRule : config::Rule {
  heap::Domain domain;
};

struct Rules {
  std::span<const HeapRule> all;
  size_t own_tags;
  size_t depth;   // the greatest of any rule
  size_t frames;  // the most that any rule spans
};
extern STICKY_HIDDEN os::Sealed<Rules> rules;

// If the policy cannot be had, gives file, line and cause to config::do_without.
void load_rules(const char* path);

}  // namespace sticky::isolate

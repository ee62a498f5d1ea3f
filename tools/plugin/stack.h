// Moving stack objects off the ordinary stack.
#pragma once

#include "library.h"
#include "scopes.h"

namespace sticky::plugin {

// Gathers the fixed-size allocas at the top of the entry block, where splitting it leaves them be.
void gather_allocas(llvm::Function& function);

// Gives each by-value argument whose address gets about an alloca, so that it can be relocated.
void copy_exposed_arguments(llvm::Function& function);

// Those of `unsafe` that have a fixed size and can be given a slot.
Objects movable_objects(llvm::ArrayRef<llvm::AllocaInst*> unsafe);

// -fsticky=stack: puts the objects of `scopes`, and all of run-time size, in the thread's regions.
void relocate_objects(llvm::Function& function, const Scopes& scopes, Library& library,
                      const Settings& settings);

// -fsticky-policy: makes isolated objects of those that the policy names.
void promote_objects(llvm::Function& function, Library& library);

}  // namespace sticky::plugin

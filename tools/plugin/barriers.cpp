#include "barriers.h"

#include "scopes.h"

namespace sticky::plugin {

using namespace llvm;

Barriers::Barriers(const Module& module) {
  for (const Function& function : module) {
    if (!function.isDeclaration() && function.isDSOLocal() && !function.isInterposable() &&
        !function.hasFnAttribute(Attribute::Naked)) {
      harmless_.insert(&function);
    }
  }
  for (bool changed = true; changed;) {
    changed = false;
    for (const Function& function : module) {
      if (harmless_.contains(&function) && may_free(function)) changed = harmless_.erase(&function);
    }
  }
}

// A longjmp or an exception from a dead end lands behind another barrier.
bool Barriers::may_free(const Function& function) const {
  return any_of(function, [&](const BasicBlock& block) {
    return !isa<UnreachableInst>(block.getTerminator()) &&
           any_of(block, [&](const Instruction& each) { return may_free(each); });
  });
}

bool Barriers::may_free(const Instruction& instruction) const {
  // Another thread's free, or its change of a permission, is ordered before an access by these.
  if (instruction.isAtomic() || instruction.isVolatile()) return true;
  if (changes_scope(instruction)) return true;
  const auto* call = dyn_cast<CallBase>(&instruction);
  if (call == nullptr || isa<MemIntrinsic>(call)) return false;
  if (!isa<CallInst>(call) || call->hasFnAttr(Attribute::ReturnsTwice)) return true;
  if (harmless_.contains(call->getCalledFunction())) return false;
  if (may_not_return(instruction)) return true;
  if (isa<IntrinsicInst>(call)) return call->getIntrinsicID() == Intrinsic::stackrestore;
  return !call->onlyReadsMemory() &&
         !(call->hasFnAttr(Attribute::NoFree) && call->hasFnAttr(Attribute::NoSync));
}

bool Barriers::may_not_return(const Instruction& instruction) {
  const auto* call = dyn_cast<CallBase>(&instruction);
  return call != nullptr && !isa<MemIntrinsic>(call) &&
         (!call->willReturn() || !call->doesNotThrow());
}

}  // namespace sticky::plugin

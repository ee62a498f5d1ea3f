// Deciding which checks a function needs, and where.
#pragma once

#include <llvm/ADT/SmallPtrSet.h>
#include <llvm/IR/PassManager.h>

#include "accesses.h"
#include "barriers.h"
#include "scopes.h"
#include "settings.h"

namespace sticky::plugin {

class Rooms;

struct Check {
  enum class Kind : uint8_t {
    guard,       // is `byte` a guard byte?
    tag,         // does the shadow of `byte` hold the pointer's tag?
    range,       // both of those, for every byte
    metadata,    // ask the library, without touching the memory
    permission,  // may this compartment make the access?
  };

  Kind kind;
  llvm::Instruction* before;
  Access access;
  int64_t byte = 0;               // from access.base
  llvm::Value* length = nullptr;  // in place of access.size
  bool uses_value = false;        // the byte is taken from what the access, a load, has read
  bool calls_libc = false;        // so it is needed only if memcpy and its kin do not check
  bool is_rare = false;           // its place is on a path that is seldom taken
};

// `unchecked` holds the allocas that are safe, or that will have no guards.
std::vector<Check> plan_checks(llvm::Function& function, llvm::FunctionAnalysisManager& analyses,
                               const llvm::SmallPtrSetImpl<const llvm::Value*>& unchecked,
                               const Scopes& scopes, const Barriers& barriers, Rooms& rooms,
                               const Settings& settings);

}  // namespace sticky::plugin

// A way round the tag checks of a loop that indexes one object over and over. After a few of them
// the loop asks how much room the object has, and from then on only compares the index with that.
// Under -fsticky=temporal the index does not matter, so the first check is the last.
#pragma once

#include <llvm/Analysis/LoopInfo.h>

#include "barriers.h"
#include "library.h"
#include "plan.h"
#include "runs.h"

namespace sticky::plugin {

class Rooms {
 public:
  Rooms(const Barriers& barriers, llvm::ScalarEvolution& evolution, const Settings& settings)
      : barriers_(barriers), evolution_(evolution), is_boundless_(!settings.checks_guards()) {}

  // Offers the way round to a group in `loop`, whose tag and guard checks are [first, end).
  void offer(const Group& group, llvm::Loop& loop, size_t first, size_t end);

  // These change the function: one before its checks are emitted, and the other after.
  void divert(llvm::MutableArrayRef<Check> checks, Library& library);
  void forget_at_barriers();

 private:
  // What one loop knows of the object that `root` points into.
  struct Scope {
    llvm::Value* root;
    const llvm::Loop* loop;
    llvm::SmallVector<llvm::Instruction*> forget_before;
    llvm::AllocaInst* room = nullptr;  // an abi::Room
  };
  struct Shortcut {
    size_t scope;
    llvm::Instruction* before;
    llvm::Value* base;
    int64_t offset;
    size_t first;
    size_t end;
  };

  const llvm::SmallVector<llvm::Instruction*>& frees_in(const llvm::Loop& loop);

  const Barriers& barriers_;
  llvm::ScalarEvolution& evolution_;
  bool is_boundless_;
  llvm::DenseMap<const llvm::Loop*, llvm::SmallVector<llvm::Instruction*>> frees_;
  std::vector<Scope> scopes_;
  std::vector<Shortcut> shortcuts_;
};

}  // namespace sticky::plugin

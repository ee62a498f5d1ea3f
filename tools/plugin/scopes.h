// What the scopes of a function's objects are used for: to let objects take turns in one slot or,
// under -fsticky=lifetime, to tell when each may be touched.
#pragma once

#include <llvm/Analysis/StackLifetime.h>
#include <llvm/IR/IntrinsicInst.h>

#include <optional>

#include "settings.h"

namespace sticky::plugin {

using Objects = llvm::SmallVector<llvm::AllocaInst*, 2>;

class Scopes {
 public:
  // Drops the lifetime markers of `objects`, which are to be moved, but for those that will matter.
  Scopes(llvm::Function& function, llvm::ArrayRef<llvm::AllocaInst*> objects,
         const Settings& settings);

  // The objects of each slot. No two of them are ever in scope together.
  [[nodiscard]] llvm::ArrayRef<Objects> slots() const { return slots_; }
  [[nodiscard]] bool has_guard_bytes() const { return has_guard_bytes_; }
  [[nodiscard]] unsigned class_of(const llvm::AllocaInst& object) const;
  [[nodiscard]] bool may_be_out_of_scope(const llvm::AllocaInst& object,
                                         const llvm::Instruction& access) const;

 private:
  void share_slots(llvm::Function& function, llvm::ArrayRef<llvm::AllocaInst*> objects);

  bool has_guard_bytes_;
  bool has_room_for_guard_;
  llvm::SmallVector<Objects> slots_;
  llvm::SmallVector<const llvm::AllocaInst*> watched_;
  std::optional<llvm::StackLifetime> in_scope_;  // of watched_
};

// Whether this is a lifetime marker that has been kept. An object's bounds change there.
bool changes_scope(const llvm::Instruction& instruction);

bool opens_scope(const llvm::IntrinsicInst* marker);
llvm::SmallVector<llvm::IntrinsicInst*> markers_of(llvm::AllocaInst& object);
void drop_markers(llvm::AllocaInst& object);

// Of an object of fixed size.
uint64_t size_of(const llvm::AllocaInst& object);

}  // namespace sticky::plugin

#include "rooms.h"

#include <llvm/Analysis/ScalarEvolutionExpressions.h>

namespace sticky::plugin {
namespace {

using namespace llvm;
using abi::Room;

// Asking costs about as much as this many checks.
constexpr uint64_t kChecksBeforeAsking = 8;
// What is known is dropped at each of them, which takes code.
constexpr size_t kMaxFreesInScope = 12;

}  // namespace

const SmallVector<Instruction*>& Rooms::frees_in(const Loop& loop) {
  const auto [entry, is_new] = frees_.try_emplace(&loop);
  if (!is_new) return entry->second;
  for (BasicBlock* block : loop.blocks()) {
    for (Instruction& each : *block) {
      if (barriers_.may_free(each)) entry->second.push_back(&each);
    }
  }
  return entry->second;
}

void Rooms::offer(const Group& group, Loop& loop, size_t first, size_t end) {
  int64_t low = INT64_MAX;
  int64_t high = INT64_MIN;
  for (const Access& access : group.accesses) {
    low = std::min(low, access.offset);
    high = std::max(high, access.end());
  }
  const auto* root = dyn_cast<SCEVUnknown>(evolution_.getPointerBase(group.accesses.front().stem));
  if (root == nullptr || root->getType() != group.base()->getType() || high - low > Room::kReach)
    return;
  const auto can_hold = [&](const Loop* outer, size_t frees) {
    return outer != nullptr && outer->getLoopPreheader() != nullptr &&
           outer->isLoopInvariant(root->getValue()) && frees_in(*outer).size() <= frees;
  };
  if (!can_hold(&loop, 0)) return;
  const Loop* widest = &loop;
  while (can_hold(widest->getParentLoop(), kMaxFreesInScope)) widest = widest->getParentLoop();
  // A second return from setjmp would pass by the place where the room is forgotten.
  const auto returns_twice = [](const Instruction* each) {
    return isa<CallBase>(each) && cast<CallBase>(each)->hasFnAttr(Attribute::ReturnsTwice);
  };
  if (any_of(frees_in(*widest), returns_twice)) widest = &loop;

  const size_t scope = find_if(scopes_,
                               [&](const Scope& each) {
                                 return each.root == root->getValue() && each.loop == widest;
                               }) -
                       scopes_.begin();
  if (scope == scopes_.size()) {
    scopes_.push_back({root->getValue(), widest, frees_in(*widest)});
    scopes_.back().forget_before.push_back(widest->getLoopPreheader()->getTerminator());
  }
  shortcuts_.push_back({scope, group.before, group.base(), low, first, end});
}

void Rooms::divert(MutableArrayRef<Check> checks, Library& library) {
  for (const Shortcut& shortcut : shortcuts_) {
    Scope& scope = scopes_[shortcut.scope];
    Builder builder(shortcut.before);
    Type* wide = builder.getInt64Ty();
    if (scope.room == nullptr) {
      BasicBlock& entry = shortcut.before->getFunction()->getEntryBlock();
      static_assert(sizeof(Room) == 16 && offsetof(Room, limit) == 0);
      scope.room = Builder(&entry, entry.begin()).CreateAlloca(ArrayType::get(wide, 2));
      exempt_object(*scope.room);
    }
    Value* distance = builder.getInt64(0);
    if (!is_boundless_) {
      Value* address = add_offset(builder, work_out_again(builder, shortcut.base), shortcut.offset);
      distance = builder.CreateSub(builder.CreatePtrToInt(address, wide),
                                   builder.CreatePtrToInt(scope.root, wide));
    }
    Value* limit = builder.CreateLoad(wide, scope.room, true);
    Instruction* usual_way = branch_rarely(builder, builder.CreateICmpULE(limit, distance));
    for (Check& check : checks.slice(shortcut.first, shortcut.end - shortcut.first)) {
      check.before = usual_way;
      check.uses_value = false;
      check.is_rare = true;
    }

    builder.SetInsertPoint(usual_way);
    if (is_boundless_) {
      builder.CreateStore(builder.getInt64(1), scope.room, true);
      continue;
    }
    Value* counter = add_offset(builder, scope.room, offsetof(Room, checks));
    Value* count = builder.CreateAdd(builder.CreateLoad(wide, counter), builder.getInt64(1));
    builder.CreateStore(count, counter);
    builder.SetInsertPoint(
        branch_rarely(builder, builder.CreateICmpEQ(count, builder.getInt64(kChecksBeforeAsking))));
    library.call_thunk(builder, "__sticky_measure", scope.root, scope.room);
  }
}

void Rooms::forget_at_barriers() {
  for (const Scope& scope : scopes_) {
    for (Instruction* place : scope.forget_before) {
      Builder builder(place);
      builder.CreateStore(builder.getInt64(0), scope.room, true);
      if (is_boundless_) continue;
      builder.CreateStore(builder.getInt64(0),
                          add_offset(builder, scope.room, offsetof(Room, checks)));
    }
  }
}

}  // namespace sticky::plugin

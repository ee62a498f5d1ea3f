#include "scopes.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/IR/InstIterator.h>

#include "llvm_versions.h"

namespace sticky::plugin {
namespace {

using namespace llvm;

constexpr char kScopeKind[] = "sticky.scope";
constexpr uint64_t kMaxUnsharedBytes = 512;

// The markers say nothing of a second return from setjmp, or of an object behind a phi.
bool markers_tell_all(Function& function) {
  return !function.callsFunctionThatReturnsTwice() &&
         all_of(instructions(function), [](const Instruction& each) {
           return !each.isLifetimeStartOrEnd() ||
                  isa<AllocaInst>(marked_object(cast<CallBase>(each)));
         });
}

void keep_markers(AllocaInst& object) {
  for (Instruction* marker : markers_of(object)) {
    marker->setMetadata(kScopeKind, MDNode::get(object.getContext(), {}));
  }
}

}  // namespace

Scopes::Scopes(Function& function, ArrayRef<AllocaInst*> objects, const Settings& settings)
    : has_guard_bytes_(settings.checks_guards() || function.hasStackProtectorFnAttr()),
      // On arm64, tags part the slots.
      has_room_for_guard_(has_guard_bytes_ || !triple_of(*function.getParent()).isAArch64()) {
  const bool has_scopes = !objects.empty() && markers_tell_all(function);
  MapVector<unsigned, Objects> by_class;
  for (AllocaInst* object : objects) {
    if (!has_scopes || none_of(markers_of(*object), opens_scope)) {
      drop_markers(*object);
      slots_.push_back({object});
    } else if (settings.has(abi::kLifetime)) {
      keep_markers(*object);
      watched_.push_back(object);
      slots_.push_back({object});
    } else {
      by_class[class_of(*object)].push_back(object);
    }
  }
  if (!watched_.empty())
    in_scope_.emplace(function, watched_, StackLifetime::LivenessType::Must).run();

  // Each turn costs a few stores, so a few small objects keep slots of their own.
  Objects crowded;
  for (const auto& [size_class, peers] : by_class) {
    if (peers.size() > 1 && peers.size() * abi::slot_size(size_class) > kMaxUnsharedBytes) {
      append_range(crowded, peers);
      continue;
    }
    for (AllocaInst* object : peers) {
      drop_markers(*object);
      slots_.push_back({object});
    }
  }
  if (!crowded.empty()) share_slots(function, crowded);
}

void Scopes::share_slots(Function& function, ArrayRef<AllocaInst*> objects) {
  const SmallVector<const AllocaInst*> asked(objects);
  StackLifetime lifetimes(function, asked, StackLifetime::LivenessType::May);
  lifetimes.run();
  SmallVector<std::pair<Objects, StackLifetime::LiveRange>, 4> shared;
  for (AllocaInst* object : objects) {
    const StackLifetime::LiveRange& range = lifetimes.getLiveRange(object);
    auto* slot = find_if(shared, [&](const auto& each) {
      return class_of(*each.first.front()) == class_of(*object) && !each.second.overlaps(range);
    });
    if (slot == shared.end()) slot = &shared.emplace_back(Objects(), range);
    slot->first.push_back(object);
    slot->second.join(range);
  }
  for (const Objects& sharers : make_first_range(shared)) {
    for (AllocaInst* object : sharers) (sharers.size() > 1 ? keep_markers : drop_markers)(*object);
    slots_.push_back(sharers);
  }
}

unsigned Scopes::class_of(const AllocaInst& object) const {
  return abi::class_for(size_of(object), object.getAlign().value(), has_room_for_guard_);
}

bool Scopes::may_be_out_of_scope(const AllocaInst& object, const Instruction& access) const {
  return in_scope_ && is_contained(watched_, &object) && in_scope_->isReachable(&access) &&
         !in_scope_->isAliveAfter(&object, &access);
}

bool changes_scope(const Instruction& instruction) {
  return instruction.isLifetimeStartOrEnd() && instruction.hasMetadata(kScopeKind);
}

bool opens_scope(const IntrinsicInst* marker) {
  return marker->getIntrinsicID() == Intrinsic::lifetime_start;
}

SmallVector<IntrinsicInst*> markers_of(AllocaInst& object) {
  SmallVector<IntrinsicInst*> markers;
  for (User* user : object.users()) {
    if (auto* marker = dyn_cast<LifetimeIntrinsic>(user)) markers.push_back(marker);
  }
  return markers;
}

void drop_markers(AllocaInst& object) {
  for (Instruction* marker : markers_of(object)) marker->eraseFromParent();
}

uint64_t size_of(const AllocaInst& object) {
  return object.getAllocationSize(layout_of(object)).value_or(TypeSize::getFixed(0));
}

}  // namespace sticky::plugin

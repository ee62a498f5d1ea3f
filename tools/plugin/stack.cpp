#include "stack.h"

#include <llvm/Analysis/CFG.h>
#include <llvm/BinaryFormat/Dwarf.h>
#include <llvm/IR/CycleInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/EscapeEnumerator.h>

#include "accesses.h"
#include "llvm_versions.h"

namespace sticky::plugin {
namespace {

using namespace llvm;
using abi::Frame;
using abi::StackSlot;

// Witnesses and lists are read behind the compiler's back, by the library and by signal handlers.
constexpr bool kVolatile = true;

template <typename Kind>
SmallVector<Kind*> all_of_kind(Function& function) {
  SmallVector<Kind*> found;
  for (Instruction& instruction : instructions(function)) {
    if (auto* each = dyn_cast<Kind>(&instruction)) found.push_back(each);
  }
  return found;
}

Instruction* after_allocas(Function& function) {
  return &*function.getEntryBlock().getFirstNonPHIOrDbgOrAlloca();
}

bool can_move(const AllocaInst& object) {
  const auto size = object.getAllocationSize(layout_of(object));
  return !is_exempt_object(object) && !object.isSwiftError() && !object.isUsedWithInAlloca() &&
         !object.getAllocatedType()->isScalableTy() && (!size || *size <= abi::kMaxObjectSize) &&
         object.getAlign().value() <= abi::kMaxAlignment;
}

// A scalar that is never read, written or passed on is there for its address: that is how programs
// measure the depth of their stack.
bool is_depth_marker(const AllocaInst& object) {
  return object.getAllocatedType()->isIntOrPtrTy() && !object.isArrayAllocation() &&
         !lends_its_value(object) && all_of(object.users(), [&](const User* user) {
           const auto* store = dyn_cast<StoreInst>(user);
           return store != nullptr ? store->getPointerOperand() != &object
                                   : isa<PtrToIntInst, ICmpInst, LifetimeIntrinsic>(user);
         });
}

// A tail call uses none of the caller's objects, so they go first and it stays a jump.
Instruction* place_before(Instruction& exit) {
  auto* call = dyn_cast_or_null<CallInst>(previous_code(exit));
  const bool is_jump =
      call != nullptr && !isa<IntrinsicInst>(call) && isa<ReturnInst>(exit) &&
      (call->isMustTailCall() || (call->isTailCall() && !call->hasByValArgument()));
  return is_jump ? call : &exit;
}

class Mover {
 public:
  Mover(Function& function, Library& library, bool checks_lifetimes)
      : function_(function),
        library_(library),
        builder_(function.getContext()),
        checks_lifetimes_(checks_lifetimes) {
    // Marks the end of the allocas, whatever is inserted or removed round it.
    builder_.SetInsertPoint(after_allocas(function));
    start_ = builder_.CreateIntrinsic(builder_.getVoidTy(), Intrinsic::donothing, {});
    for (BasicBlock& block : function) {
      Instruction* last = block.getTerminator();
      if (isa<ReturnInst, ResumeInst>(last)) exits_.push_back(place_before(*last));
    }
  }
  ~Mover() { start_->eraseFromParent(); }
  Mover(const Mover&) = delete;
  Mover& operator=(const Mover&) = delete;

  // Objects of fixed size take their slots with no call.
  void move_to_slots(const Scopes& scopes) {
    const auto places = choose_places(scopes.slots());
    SmallVector<Held> held;
    for (const auto& [objects, place] : zip(scopes.slots(), places)) {
      held.push_back(plan_slot(objects, place, scopes));
    }
    for (const Held& each : held) take_slot(each);
    for (const Held& each : held) take_turns(each);
    // In the reverse order, so that the lists end as they began.
    for (const Held& each : reverse(held)) {
      for (const auto& [exit, is_certain] : each.exits) return_slot(each, exit, is_certain);
    }
    for (const Held& each : held) {
      for (AllocaInst* object : each.objects) {
        tell_debugger(*object, each.witness, {dwarf::DW_OP_deref, dwarf::DW_OP_deref});
        replace(*object, each.pointer);
      }
    }
  }

  // Objects of fixed size that the library looks after: isolated ones, or all under `lifetime`.
  void move_to_frame(ArrayRef<Objects> slots) {
    if (slots.empty()) return;
    const auto places = choose_places(slots);
    Value* frame = create_frame();
    SmallVector<Value*> pointers;
    for (const auto& [objects, place] : zip(slots, places)) {
      pointers.push_back(allocate_in(frame, *objects.front(), place));
    }
    for (const auto& [objects, pointer] : zip(slots, pointers)) replace(*objects.front(), pointer);
  }

  // They all go together, since saving and restoring the stack pointer comes to mean their frame.
  void move_dynamic_objects(ArrayRef<AllocaInst*> objects) {
    if (objects.empty() || !all_of(objects, [](AllocaInst* each) { return can_move(*each); }))
      return;
    Value* frame = create_frame();
    for (AllocaInst* object : objects) {
      drop_markers(*object);
      replace(*object, allocate_in(frame, *object, object));
    }
    for (CallInst* call : all_of_kind<CallInst>(function_)) {
      builder_.SetInsertPoint(call);
      if (call->getIntrinsicID() == Intrinsic::stacksave) {
        call->replaceAllUsesWith(load_newest(frame));
        call->eraseFromParent();
      } else if (call->getIntrinsicID() == Intrinsic::stackrestore) {
        release(frame, call->getArgOperand(0));
        call->eraseFromParent();
      } else if (call->canReturnTwice()) {
        Value* mark = load_newest(frame);
        builder_.SetInsertPoint(call->getNextNode());
        release(frame, mark);
      }
    }
  }

  // Makes exceptions pass through this function's exits too.
  void catch_unwinding() {
    if (function_.doesNotThrow()) return;
    for (LandingPadInst* pad : all_of_kind<LandingPadInst>(function_)) pad->setCleanup(true);
    exits_.clear();
    EscapeEnumerator escapes(function_, "sticky.cleanup");
    while (Builder* exit = escapes.Next()) exits_.push_back(&*exit->GetInsertPoint());
  }

 private:
  struct Held {
    Objects objects;
    Instruction* place;
    unsigned size_class;
    bool is_guarded;
    AllocaInst* witness;
    Instruction* pointer;                              // a stand-in until the slot is taken
    SmallVector<std::pair<Instruction*, bool>> exits;  // and whether it has a slot there for sure
  };

  // Null if there is no use.
  BasicBlock* block_before_uses(const Objects& objects) {
    BasicBlock* block = nullptr;
    for (AllocaInst* object : objects) {
      for (const Use& use : object->uses()) {
        auto* user = cast<Instruction>(use.getUser());
        auto* phi = dyn_cast<PHINode>(user);
        BasicBlock* other = phi != nullptr ? phi->getIncomingBlock(use) : user->getParent();
        if (!tree_.isReachableFromEntry(other)) continue;
        block = block == nullptr ? other : tree_.findNearestCommonDominator(block, other);
      }
    }
    return block;
  }

  // The latest place that comes before every use and runs at most once, so that an object which
  // only a rare path needs costs the others nothing.
  SmallVector<Instruction*> choose_places(ArrayRef<Objects> slots) {
    tree_.recalculate(function_);
    CycleInfo cycles;
    cycles.compute(function_);
    BasicBlock* entry = &function_.getEntryBlock();
    const bool at_entry = function_.hasOptNone() || function_.callsFunctionThatReturnsTwice();
    SmallVector<Instruction*> places;
    for (const Objects& objects : slots) {
      BasicBlock* block = block_before_uses(objects);
      if (block == nullptr || at_entry) block = entry;
      while (cycles.getCycle(block) != nullptr) block = tree_[block]->getIDom()->getBlock();
      places.push_back(block == entry ? start_ : &*block->getFirstInsertionPt());
    }
    return places;
  }

  AllocaInst* create_local(Type* type, const Twine& name) {
    BasicBlock& entry = function_.getEntryBlock();
    AllocaInst* local = Builder(&entry, entry.begin()).CreateAlloca(type, nullptr, name);
    exempt_object(*local);
    return local;
  }

  void clear_at_entry(AllocaInst* local, size_t offset) {
    builder_.SetInsertPoint(after_allocas(function_));
    store(null(), add_offset(builder_, local, offset));
  }

  Held plan_slot(const Objects& objects, Instruction* place, const Scopes& scopes) {
    Held held{
        .objects = objects,
        .place = place,
        .size_class = scopes.class_of(*objects.front()),
        .is_guarded = scopes.has_guard_bytes(),
        .witness = create_local(builder_.getPtrTy(), "sticky.witness"),
        .pointer = new LoadInst(builder_.getPtrTy(), null(), "", false, Align(8)),
    };
    bool is_always_certain = true;
    for (Instruction* exit : exits_) {
      const bool is_certain = tree_.dominates(place->getParent(), exit->getParent());
      if (is_certain || isPotentiallyReachable(place, exit, nullptr, &tree_)) {
        held.exits.emplace_back(exit, is_certain);
        is_always_certain &= is_certain;
      }
    }
    if (!is_always_certain) clear_at_entry(held.witness, 0);
    return held;
  }

  Value* list_of(const Held& held) {
    return library_.thread_local_address(builder_, "__sticky_free_slots",
                                         held.size_class * sizeof(StackSlot*));
  }

  void take_slot(const Held& held) {
    builder_.SetInsertPoint(held.place);
    Value* list = list_of(held);
    LoadInst* first = load(list);
    Instruction* refill = branch_rarely(builder_, builder_.CreateIsNull(first));
    Builder cold(refill);
    library_.call_thunk(cold, "__sticky_refill", UndefValue::get(cold.getPtrTy()),
                        cold.getInt64(held.size_class));
    PHINode* slot = builder_.CreatePHI(builder_.getPtrTy(), 2);
    slot->addIncoming(first, first->getParent());
    slot->addIncoming(cold.CreateLoad(cold.getPtrTy(), list, kVolatile), refill->getParent());

    Value* link = add_offset(builder_, slot, offsetof(StackSlot, link));
    store(load(link), list);
    store(slot, held.witness);
    store(add_offset(builder_, held.witness, StackSlot::kInUse), link);
    static_assert(offsetof(StackSlot, pointer) == 0);
    held.pointer->setOperand(0, slot);
    builder_.Insert(held.pointer);
    begin_object(held, slot, *held.objects.front());
  }

  void take_turns(const Held& held) {
    for (AllocaInst* object : held.objects) {
      for (IntrinsicInst* marker : markers_of(*object)) {
        if (!opens_scope(marker)) continue;
        builder_.SetInsertPoint(marker);
        // What is known of the objects' types must not let their accesses change places.
        auto* nothing = FunctionType::get(builder_.getVoidTy(), false);
        builder_.CreateCall(InlineAsm::get(nothing, "", "~{memory}", true))->setDoesNotThrow();
        Value* slot = load(held.witness);
        end_object(held, slot);
        begin_object(held, slot, *object);
      }
    }
  }

  void return_slot(const Held& held, Instruction* exit, bool is_certain) {
    builder_.SetInsertPoint(exit);
    Value* slot = load(held.witness);
    if (!is_certain) {
      builder_.SetInsertPoint(
          SplitBlockAndInsertIfThen(builder_.CreateIsNotNull(slot), exit, false));
    }
    end_object(held, slot);
    Value* list = list_of(held);
    store(load(list), add_offset(builder_, slot, offsetof(StackSlot, link)));
    store(slot, list);
  }

  void begin_object(const Held& held, Value* slot, const AllocaInst& object) {
    const Variable variable = variable_of(object);
    store(library_.label(variable), add_offset(builder_, slot, offsetof(StackSlot, label)));
    static_assert(offsetof(StackSlot, declaration) == offsetof(StackSlot, size) + 4);
    store(builder_.getInt64(size_of(object) | (uint64_t{Library::declaration(variable)} << 32)),
          add_offset(builder_, slot, offsetof(StackSlot, size)));
    if (held.is_guarded)
      fill_guard(add_offset(builder_, held.pointer, size_of(object)), abi::kGuardByte);
  }

  // The guard bytes stand in for the stack protector's canary, and are then cleared.
  void end_object(const Held& held, Value* slot) {
    if (!held.is_guarded) return;
    Type* wide = builder_.getInt64Ty();
    Value* size = builder_.getInt64(size_of(*held.objects.front()));
    if (held.objects.size() > 1) {
      Value* field = add_offset(builder_, slot, offsetof(StackSlot, size));
      size =
          builder_.CreateZExt(builder_.CreateLoad(builder_.getInt32Ty(), field, kVolatile), wide);
    }
    Value* pointer = load(slot);
    Value* guard =
        builder_.CreateAlignedLoad(wide, builder_.CreatePtrAdd(pointer, size), Align(1), kVolatile);
    Builder cold(
        branch_rarely(builder_, builder_.CreateICmpNE(guard, builder_.getInt64(abi::kGuardWord))));
    library_.call_thunk(cold, "__sticky_damaged", slot,
                        cold.getInt64(function_.hasStackProtectorFnAttr() ? 1 : 0));
    Value* last = builder_.getInt64(abi::clearing_offset(UINT64_MAX, held.size_class));
    Value* offset = builder_.CreateSelect(builder_.CreateICmpULT(size, last), size, last);
    fill_guard(builder_.CreatePtrAdd(pointer, offset), 0);
  }

  void fill_guard(Value* start, uint8_t value) {
    builder_.CreateMemSetInline(start, Align(1), builder_.getInt8(value),
                                builder_.getInt64(abi::kGuardSize));
  }

  Value* create_frame() {
    static_assert(sizeof(Frame) == 16 && offsetof(Frame, newest) == 8);
    AllocaInst* frame = create_local(ArrayType::get(builder_.getPtrTy(), 2), "sticky.frame");
    clear_at_entry(frame, offsetof(Frame, newest));
    for (Instruction* exit : exits_) {
      builder_.SetInsertPoint(exit);
      Value* has_objects = builder_.CreateIsNotNull(load_newest(frame));
      builder_.SetInsertPoint(SplitBlockAndInsertIfThen(has_objects, exit, false));
      release(frame, null());
    }
    return frame;
  }

  Value* allocate_in(Value* frame, AllocaInst& object, Instruction* place) {
    builder_.SetInsertPoint(place);
    Value* size = builder_.CreateMul(
        builder_.CreateZExtOrTrunc(object.getArraySize(), builder_.getInt64Ty()),
        builder_.getInt64(layout_of(object).getTypeAllocSize(object.getAllocatedType())));
    Value* alignment = builder_.getInt64(object.getAlign().value());
    const Variable variable = variable_of(object);
    if (!variable.isolation) {
      SmallVector<Value*> arguments{frame, size, alignment, library_.label(variable),
                                    builder_.getInt32(Library::declaration(variable))};
      if (checks_lifetimes_) return declare(object, arguments);
      return call_for(object, "__sticky_alloca", arguments);
    }
    // An isolate::Variable.
    Constant* fields = ConstantStruct::getAnon({builder_.CreateGlobalString(variable.name),
                                                builder_.CreateGlobalString(variable.file),
                                                builder_.getInt32(variable.line)});
    auto* record = new GlobalVariable(*function_.getParent(), fields->getType(), true,
                                      GlobalValue::PrivateLinkage, fields, "sticky.variable");
    return call_for(object, "__sticky_isolate",
                    {frame, size, alignment, record, builder_.getInt32(*variable.isolation)});
  }

  void release(Value* frame, Value* mark) {
    library_.call(builder_, "__sticky_release", builder_.getVoidTy(), {frame, mark});
  }

  Value* call_for(AllocaInst& object, StringRef allocator, ArrayRef<Value*> arguments) {
    Value* pointer = library_.call(builder_, allocator, builder_.getPtrTy(), arguments);
    tell_debugger(object, keep_in_frame(pointer), {dwarf::DW_OP_deref});
    return pointer;
  }

  // An object with no markers is in scope from the start.
  Value* declare(AllocaInst& object, ArrayRef<Value*> arguments) {
    Value* slot = library_.call(builder_, "__sticky_declare", builder_.getPtrTy(), arguments);
    AllocaInst* holder = keep_in_frame(slot);
    tell_debugger(object, holder, {dwarf::DW_OP_deref, dwarf::DW_OP_deref});
    Value* pointer = load(slot);
    const SmallVector<IntrinsicInst*> markers = markers_of(object);
    if (markers.empty()) library_.call(builder_, "__sticky_open", builder_.getVoidTy(), {slot});
    for (IntrinsicInst* marker : markers) {
      builder_.SetInsertPoint(marker);
      library_.call(builder_, opens_scope(marker) ? "__sticky_open" : "__sticky_close",
                    builder_.getVoidTy(), {load(holder)});
    }
    return pointer;
  }

  AllocaInst* keep_in_frame(Value* pointer) {
    AllocaInst* holder = create_local(builder_.getPtrTy(), "sticky.holder");
    store(pointer, holder);
    return holder;
  }

  // A register would not keep the object's address for long, but `holder` is in the frame.
  static void tell_debugger(AllocaInst& object, AllocaInst* holder, ArrayRef<uint64_t> steps) {
    for (auto* declaration : declarations_of(object)) {
      SmallVector<uint64_t> first(steps);
      declaration->setExpression(DIExpression::prependOpcodes(declaration->getExpression(), first));
      declaration->replaceVariableLocationOp(&object, holder);
    }
  }

  static void replace(AllocaInst& object, Value* pointer) {
    drop_markers(object);
    pointer->takeName(&object);
    object.replaceAllUsesWith(pointer);
    object.eraseFromParent();
  }

  Value* load_newest(Value* frame) {
    return load(add_offset(builder_, frame, offsetof(Frame, newest)));
  }
  LoadInst* load(Value* address) {
    return builder_.CreateLoad(builder_.getPtrTy(), address, kVolatile);
  }
  void store(Value* value, Value* address) { builder_.CreateStore(value, address, kVolatile); }
  Constant* null() { return Constant::getNullValue(builder_.getPtrTy()); }

  Function& function_;
  Library& library_;
  Builder builder_;
  bool checks_lifetimes_;
  DominatorTree tree_;
  Instruction* start_;
  SmallVector<Instruction*> exits_;
};

SmallVector<AllocaInst*> dynamic_objects(Function& function) {
  SmallVector<AllocaInst*> objects = all_of_kind<AllocaInst>(function);
  erase_if(objects, [](AllocaInst* object) { return object->isStaticAlloca(); });
  return objects;
}

// The frames that a longjmp skips never reach their exits.
void release_after_setjmp(Function& function, Library& library) {
  for (CallInst* call : all_of_kind<CallInst>(function)) {
    const Function* callee = call->getCalledFunction();
    if (!call->canReturnTwice() || callee == nullptr || !callee->getName().ends_with("setjmp")) {
      continue;
    }
    Builder builder(call->getNextNode());
    builder.SetInsertPoint(branch_rarely(builder, builder.CreateIsNotNull(call)));
    library.call(builder, "__sticky_landed", builder.getVoidTy(), {});
  }
}

}  // namespace

void gather_allocas(Function& function) {
  BasicBlock& entry = function.getEntryBlock();
  Instruction* first_other = nullptr;
  for (Instruction& instruction : make_early_inc_range(entry)) {
    auto* object = dyn_cast<AllocaInst>(&instruction);
    if (object == nullptr || !object->isStaticAlloca()) {
      if (first_other == nullptr) first_other = &instruction;
    } else if (first_other != nullptr) {
      object->moveBefore(entry, first_other->getIterator());
    }
  }
}

void copy_exposed_arguments(Function& function) {
  if (any_of(function, [](BasicBlock& block) { return block.getTerminatingMustTailCall(); }))
    return;
  BasicBlock& entry = function.getEntryBlock();
  for (Argument& argument : function.args()) {
    if (!argument.hasByValAttr()) continue;
    Type* type = argument.getParamByValType();
    const uint64_t size = function.getParent()->getDataLayout().getTypeAllocSize(type);
    if (stays_within(argument, size, function.getParent()->getDataLayout())) continue;
    Builder builder(&entry, entry.begin());
    AllocaInst* copy = builder.CreateAlloca(type);
    copy->setAlignment(std::max(copy->getAlign(), argument.getParamAlign().valueOrOne()));
    argument.replaceAllUsesWith(copy);
    builder.SetInsertPoint(after_allocas(function));
    builder.CreateMemCpy(copy, copy->getAlign(), &argument, argument.getParamAlign(), size);
  }
}

Objects movable_objects(ArrayRef<AllocaInst*> unsafe) {
  Objects fixed;
  copy_if(unsafe, std::back_inserter(fixed), [](AllocaInst* object) {
    return object->isStaticAlloca() && can_move(*object) && !is_depth_marker(*object);
  });
  return fixed;
}

void relocate_objects(Function& function, const Scopes& scopes, Library& library,
                      const Settings& settings) {
  const SmallVector<AllocaInst*> dynamic = dynamic_objects(function);
  if (scopes.slots().empty() && dynamic.empty()) return;
  Mover mover(function, library, settings.has(abi::kLifetime));
  if (settings.has(abi::kLifetime)) {
    mover.move_to_frame(scopes.slots());
  } else {
    mover.move_to_slots(scopes);
  }
  mover.move_dynamic_objects(dynamic);
}

void promote_objects(Function& function, Library& library) {
  if (function.callsFunctionThatReturnsTwice()) {
    gather_allocas(function);
    release_after_setjmp(function, library);
  }
  SmallVector<AllocaInst*> named = all_of_kind<AllocaInst>(function);
  erase_if(named, [](AllocaInst* object) { return !variable_of(*object).isolation; });
  if (named.empty()) return;
  for (AllocaInst* object : named) {
    if (can_move(*object) && !function.isPresplitCoroutine()) continue;
    function.getContext().emitError("the policy names '" + variable_of(*object).name + "' in " +
                                    function.getName() +
                                    ", which is in a coroutine, too large or too strictly aligned");
    return;
  }
  gather_allocas(function);
  const size_t count = named.size();
  erase_if(named, [](AllocaInst* object) { return !object->isStaticAlloca(); });
  SmallVector<Objects> slots;
  for (AllocaInst* object : named) {
    drop_markers(*object);
    slots.push_back({object});
  }
  Mover mover(function, library, false);
  mover.catch_unwinding();
  mover.move_to_frame(slots);
  if (named.size() < count) mover.move_dynamic_objects(dynamic_objects(function));
}

}  // namespace sticky::plugin

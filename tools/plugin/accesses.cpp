#include "accesses.h"

#include <llvm/Analysis/ScalarEvolutionExpressions.h>
#include <llvm/IR/IRBuilder.h>

#include "llvm_versions.h"

namespace sticky::plugin {
namespace {

using namespace llvm;

bool names_member(const Access& access) {
  const MDNode* type = access.instruction->getMetadata(LLVMContext::MD_tbaa);
  if (access.offset < 0) return false;
  if (type != nullptr) return type->getOperand(0) != type->getOperand(1);
  return access.offset > 0 && !isa<GEPOperator>(access.base);
}

// Objects start at aligned addresses, so only a misaligned access can begin before one and end in
// it. The alignment that a cast pointer claims is not to be trusted.
bool may_straddle_start(const Access& access) {
  if (access.size <= 1) return false;
  if (access.alignment.value() < access.size) return true;
  if (access.offset < 0) return access.offset % static_cast<int64_t>(access.size) != 0;
  if (access.offset > 0 || access.is_member) return false;
  const auto* element = dyn_cast<GEPOperator>(access.base);
  if (element != nullptr) return element->getSourceElementType()->isIntegerTy(8);
  return !isa<LoadInst, StoreInst>(access.instruction) ||
         !getLoadStoreType(access.instruction)->isPointerTy();
}

int64_t constant_part(const SCEV* value) {
  if (const auto* constant = dyn_cast<SCEVConstant>(value)) {
    return constant->getAPInt().isSignedIntN(24) ? constant->getAPInt().getSExtValue() : 0;
  }
  if (const auto* walk = dyn_cast<SCEVAddRecExpr>(value)) return constant_part(walk->getStart());
  int64_t sum = 0;
  if (const auto* terms = dyn_cast<SCEVAddExpr>(value)) {
    for (const SCEV* term : terms->operands()) sum += constant_part(term);
  }
  return sum;
}

// Hash functions load a whole aligned word at the end of a key, and mask off what lies behind it.
// Such a load reads only the low bytes that it keeps. Null if it may use them all.
Type* type_kept(const LoadInst& load) {
  if (!load.getType()->isIntegerTy() || load.use_empty()) return nullptr;
  unsigned bits = 1;
  for (const User* user : load.users()) {
    const auto* masking = dyn_cast<BinaryOperator>(user);
    if (masking == nullptr || masking->getOpcode() != Instruction::And) return nullptr;
    const auto* mask = dyn_cast<ConstantInt>(masking->getOperand(1));
    if (mask == nullptr) return nullptr;
    bits = std::max(bits, mask->getValue().getActiveBits());
  }
  const bool is_aligned = load.getAlign().value() * 8 >= load.getType()->getIntegerBitWidth();
  return is_aligned ? Type::getIntNTy(load.getContext(), bits) : nullptr;
}

class Collector {
 public:
  explicit Collector(Instruction& instruction) : instruction_(instruction) {}

  void add(Value* pointer, uint64_t size, Align alignment, bool is_write) {
    if (pointer->getType()->getPointerAddressSpace() != 0 || pointer->isSwiftError()) return;
    APInt offset(64, 0);
    Value* base = pointer->stripAndAccumulateConstantOffsets(layout_of(instruction_), offset, true);
    const bool splits = base->getType() == pointer->getType() && offset.isSignedIntN(32);
    accesses.push_back({&instruction_, splits ? base : pointer, splits ? offset.getSExtValue() : 0,
                        size, alignment, is_write});
    Access& access = accesses.back();
    access.is_member = names_member(access);
    access.may_straddle_start = may_straddle_start(access);
  }

  void add(Value* pointer, Type* type, Align alignment, bool is_write) {
    const TypeSize size = layout_of(instruction_).getTypeStoreSize(type);
    if (!size.isScalable() && !size.isZero())
      add(pointer, size.getFixedValue(), alignment, is_write);
  }

  void add_range(MemIntrinsic& call) {
    const auto* length = dyn_cast<ConstantInt>(call.getLength());
    if (length != nullptr && length->isZero()) return;
    const uint64_t size =
        length != nullptr && length->getValue().isIntN(32) ? length->getZExtValue() : 0;
    if (auto* copy = dyn_cast<MemTransferInst>(&call)) {
      add(copy->getRawSource(), size, copy->getSourceAlign().valueOrOne(), false);
    }
    add(call.getRawDest(), size, call.getDestAlign().valueOrOne(), true);
  }

  // The operands are the value if it is a write, then the pointer or pointers.
  void add_lanes(CallBase& call, bool is_write, function_ref<Value*()> harmless) {
    auto* type =
        dyn_cast<FixedVectorType>(is_write ? call.getArgOperand(0)->getType() : call.getType());
    if (type == nullptr) return;
    Value* pointers = call.getArgOperand(is_write ? 1 : 0);
    Value* mask = mask_of(call, is_write);
    if (pointers->getType()->getPointerAddressSpace() != 0) return;
    IRBuilder<> builder(&call);
    for (unsigned lane = 0; lane < type->getNumElements(); ++lane) {
      Value* pointer = pointers->getType()->isVectorTy()
                           ? builder.CreateExtractElement(pointers, lane)
                           : builder.CreateConstGEP1_32(type->getElementType(), pointers, lane);
      add(builder.CreateSelect(builder.CreateExtractElement(mask, lane), pointer, harmless()),
          type->getElementType(), Align(1), is_write);
    }
  }

  void add_call(CallBase& call, function_ref<Value*()> harmless) {
    switch (call.getIntrinsicID()) {
      case Intrinsic::masked_load:
      case Intrinsic::masked_gather:
        return add_lanes(call, false, harmless);
      case Intrinsic::masked_store:
      case Intrinsic::masked_scatter:
        return add_lanes(call, true, harmless);
      default:
        for (unsigned i = 0; i < call.arg_size(); ++i) {
          if (call.isByValArgument(i)) {
            add(call.getArgOperand(i), call.getParamByValType(i), Align(1), false);
          }
        }
    }
  }

  SmallVector<Access, 2> accesses;

 private:
  Instruction& instruction_;
};

bool uses_fit(const Value& pointer, int64_t offset, uint64_t size, const DataLayout& layout) {
  const auto fits = [&](uint64_t length) {
    return offset >= 0 && length <= size && static_cast<uint64_t>(offset) <= size - length;
  };
  const auto fits_type = [&](Type* type) {
    return !type->isScalableTy() && fits(layout.getTypeStoreSize(type));
  };
  return all_of(pointer.users(), [&](const User* user) {
    if (const auto* load = dyn_cast<LoadInst>(user)) return fits_type(load->getType());
    if (const auto* store = dyn_cast<StoreInst>(user)) {
      return store->getValueOperand() != &pointer && fits_type(store->getValueOperand()->getType());
    }
    if (const auto* copy = dyn_cast<MemIntrinsic>(user)) {
      const auto* length = dyn_cast<ConstantInt>(copy->getLength());
      return length != nullptr && fits(length->getZExtValue());
    }
    APInt step(64, 0);
    const auto* element = dyn_cast<GEPOperator>(user);
    return element != nullptr && element->accumulateConstantOffset(layout, step) &&
           step.isSignedIntN(32) && uses_fit(*element, offset + step.getSExtValue(), size, layout);
  });
}

}  // namespace

SmallVector<Access, 2> accesses_of(Instruction& instruction, function_ref<Value*()> harmless) {
  Collector found(instruction);
  if (instruction.hasMetadata(LLVMContext::MD_nosanitize)) return {};
  if (auto* load = dyn_cast<LoadInst>(&instruction)) {
    Type* kept = type_kept(*load);
    found.add(load->getPointerOperand(), kept != nullptr ? kept : load->getType(), load->getAlign(),
              false);
  } else if (auto* store = dyn_cast<StoreInst>(&instruction)) {
    found.add(store->getPointerOperand(), getLoadStoreType(store), store->getAlign(), true);
  } else if (auto* update = dyn_cast<AtomicRMWInst>(&instruction)) {
    found.add(update->getPointerOperand(), update->getType(), update->getAlign(), true);
  } else if (auto* swap = dyn_cast<AtomicCmpXchgInst>(&instruction)) {
    found.add(swap->getPointerOperand(), swap->getNewValOperand()->getType(), swap->getAlign(),
              true);
  } else if (auto* range = dyn_cast<MemIntrinsic>(&instruction)) {
    found.add_range(*range);
  } else if (auto* call = dyn_cast<CallBase>(&instruction)) {
    found.add_call(*call, harmless);
  }
  return found.accesses;
}

void find_stem(Access& access, ScalarEvolution& evolution) {
  const SCEV* base = evolution.getSCEV(access.base);
  access.shift = access.origin = constant_part(base);
  Type* wide = Type::getInt64Ty(access.base->getContext());
  access.stem = evolution.getAddExpr(base, evolution.getConstant(wide, -access.shift, true));
}

bool stays_within(const Value& pointer, uint64_t size, const DataLayout& layout) {
  return uses_fit(pointer, 0, size, layout);
}

}  // namespace sticky::plugin

#include "emit.h"

#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "access/abi.h"
#include "llvm_versions.h"

namespace sticky::plugin {
namespace {

using namespace llvm;
using abi::ModuleState;

// Asking the library costs about as much as probing this many bytes.
constexpr uint64_t kMaxProbedRange = 256;
// The same for scanning the permissions of a range.
constexpr uint64_t kMaxScannedRange = 1024;
// With a shift of up to 7, the bits of this many bytes fit one word.
constexpr uint64_t kMaxInlinePermission = 57;
constexpr uint64_t kMaxShadowTagAccess = 8;

class Emitter {
 public:
  Emitter(const Check& check, Library& library)
      : check_(check),
        access_(check.access),
        library_(library),
        builder_(check.uses_value ? access_.instruction->getNextNode() : check.before) {
    builder_.SetCurrentDebugLocation(access_.instruction->getDebugLoc());
    if (check.length != nullptr) {
      length_ = builder_.CreateZExtOrTrunc(check.length, builder_.getInt64Ty());
    } else {
      length_ = builder_.getInt64(access_.size);
    }
  }

  void guard() {
    Value* byte = nullptr;
    if (check_.uses_value) {
      Value* loaded = access_.instruction;
      const int64_t shift = 8 * (check_.byte - access_.offset);
      byte = builder_.CreateTrunc(shift != 0 ? builder_.CreateLShr(loaded, shift) : loaded,
                                  builder_.getInt8Ty());
      byte = builder_.CreateFreeze(byte);
    } else {
      byte = probe(at(check_.byte));
    }
    only_if_rarely(is_guard(byte));
    ask("__sticky_check");
  }

  // Memory outside the heap has no shadow, and its address says so only after a mismatch.
  void tag(int64_t byte) {
    Type* wide = builder_.getInt64Ty();
    Value* address = builder_.CreatePtrToInt(at(byte), wide);
    Value* granule = builder_.CreateLShr(address, Log2_64(tag::kGranule));
    Value* index = builder_.CreateAnd(granule, state(wide, offsetof(ModuleState, shadow_mask)));
    Value* shadow = state(builder_.getPtrTy(), offsetof(ModuleState, shadow));
    Value* high = builder_.CreateLShr(address, tag::kAliasTagShift);
    Value* difference = builder_.CreateXor(builder_.CreateTrunc(high, builder_.getInt8Ty()),
                                           probe(builder_.CreatePtrAdd(shadow, index)));
    only_if_rarely(builder_.CreateIsNotNull(builder_.CreateAnd(difference, 15)));
    Value* window = builder_.CreateLShr(builder_.CreatePtrToInt(at(byte), wide), abi::kWindowShift);
    only_if_rarely(builder_.CreateICmpEQ(window, state(wide, offsetof(ModuleState, window))));
    ask("__sticky_check", abi::kCheckShadow);
  }

  // Probes the first byte, and every sixteenth down from the last.
  void range() {
    const auto [done, first, round, next, slow] = open_blocks<4>();
    Value* start = at(access_.offset);
    builder_.CreateCondBr(builder_.CreateICmpUGT(length_, builder_.getInt64(kMaxProbedRange)), slow,
                          first);
    builder_.SetInsertPoint(first);
    builder_.CreateCondBr(is_guard(probe(start)), slow, round, rarely_);
    builder_.SetInsertPoint(round);
    PHINode* left = builder_.CreatePHI(length_->getType(), 2);
    Value* last = add_offset(builder_, builder_.CreatePtrAdd(start, left), -1);
    builder_.CreateCondBr(is_guard(probe(last)), slow, next, rarely_);
    builder_.SetInsertPoint(next);
    Value* fewer = builder_.CreateSub(left, builder_.getInt64(abi::kGuardSize));
    builder_.CreateCondBr(builder_.CreateICmpSGT(fewer, builder_.getInt64(0)), round, done);
    left->addIncoming(length_, first);
    left->addIncoming(fewer, next);
    builder_.SetInsertPoint(slow);
    ask("__sticky_check");
    builder_.CreateBr(done);
  }

  void only_if_libc_does_not_check() {
    Value* wanted = state(builder_.getInt64Ty(), offsetof(ModuleState, check_copies));
    only_if_rarely(builder_.CreateIsNotNull(wanted));
  }

  void permission() {
    Value* view = builder_.CreateLoad(
        builder_.getPtrTy(), library_.thread_local_address(builder_, "__sticky_access_view", 0));
    go_to(SplitBlockAndInsertIfThen(builder_.CreateIsNotNull(view), builder_.GetInsertPoint(),
                                    false, usually(builder_.getContext())));
    Value* address = builder_.CreatePtrToInt(at(access_.offset), builder_.getInt64Ty());
    if (check_.length == nullptr && access_.size <= kMaxInlinePermission) {
      if (library_.is_arm64() && access_.size <= kMaxShadowTagAccess) use_region(view, address);
      only_if_marked(view, address);
    } else {
      only_if_any_marked(view, address);
    }
    ask("__sticky_permit");
  }

  void ask(StringRef thunk, uint64_t flags = 0) {
    if (access_.is_write) flags |= abi::kCheckWrite;
    Value* size = length_;
    if (check_.length != nullptr) {
      // A negative length must not lose its top bits to the shift.
      size = builder_.CreateBinaryIntrinsic(Intrinsic::umin, size,
                                            builder_.getInt64(UINT64_MAX >> abi::kCheckSizeShift));
    }
    library_.call_thunk(builder_, thunk, at(access_.offset),
                        builder_.CreateOr(builder_.CreateShl(size, abi::kCheckSizeShift), flags));
  }

 private:
  Value* at(int64_t offset) {
    return add_offset(builder_, is_cold_ ? work_out_again(builder_, access_.base) : access_.base,
                      offset);
  }

  // Link-time optimisation must not reason about bytes outside an object. Without it, a plain load
  // is safe, and can be folded into the comparison.
  Value* probe(Value* address) {
    const bool has_lto = check_.before->getModule()->getModuleFlag("EnableSplitLTOUnit") != nullptr;
    return builder_.CreateLoad(builder_.getInt8Ty(), address, has_lto);
  }
  Value* is_guard(Value* byte) {
    return builder_.CreateICmpEQ(byte, builder_.getInt8(abi::kGuardByte));
  }
  Value* state(Type* type, size_t offset) { return library_.load_state(builder_, type, offset); }

  void go_to(Instruction* place) {
    builder_.SetInsertPoint(place);
    builder_.SetCurrentDebugLocation(access_.instruction->getDebugLoc());
  }

  void only_if_rarely(Value* condition) {
    go_to(branch_rarely(builder_, condition));
    is_cold_ = true;
  }

  // Where the directory has a tag region for the address, the CPU decides: a load from the granule
  // of a denied byte faults. The builder is left on the other way.
  void use_region(Value* view, Value* address) {
    namespace layout = access::abi;
    Value* chunk = builder_.CreateAnd(builder_.CreateLShr(address, layout::kChunkBits),
                                      layout::kDirectoryEntries - 1);
    Value* directory = add_offset(builder_, view, layout::kArm64Layout.directory_offset());
    Value* region = builder_.CreateLoad(
        builder_.getPtrTy(), builder_.CreateGEP(builder_.getPtrTy(), directory, chunk), true);
    Instruction* with_region = nullptr;
    Instruction* without = nullptr;
    SplitBlockAndInsertIfThenElse(builder_.CreateIsNotNull(region), builder_.GetInsertPoint(),
                                  &with_region, &without);
    go_to(with_region);
    Value* within = builder_.CreateAnd(address, (uint64_t{1} << layout::kChunkBits) - 1);
    Value* granules =
        builder_.CreatePtrAdd(region, builder_.CreateShl(within, layout::kRegionScaleBits));
    for (uint64_t i = 0; i < access_.size; ++i) {
      const uint64_t offset =
          (access_.is_write ? layout::kWriteRegionOffset : 0) + (i << layout::kRegionScaleBits);
      builder_.CreateLoad(builder_.getInt8Ty(), add_offset(builder_, granules, offset), true);
    }
    go_to(without);
  }

  // Where the view has the bit of an address.
  Value* bits_of(Value* view, Value* address) {
    const auto layout = library_.is_arm64() ? access::abi::kArm64Layout : access::abi::kX86Layout;
    Value* index = builder_.CreateLShr(builder_.CreateAnd(address, layout.fold_mask()), 3);
    return add_offset(builder_, builder_.CreatePtrAdd(view, index),
                      access_.is_write ? layout.write_bits_offset() : 0);
  }

  // The mask is shifted, not the bits, so that for a fixed address it can leave a loop.
  void only_if_marked(Value* view, Value* address) {
    Type* type = builder_.getIntNTy(std::bit_ceil(access_.size + 7));
    Value* mask = builder_.CreateShl(builder_.getInt64((uint64_t{1} << access_.size) - 1),
                                     builder_.CreateAnd(address, 7));
    Value* bits = builder_.CreateAlignedLoad(type, bits_of(view, address), Align(1), true);
    only_if_rarely(
        builder_.CreateIsNotNull(builder_.CreateAnd(bits, builder_.CreateTrunc(mask, type))));
  }

  // A loop over seven bytes of bits at a time.
  void only_if_any_marked(Value* view, Value* address) {
    constexpr uint64_t kStep = 56;
    Value* first = bits_of(view, address);
    Value* shift = builder_.CreateAnd(address, 7);
    const auto [done, round, next, last, slow] = open_blocks<4>();
    BasicBlock* head = builder_.GetInsertBlock();
    builder_.CreateCondBr(builder_.CreateICmpUGT(length_, builder_.getInt64(kMaxScannedRange)),
                          slow, round, rarely_);

    builder_.SetInsertPoint(round);
    PHINode* place = builder_.CreatePHI(first->getType(), 2);
    PHINode* left = builder_.CreatePHI(length_->getType(), 2);
    Value* bits = builder_.CreateLShr(
        builder_.CreateAlignedLoad(builder_.getInt64Ty(), place, Align(1), true), shift);
    builder_.CreateCondBr(builder_.CreateICmpUGT(left, builder_.getInt64(kStep)), next, last);
    builder_.SetInsertPoint(next);
    place->addIncoming(first, head);
    place->addIncoming(add_offset(builder_, place, kStep / 8), next);
    left->addIncoming(length_, head);
    left->addIncoming(builder_.CreateSub(left, builder_.getInt64(kStep)), next);
    builder_.CreateCondBr(builder_.CreateIsNotNull(builder_.CreateShl(bits, 64 - kStep)), slow,
                          round, rarely_);
    builder_.SetInsertPoint(last);
    Value* beyond = builder_.CreateShl(builder_.getInt64(UINT64_MAX), left);
    builder_.CreateCondBr(
        builder_.CreateIsNotNull(builder_.CreateAnd(bits, builder_.CreateNot(beyond))), slow, done,
        rarely_);
    builder_.SetInsertPoint(slow);
    go_to(builder_.CreateBr(done));
  }

  // Cuts the block here, and leaves the builder at the open end of its first part. Returns the
  // second part, and then `Count` empty blocks.
  template <size_t Count>
  std::array<BasicBlock*, Count + 1> open_blocks() {
    BasicBlock* head = builder_.GetInsertBlock();
    std::array<BasicBlock*, Count + 1> blocks{head->splitBasicBlock(builder_.GetInsertPoint())};
    for (BasicBlock*& block : drop_begin(blocks))
      block = BasicBlock::Create(head->getContext(), "", head->getParent(), blocks[0]);
    head->getTerminator()->eraseFromParent();
    builder_.SetInsertPoint(head);
    return blocks;
  }

  const Check& check_;
  const Access& access_;
  Library& library_;
  Builder builder_;
  MDNode* rarely_ = rarely(builder_.getContext());
  Value* length_;
  bool is_cold_ = check_.is_rare;
};

}  // namespace

void emit_check(const Check& check, Library& library, const Settings& settings) {
  if (check.kind == Check::Kind::range && settings.checks_tags()) {
    Emitter(check, library).tag(check.access.offset);
  }
  Emitter emitter(check, library);
  if (check.calls_libc) emitter.only_if_libc_does_not_check();
  switch (check.kind) {
    case Check::Kind::guard:
      return emitter.guard();
    case Check::Kind::tag:
      return emitter.tag(check.byte);
    case Check::Kind::range:
      return emitter.range();
    case Check::Kind::metadata:
      return emitter.ask("__sticky_check");
    case Check::Kind::permission:
      return emitter.permission();
  }
}

}  // namespace sticky::plugin

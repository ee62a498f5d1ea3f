#include "library.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

#include "llvm_versions.h"

namespace sticky::plugin {
namespace {

using namespace llvm;

// Ahead of every constructor of the program, and after every destructor.
constexpr int kHookPriority = 1;

std::string clobbers(StringRef prefix, unsigned count) {
  std::string list;
  for (unsigned i = 0; i < count; ++i) list += (",~{" + prefix + Twine(i) + "}").str();
  return list;
}

StringRef short_name(const Variable& variable) {
  return variable.name.take_front(abi::Declaration::kMaxNameLength);
}

}  // namespace

Instruction* branch_rarely(Builder& builder, Value* condition) {
  Instruction* next = &*builder.GetInsertPoint();
  const DebugLoc place = builder.getCurrentDebugLocation();
  Instruction* end =
      SplitBlockAndInsertIfThen(condition, next, false, rarely(builder.getContext()));
  end->setDebugLoc(place);
  builder.SetInsertPoint(next);
  builder.SetCurrentDebugLocation(place);
  return end;
}

Value* add_offset(Builder& builder, Value* pointer, int64_t offset) {
  return offset == 0 ? pointer : builder.CreatePtrAdd(pointer, builder.getInt64(offset));
}

Value* work_out_again(Builder& builder, Value* pointer) {
  auto* element = dyn_cast<GetElementPtrInst>(pointer);
  return element != nullptr ? builder.Insert(element->clone()) : pointer;
}

Library::Library(Module& module) : module_(module), is_arm64_(triple_of(module).isAArch64()) {}

CallInst* Library::call(Builder& builder, StringRef name, Type* result,
                        ArrayRef<Value*> arguments) {
  SmallVector<Type*> types;
  for (const Value* argument : arguments) types.push_back(argument->getType());
  CallInst* call = builder.CreateCall(
      module_.getOrInsertFunction(name, FunctionType::get(result, types, false)), arguments);
  call->setDoesNotThrow();
  return call;
}

// Through the GOT, since lazy binding would not keep the registers.
void Library::call_thunk(Builder& builder, StringRef name, Value* pointer, Value* code) const {
  std::string text;
  std::string constraints;
  if (is_arm64_) {
    text = ("adrp x16, :got:" + name + "\nldr x16, [x16, :got_lo12:" + name + "]\nblr x16").str();
    constraints = "{x14},{x15},~{x16},~{x17},~{lr},~{cc}" + clobbers("v", 32) + clobbers("p", 16);
  } else {
    text = ("lea -128(%rsp), %rsp\npushq $0\npushq $1\ncall *" + name + "@GOTPCREL(%rip)").str();
    const auto* known = dyn_cast<ConstantInt>(code);
    constraints = known != nullptr && isInt<32>(known->getSExtValue()) ? "r,i" : "r,r";
    constraints += ",~{flags}" + clobbers("xmm", 32) + clobbers("k", 8);
  }
  auto* type = FunctionType::get(builder.getVoidTy(), {pointer->getType(), code->getType()}, false);
  CallInst* call =
      builder.CreateCall(InlineAsm::get(type, text, constraints, true), {pointer, code});
  call->setDoesNotThrow();
  call->addFnAttr(Attribute::NoMerge);  // or a report would name another access's line
}

Value* Library::thread_local_address(Builder& builder, StringRef name, uint64_t offset) const {
  constexpr unsigned kFsSegment = 257;
  if (!is_arm64_) {
    auto* type = FunctionType::get(builder.getPtrTy(kFsSegment), false);
    const std::string text = ("movq " + name + "@GOTTPOFF(%rip), $0").str();
    CallInst* base = builder.CreateCall(InlineAsm::get(type, text, "=r", false));
    base->setDoesNotThrow();
    base->setDoesNotAccessMemory();
    return add_offset(builder, base, offset);
  }
  const std::string text = ("adrp $0, :gottprel:" + name + "\nldr $0, [$0, :gottprel_lo12:" + name +
                            "]\nmrs x16, tpidr_el0\nadd $0, $0, x16")
                               .str();
  auto* type = FunctionType::get(builder.getPtrTy(), false);
  CallInst* base = builder.CreateCall(InlineAsm::get(type, text, "=&r,~{x16}", true));
  base->setDoesNotThrow();
  return add_offset(builder, base, offset);
}

GlobalVariable* Library::state() {
  const std::string name = "__sticky_state." + std::to_string(abi::kVersion);
  if (GlobalVariable* known = module_.getNamedGlobal(name)) return known;
  Builder builder(module_.getContext());
  static_assert(sizeof(abi::ModuleState) == 40 && offsetof(abi::ModuleState, shadow) == 8);
  auto* type = StructType::get(builder.getInt64Ty(), builder.getPtrTy(), builder.getInt64Ty(),
                               builder.getInt64Ty(), builder.getPtrTy());
  auto* state =
      new GlobalVariable(module_, type, false, GlobalValue::LinkOnceODRLinkage, nullptr, name);
  state->setInitializer(ConstantStruct::get(type, builder.getInt64(0), state,
                                            builder.getInt64(UINT64_MAX), builder.getInt64(0),
                                            Constant::getNullValue(builder.getPtrTy())));
  state->setVisibility(GlobalValue::HiddenVisibility);
  state->setComdat(module_.getOrInsertComdat(name));
  return state;
}

Value* Library::load_state(Builder& builder, Type* type, size_t offset) {
  return builder.CreateLoad(type, add_offset(builder, state(), offset));
}

Constant* Library::label(const Variable& variable) {
  Builder builder(module_.getContext());
  if (variable.name.empty()) return Constant::getNullValue(builder.getPtrTy());
  const std::string text = short_name(variable).str() + '\0' + variable.file.str();
  Constant*& label = labels_[text];
  if (label == nullptr) {
    label = builder.CreateGlobalString(text, "sticky.label", 0, &module_);
    exempt_object(*label);
  }
  return label;
}

uint32_t Library::declaration(const Variable& variable) {
  return std::bit_cast<uint32_t>(abi::Declaration{
      .name_length = static_cast<uint8_t>(short_name(variable).size()),
      .line = variable.line <= abi::Declaration::kMaxLine ? variable.line : 0,
  });
}

// The linker keeps one of each name.
Function* Library::create_hook(const Twine& name) {
  LLVMContext& context = module_.getContext();
  Function* hook =
      Function::createWithDefaultAttr(FunctionType::get(Type::getVoidTy(context), false),
                                      GlobalValue::LinkOnceODRLinkage, 0, name, &module_);
  hook->setVisibility(GlobalValue::HiddenVisibility);
  hook->setComdat(module_.getOrInsertComdat(hook->getName()));
  hook->setDoesNotThrow();
  ReturnInst::Create(context, BasicBlock::Create(context, "", hook));
  return hook;
}

void Library::add_note(uint32_t feature) {
  Builder builder(module_.getContext());
  std::string owner = abi::kNoteOwner;
  owner.resize(alignTo(sizeof(abi::kNoteOwner), 4));
  Constant* contents = ConstantStruct::getAnon({
      builder.getInt32(sizeof(abi::kNoteOwner)),
      builder.getInt32(sizeof(abi::kVersion)),
      builder.getInt32(feature),
      ConstantDataArray::getString(module_.getContext(), owner, false),
      builder.getInt32(abi::kVersion),
  });
  auto* note = new GlobalVariable(module_, contents->getType(), true, GlobalValue::PrivateLinkage,
                                  contents, "sticky.note");
  note->setSection(".note.stickymalloc");
  note->setAlignment(Align(4));
  appendToCompilerUsed(module_, note);
}

void Library::announce(uint32_t features) {
  for (const uint32_t feature :
       {abi::kStack, abi::kBounds, abi::kTags, abi::kAccess, abi::kTemporal}) {
    if ((features & feature) != 0) add_note(feature);
  }
  const Function* fuzz_target = module_.getFunction("LLVMFuzzerTestOneInput");
  if (fuzz_target != nullptr && !fuzz_target->isDeclaration()) add_note(abi::kFuzzer);
  const auto section_edge = [&](StringRef edge) {
    auto* symbol =
        new GlobalVariable(module_, Type::getInt8Ty(module_.getContext()), true,
                           GlobalValue::ExternalWeakLinkage, nullptr, edge + abi::kGlobalsSection);
    symbol->setVisibility(GlobalValue::HiddenVisibility);
    return symbol;
  };
  Function* load = create_hook("__sticky_load." + Twine(abi::kVersion) + "." + Twine(features));
  Builder builder(load->getEntryBlock().getTerminator());
  call(builder, "__sticky_register", builder.getVoidTy(),
       {builder.getInt32(abi::kVersion), builder.getInt32(features), state(),
        section_edge("__start_"), section_edge("__stop_")});
  appendToGlobalCtors(module_, load, kHookPriority, load);

  Function* unload = create_hook("__sticky_unload." + Twine(abi::kVersion));
  builder.SetInsertPoint(unload->getEntryBlock().getTerminator());
  call(builder, "__sticky_unregister", builder.getVoidTy(), {state()});
  appendToGlobalDtors(module_, unload, kHookPriority, unload);
}

}  // namespace sticky::plugin

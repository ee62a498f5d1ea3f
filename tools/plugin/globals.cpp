#include "globals.h"

#include <llvm/Transforms/Utils/ModuleUtils.h>

#include "accesses.h"

namespace sticky::plugin {
namespace {

using namespace llvm;

// So that a stray access of some length still lands in a guard page.
constexpr uint64_t kGuardPagesSize = 64 * kKiB;
constexpr uint64_t kMaxPaddedAlignment = 4 * kKiB;

// Null if there is none.
const char* obstacle(const GlobalVariable& global) {
  if (global.isThreadLocal()) return "is thread-local";
  // Programs walk such sections as arrays.
  if (global.hasSection() || global.hasImplicitSection()) return "has a section of its own";
  if (!global.hasExactDefinition() || global.isInterposable() || global.hasComdat()) {
    return "may be defined in several files";
  }
  if (global.getAddressSpace() != 0 || global.getAlign().valueOrOne() > kMaxPaddedAlignment ||
      global.getName().starts_with("llvm.")) {
    return "has a special place in memory";
  }
  return nullptr;
}

struct Layout {
  Align alignment;
  uint64_t before;
  uint64_t after;
};

Layout between_guard_bytes(uint64_t size, Align alignment) {
  return {alignment, alignTo(abi::kGuardSize, alignment),
          abi::kGuardSize + offsetToAlignment(size, std::min(alignment, Align(abi::kGuardSize)))};
}

Layout between_guard_pages(uint64_t size, Align alignment, uint32_t isolation, bool is_arm64) {
  const Align page(is_arm64 ? 64 * kKiB : 4 * kKiB);
  const uint64_t pages = alignTo(size, page);
  const uint64_t gap =
      (isolation & abi::kUnderflowPlacement) != 0 ? 0 : alignDown(pages - size, alignment.value());
  return {page, kGuardPagesSize + gap, pages - gap - size + kGuardPagesSize};
}

// The global becomes the middle of a larger one, and its name an alias for that.
GlobalVariable* pad(GlobalVariable& global, const Layout& layout, bool is_zero) {
  Module& module = *global.getParent();
  const auto guard = [&](uint64_t size) {
    const std::vector<uint8_t> bytes(size, is_zero ? 0 : abi::kGuardByte);
    return ConstantDataArray::get(module.getContext(), bytes);
  };
  Constant* contents = ConstantStruct::getAnon(
      {guard(layout.before), global.getInitializer(), guard(layout.after)}, true);
  auto* padded = new GlobalVariable(module, contents->getType(), global.isConstant(),
                                    GlobalValue::PrivateLinkage, contents,
                                    "sticky.padded." + global.getName());
  padded->setAlignment(layout.alignment);
  padded->copyMetadata(&global, layout.before);
  if (const auto model = global.getCodeModel()) padded->setCodeModel(*model);

  Builder builder(module.getContext());
  auto* middle = cast<Constant>(
      builder.CreateConstInBoundsGEP1_64(builder.getInt8Ty(), padded, layout.before));
  GlobalAlias* alias =
      GlobalAlias::create(global.getValueType(), 0, global.getLinkage(), "", middle, &module);
  alias->setVisibility(global.getVisibility());
  alias->setDSOLocal(global.isDSOLocal());
  alias->takeName(&global);
  global.replaceAllUsesWith(alias);
  global.eraseFromParent();
  return padded;
}

// Returns its abi::Global.
GlobalVariable* guard(GlobalVariable& global, Library& library) {
  Module& module = *global.getParent();
  const Variable variable = variable_of(global);
  const uint64_t size = module.getDataLayout().getTypeAllocSize(global.getValueType());
  const Align alignment = module.getDataLayout().getPreferredAlign(&global);
  const Layout layout =
      variable.isolation
          ? between_guard_pages(size, alignment, *variable.isolation, library.is_arm64())
          : between_guard_bytes(size, alignment);
  const bool is_zero = !global.isConstant() && (global.getInitializer()->isNullValue() ||
                                                isa<UndefValue>(global.getInitializer()));
  if (is_zero) global.setInitializer(Constant::getNullValue(global.getValueType()));
  GlobalVariable* padded = pad(global, layout, is_zero);

  Builder builder(module.getContext());
  Type* wide = builder.getInt64Ty();
  Type* narrow = builder.getInt32Ty();
  static_assert(sizeof(abi::Global) == 40);
  auto* type = StructType::get(wide, wide, wide, narrow, narrow, narrow, narrow);
  auto* entry =
      new GlobalVariable(module, type, true, GlobalValue::PrivateLinkage, nullptr, "sticky.global");
  const auto distance_to = [&](Constant* target) {
    return ConstantExpr::getSub(ConstantExpr::getPtrToInt(target, wide),
                                ConstantExpr::getPtrToInt(entry, wide));
  };
  const uint32_t flags = (is_zero ? uint32_t{abi::kNeedsGuardBytes} : 0) |
                         (variable.isolation ? uint32_t{abi::kGuardPages} : 0);
  entry->setInitializer(ConstantStruct::get(
      type, ConstantExpr::getAdd(distance_to(padded), builder.getInt64(layout.before)),
      variable.name.empty() ? builder.getInt64(0) : distance_to(library.label(variable)),
      builder.getInt64(size), builder.getInt32(layout.before), builder.getInt32(layout.after),
      builder.getInt32(Library::declaration(variable)), builder.getInt32(flags)));
  entry->setSection(abi::kGlobalsSection);
  entry->setAlignment(Align(alignof(abi::Global)));
  // The entry must not keep its global from being collected by the linker.
  entry->setMetadata(LLVMContext::MD_associated,
                     MDNode::get(module.getContext(), ValueAsMetadata::get(padded)));
  return entry;
}

bool wants_guards(GlobalVariable& global, const Settings& settings) {
  if (global.isDeclarationForLinker()) return false;
  const Variable variable = variable_of(global);
  const char* problem = obstacle(global);
  if (variable.isolation && problem != nullptr) {
    global.getContext().emitError("the policy names '" + variable.name +
                                  "', which cannot have guard pages since it " + problem);
  }
  if (problem != nullptr) return false;
  if (variable.isolation) return true;
  const DataLayout& layout = global.getParent()->getDataLayout();
  const uint64_t size = layout.getTypeAllocSize(global.getValueType());
  return settings.checks_guards() && size != 0 && !is_exempt_object(global) &&
         !(global.hasLocalLinkage() && stays_within(global, size, layout));
}

}  // namespace

bool guard_globals(Module& module, Library& library, const Settings& settings) {
  SmallVector<GlobalVariable*> chosen;
  for (GlobalVariable& global : module.globals()) {
    if (wants_guards(global, settings)) chosen.push_back(&global);
  }
  SmallVector<GlobalValue*> entries;
  for (GlobalVariable* global : chosen) entries.push_back(guard(*global, library));
  appendToCompilerUsed(module, entries);
  return !chosen.empty();
}

}  // namespace sticky::plugin

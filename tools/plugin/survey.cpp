#include "survey.h"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Demangle/Demangle.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/SpecialCaseList.h>
#include <llvm/Support/VirtualFileSystem.h>

#include "config/policy.h"
#include "llvm_versions.h"

namespace sticky::plugin {
namespace {

using namespace llvm;

constexpr char kVariableKind[] = "sticky.variable";
constexpr char kLent[] = "sticky.lent";
constexpr char kRestrained[] = "sticky.restrained";

MDNode* metadata_of(const Value& object, StringRef kind) {
  if (const auto* global = dyn_cast<GlobalObject>(&object)) return global->getMetadata(kind);
  return cast<Instruction>(object).getMetadata(kind);
}

void set_metadata(Value& object, StringRef kind, ArrayRef<Metadata*> fields) {
  MDNode* node = MDNode::get(object.getContext(), fields);
  if (auto* global = dyn_cast<GlobalObject>(&object)) return global->setMetadata(kind, node);
  cast<Instruction>(object).setMetadata(kind, node);
}

std::string path_of(const DIFile* file) {
  if (file == nullptr) return {};
  SmallString<256> path;
  if (!sys::path::is_absolute(file->getFilename())) path = file->getDirectory();
  sys::path::append(path, file->getFilename());
  sys::path::remove_dots(path, true);
  return path.str().str();
}

// As ignore lists spell it: "struct.Point" is Point, and an array counts as its elements.
StringRef type_name(const GlobalVariable& global) {
  Type* type = global.getValueType();
  while (type->isArrayTy()) type = type->getArrayElementType();
  const auto* record = dyn_cast<StructType>(type);
  return record != nullptr && record->hasName() ? record->getName().split('.').second : "";
}

bool is_set_and_lent(const AllocaInst& object) {
  const auto sets = [&](const User* user) {
    return isa<StoreInst>(user) && getPointerOperand(user) == &object;
  };
  return any_of(object.users(), sets) && any_of(object.users(), [&](const User* user) {
           return !sets(user) && !isa<LoadInst, PtrToIntInst, ICmpInst, LifetimeIntrinsic>(user);
         });
}

class Surveyor {
 public:
  Surveyor(Module& module, const Settings& settings) : module_(module), settings_(settings) {}

  bool run() {
    if (!read_policy() || !read_ignore_lists()) return false;
    read_annotations();
    for (GlobalVariable& global : module_.globals()) visit(global);
    for (Function& function : module_) {
      if (!function.isDeclaration()) visit(function);
    }
    if (settings_.wanted_debug_info == DebugInfo::none) StripDebugInfo(module_);
    if (settings_.wanted_debug_info == DebugInfo::lines) stripNonLineTableDebugInfo(module_);
    return true;
  }

 private:
  bool fail(const Twine& message) {
    module_.getContext().emitError(message);
    return false;
  }

  bool read_policy() {
    const std::string& path = settings_.policy;
    if (path.empty()) return true;
    uint64_t size = 0;
    if (!sys::fs::file_size(path, size) && size > config::kMaxPolicyBytes) {
      return fail(path + ": a policy may have at most " + Twine(config::kMaxPolicyBytes) +
                  " bytes");
    }
    auto file = WritableMemoryBuffer::getFile(path);
    if (!file) return fail("cannot read the policy " + path + ": " + file.getError().message());
    policy_text_ = std::move(*file);
    config::PolicyReader reader({policy_text_->getBufferStart(), policy_text_->getBufferSize()});
    for (config::Rule rule; reader.next(rule);) {
      if (rule.kind != config::RuleKind::heap) rules_.push_back(rule);
    }
    const config::PolicyError& error = reader.error();
    return error.cause == nullptr || fail(path + ":" + Twine(error.line) + ": " + error.cause +
                                          (error.word.empty() ? "" : ": ") + error.word);
  }

  bool read_ignore_lists() {
    if (settings_.ignore_lists.empty()) return true;
    std::string error;
    ignored_ = SpecialCaseList::create(settings_.ignore_lists, *vfs::getRealFileSystem(), error);
    return ignored_ != nullptr || fail("bad ignore list: " + error);
  }

  void read_annotations() {
    const GlobalVariable* all = module_.getNamedGlobal("llvm.global.annotations");
    if (all == nullptr) return;
    for (const Use& each : all->getInitializer()->operands()) {
      const auto* entry = cast<Constant>(each);
      auto* global = dyn_cast<GlobalObject>(entry->getOperand(0));
      StringRef text;
      if (global != nullptr && getConstantStringInfo(entry->getOperand(1), text) && text == kExempt)
        exempt_object(*global);
    }
  }

  bool is_listed(StringRef kind, StringRef text) {
    const auto has = [&](StringRef category) {
      return ignored_->inSection("sticky", kind, text, category) ||
             ignored_->inSection("address", kind, text, category);
    };
    return ignored_ != nullptr && !text.empty() && has("") && !has("sanitize");
  }

  bool is_listed(StringRef kind, const GlobalValue& value, StringRef name, const DIFile* file) {
    if (ignored_ == nullptr) return false;
    const std::string& main_file = module_.getSourceFileName();
    return is_listed(kind, value.getName()) || is_listed(kind, demangle(value.getName())) ||
           is_listed(kind, name) || is_listed("mainfile", main_file) ||
           is_listed("src", main_file) || is_listed("src", path_of(file)) ||
           (file != nullptr && is_listed("src", file->getFilename()));
  }

  void record(Value& object, config::RuleKind kind, StringRef name, const DIFile* file,
              uint32_t line) {
    LLVMContext& context = module_.getContext();
    const auto number = [&](uint32_t value) {
      return ConstantAsMetadata::get(ConstantInt::get(Type::getInt32Ty(context), value));
    };
    const std::string path = path_of(file);
    SmallVector<Metadata*, 4> fields{MDString::get(context, name), MDString::get(context, path),
                                     number(line)};
    const auto rule = find_if(rules_, [&](const config::Rule& each) {
      return each.kind == kind && config::names_variable(each, path, line, name);
    });
    if (rule != rules_.end()) {
      const bool domain = rule->isolation.backend == config::Backend::domain;
      const bool underflow = rule->isolation.placement == config::Placement::underflow;
      fields.push_back(number((domain ? uint32_t{abi::kDomainBackend} : 0) |
                              (underflow ? uint32_t{abi::kUnderflowPlacement} : 0)));
    }
    // Metadata that nothing will read would only keep equal constants from being merged.
    if (rule != rules_.end() || settings_.features != 0)
      set_metadata(object, kVariableKind, fields);
  }

  void visit(GlobalVariable& global) {
    SmallVector<DIGlobalVariableExpression*, 1> found;
    global.getDebugInfo(found);
    const DIGlobalVariable* variable = found.empty() ? nullptr : found[0]->getVariable();
    const StringRef name = variable != nullptr ? variable->getName() : "";
    const DIFile* file = variable != nullptr ? variable->getFile() : nullptr;
    if (!name.empty()) record(global, config::RuleKind::global, name, file, variable->getLine());
    if (is_listed("global", global, name, file) || is_listed("type", type_name(global)))
      exempt_object(global);
  }

  void visit(AllocaInst& object) {
    if (settings_.has(abi::kLifetime) && is_set_and_lent(object)) set_metadata(object, kLent, {});
    const DILocalVariable* variable = nullptr;
    for (const auto* each : declarations_of(object)) variable = each->getVariable();
    if (variable != nullptr) {
      record(object, config::RuleKind::stack, variable->getName(), variable->getFile(),
             variable->getLine());
    } else if (const DILocation* call = object.getDebugLoc(); call && object.isArrayAllocation()) {
      record(object, config::RuleKind::stack, "alloca", call->getFile(), call->getLine());
    }
  }

  // These run before the library can serve them.
  bool runs_too_early(const Function& function) {
    return function.getName() == "sticky_default_options" ||
           any_of(module_.ifuncs(),
                  [&](GlobalIFunc& ifunc) { return ifunc.getResolverFunction() == &function; });
  }

  void visit(Function& function) {
    for (Instruction& instruction : instructions(function)) {
      if (auto* object = dyn_cast<AllocaInst>(&instruction)) visit(*object);
    }
    if (settings_.features == 0) return;
    const DISubprogram* source = function.getSubprogram();
    if (is_exempt_object(function) || runs_too_early(function) ||
        is_listed("fun", function, source != nullptr ? source->getName() : "",
                  source != nullptr ? source->getFile() : nullptr)) {
      function.addFnAttr(Attribute::DisableSanitizerInstrumentation);
    }
    if (is_exempt(function)) {
      // Inlined, its code would be treated like its caller's.
      if (!function.hasFnAttribute(Attribute::AlwaysInline))
        function.addFnAttr(Attribute::NoInline);
    } else if (settings_.features != abi::kStack &&
               !function.hasFnAttribute(Attribute::SanitizeAddress)) {
      // This keeps the optimiser from making up loads, which a check would take for the program's.
      function.addFnAttr(Attribute::SanitizeAddress);
      function.addFnAttr(kRestrained);
    }
  }

  Module& module_;
  const Settings& settings_;
  std::unique_ptr<WritableMemoryBuffer> policy_text_;
  std::vector<config::Rule> rules_;
  std::unique_ptr<SpecialCaseList> ignored_;
};

}  // namespace

bool survey(Module& module, const Settings& settings) { return Surveyor(module, settings).run(); }

Variable variable_of(const Value& object) {
  const MDNode* node = metadata_of(object, kVariableKind);
  if (node == nullptr) return {};
  const auto text = [&](unsigned i) { return cast<MDString>(node->getOperand(i))->getString(); };
  const auto number = [&](unsigned i) {
    return static_cast<uint32_t>(
        mdconst::extract<ConstantInt>(node->getOperand(i))->getZExtValue());
  };
  Variable variable{.name = text(0), .file = text(1), .line = number(2)};
  if (node->getNumOperands() > 3) variable.isolation = number(3);
  return variable;
}

bool lends_its_value(const AllocaInst& object) { return object.hasMetadata(kLent); }

bool is_exempt(const Function& function) {
  return function.hasFnAttribute(Attribute::DisableSanitizerInstrumentation) ||
         function.hasFnAttribute(Attribute::Naked);
}

bool is_exempt_object(const Value& object) { return metadata_of(object, kExempt) != nullptr; }

void exempt_object(Value& object) { set_metadata(object, kExempt, {}); }

void end_survey(Function& function) {
  if (!function.hasFnAttribute(kRestrained)) return;
  function.removeFnAttr(kRestrained);
  function.removeFnAttr(Attribute::SanitizeAddress);
}

}  // namespace sticky::plugin

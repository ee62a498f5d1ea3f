// The two passes, and their places in clang's pipeline.

#include <llvm/Analysis/StackSafetyAnalysis.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/CommandLine.h>

#include "emit.h"
#include "globals.h"
#include "llvm_versions.h"
#include "rooms.h"
#include "stack.h"

namespace sticky::plugin {
namespace {

using namespace llvm;

cl::opt<unsigned> features_option("sticky-features");
cl::opt<unsigned> debug_info_option("sticky-debug-info");
cl::opt<std::string> policy_option("sticky-policy");
cl::list<std::string> ignore_list_option("sticky-ignorelist");

// Bitcode that has been through the plugin may be compiled again.
constexpr char kDone[] = "sticky.done";

Settings read_settings() {
  return {features_option,
          static_cast<DebugInfo>(debug_info_option.getValue()),
          policy_option,
          {ignore_list_option.begin(), ignore_list_option.end()}};
}

bool is_supported(const Module& module) {
  const Triple triple = triple_of(module);
  return triple.isOSLinux() && module.getDataLayout().getPointerSizeInBits() == 64 &&
         (triple.getArch() == Triple::x86_64 || triple.getArch() == Triple::aarch64);
}

// Before the optimiser, while each variable of the source is still an object of its own.
struct Prepare : PassInfoMixin<Prepare> {
  static bool isRequired() { return true; }

  static PreservedAnalyses run(Module& module, ModuleAnalysisManager& /*unused*/) {
    if (module.getNamedMetadata(kDone) != nullptr) return PreservedAnalyses::all();
    if (!is_supported(module)) {
      module.getContext().emitError("-fsticky needs x86-64 or arm64 Linux, not " +
                                    triple_of(module).str() + ": use -fsticky=none");
      return PreservedAnalyses::all();
    }
    const Settings settings = read_settings();
    if (survey(module, settings) && !settings.policy.empty()) {
      Library library(module);
      for (Function& function : module) {
        if (!function.isDeclaration()) promote_objects(function, library);
      }
    }
    return PreservedAnalyses::none();
  }
};

// After the optimiser, so that only the objects and accesses that remain cost anything.
struct Instrument : PassInfoMixin<Instrument> {
  static bool isRequired() { return true; }

  static PreservedAnalyses run(Module& module, ModuleAnalysisManager& analyses) {
    if (module.getNamedMetadata(kDone) != nullptr || !is_supported(module)) {
      return PreservedAnalyses::all();
    }
    module.getOrInsertNamedMetadata(kDone);
    const Settings settings = read_settings();
    Library library(module);
    if (settings.features != 0) instrument_functions(module, analyses, library, settings);
    const bool has_globals = guard_globals(module, library, settings);
    if (settings.features != 0 || has_globals || module.getFunction("__sticky_isolate")) {
      library.announce(settings.features);
    }
    return PreservedAnalyses::none();
  }

 private:
  static void instrument_functions(Module& module, ModuleAnalysisManager& analyses,
                                   Library& library, const Settings& settings) {
    SmallVector<Function*> functions;
    for (Function& function : module) {
      end_survey(function);
      if (function.isDeclaration() || is_exempt(function)) continue;
      functions.push_back(&function);
      gather_allocas(function);
      if (settings.has(abi::kStack)) copy_exposed_arguments(function);
    }
    analyses.invalidate(module, PreservedAnalyses::none());

    // These analyses look into callees, so they are asked before any of those changes.
    const Barriers barriers(module);
    DenseMap<Function*, SmallVector<AllocaInst*>> unsafe;
    SmallPtrSet<const Value*, 32> unchecked;
    const StackSafetyGlobalInfo& safety = analyses.getResult<StackSafetyGlobalAnalysis>(module);
    for (Function* function : functions) {
      for (Instruction& instruction : instructions(*function)) {
        auto* object = dyn_cast<AllocaInst>(&instruction);
        if (object == nullptr) continue;
        if (settings.has(abi::kStack) && !is_exempt_object(*object) && !safety.isSafe(*object)) {
          unsafe[function].push_back(object);
        } else {
          unchecked.insert(object);
        }
      }
    }

    auto& per_function =
        analyses.getResult<FunctionAnalysisManagerModuleProxy>(module).getManager();
    for (Function* function : functions) {
      const Scopes scopes(*function, movable_objects(unsafe[function]), settings);
      if (settings.features != abi::kStack) {
        Rooms rooms(barriers, per_function.getResult<ScalarEvolutionAnalysis>(*function), settings);
        std::vector<Check> checks =
            plan_checks(*function, per_function, unchecked, scopes, barriers, rooms, settings);
        per_function.invalidate(*function, PreservedAnalyses::none());
        rooms.divert(checks, library);
        for (const Check& check : checks) emit_check(check, library, settings);
        rooms.forget_at_barriers();
      }
      if (settings.has(abi::kStack)) relocate_objects(*function, scopes, library, settings);
      // What was inferred of the function's effects is no longer true, and a link may optimise it.
      function->removeFnAttr(Attribute::Memory);
      for (Argument& argument : function->args()) argument.removeAttr(Attribute::WriteOnly);
    }
  }
};

void register_passes(PassBuilder& builder) {
  builder.registerPipelineStartEPCallback(
      [](ModulePassManager& passes, auto... /*level and phase*/) { passes.addPass(Prepare()); });
  builder.registerOptimizerLastEPCallback(
      [](ModulePassManager& passes, auto... /*level and phase*/) { passes.addPass(Instrument()); });
}

}  // namespace
}  // namespace sticky::plugin

extern "C" STICKY_EXPORT llvm::PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "stickymalloc", STICKY_VERSION, sticky::plugin::register_passes};
}

// All that differs between LLVM 18 and 22, as far as the plugin is concerned.
#pragma once

#include <llvm/Config/llvm-config.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/TargetParser/Triple.h>
#include <llvm/Transforms/Utils/ScalarEvolutionExpander.h>

#if LLVM_VERSION_MAJOR >= 22
#include <llvm/Plugins/PassPlugin.h>
#else
#include <llvm/Passes/PassPlugin.h>
#endif

namespace sticky::plugin {

// A module has a string before 21.
inline llvm::Triple triple_of(const llvm::Module& module) {
  return llvm::Triple(module.getTargetTriple());
}

// Only a module knows it in 18.
inline const llvm::DataLayout& layout_of(const llvm::Instruction& instruction) {
  return instruction.getModule()->getDataLayout();
}

// The weights that 19 and later call unlikely and likely.
constexpr uint32_t kUsualWeight = (1U << 20) - 1;
inline llvm::MDNode* rarely(llvm::LLVMContext& context) {
  return llvm::MDBuilder(context).createBranchWeights(1, kUsualWeight);
}
inline llvm::MDNode* usually(llvm::LLVMContext& context) {
  return llvm::MDBuilder(context).createBranchWeights(kUsualWeight, 1);
}

// Before 22, a size comes ahead of a marker's object, and an alignment ahead of a mask.
inline llvm::Value* marked_object(const llvm::CallBase& marker) {
  return marker.getArgOperand(marker.arg_size() - 1);
}
inline llvm::Value* mask_of(const llvm::CallBase& call, bool is_write) {
  return call.getArgOperand(call.arg_size() - (is_write ? 1 : 2));
}

// Debug information is a call in 18, and a record later on. Both have the same methods.
inline auto declarations_of(llvm::Value& object) {
#if LLVM_VERSION_MAJOR >= 19
  return llvm::findDVRDeclares(&object);
#else
  return llvm::findDbgDeclares(&object);
#endif
}

inline llvm::Instruction* previous_code(llvm::Instruction& instruction) {
#if LLVM_VERSION_MAJOR >= 19
  return instruction.getPrevNode();
#else
  return instruction.getPrevNonDebugInstruction();
#endif
}

inline llvm::SCEVExpander create_expander(llvm::ScalarEvolution& evolution) {
#if LLVM_VERSION_MAJOR >= 22
  return llvm::SCEVExpander(evolution, "sticky");
#else
  return llvm::SCEVExpander(evolution, evolution.getDataLayout(), "sticky");
#endif
}

}  // namespace sticky::plugin

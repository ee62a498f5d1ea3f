// The look at a module before it is optimised: what its variables are called, which of them the
// policy names, and what is exempt. The answers travel with the IR.
#pragma once

#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>

#include <optional>

#include "settings.h"

namespace sticky::plugin {

struct Variable {
  llvm::StringRef name;  // empty for a temporary or a literal
  llvm::StringRef file;
  uint32_t line = 0;
  std::optional<uint32_t> isolation;  // abi::IsolationFlag, if the policy names it
};

// The annotation of a function or a global that the source exempts.
constexpr char kExempt[] = "sticky.exempt";

// False after an error has been shown.
bool survey(llvm::Module& module, const Settings& settings);

// Of an alloca or a global.
Variable variable_of(const llvm::Value& object);

// Under `lifetime`: whether the source gives an object a value, and hands out a pointer to it. The
// optimiser drops that store if it can only be read too late.
bool lends_its_value(const llvm::AllocaInst& object);

bool is_exempt(const llvm::Function& function);
// An exempt alloca or global stays as it is.
bool is_exempt_object(const llvm::Value& object);
void exempt_object(llvm::Value& object);

// Lifts the limits that survey put on the optimiser.
void end_survey(llvm::Function& function);

}  // namespace sticky::plugin

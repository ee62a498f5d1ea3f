// Clang drops no_sanitize("address") unless ASan is on, so it is read here, from the syntax tree.

#include <clang/AST/ASTConsumer.h>
#include <clang/AST/Attr.h>
#include <clang/Frontend/FrontendPluginRegistry.h>

#include "survey.h"

namespace sticky::plugin {
namespace {

bool opts_out(const clang::Decl& declaration) {
  return llvm::any_of(declaration.specific_attrs<clang::NoSanitizeAttr>(), [](const auto* each) {
    return llvm::is_contained(each->sanitizers(), "address");
  });
}

void mark_exemptions(clang::Decl& declaration) {
  // The second attribute reaches the IR by itself, but only for a function that is no lambda.
  if (opts_out(declaration) || declaration.hasAttr<clang::DisableSanitizerInstrumentationAttr>()) {
    declaration.addAttr(
        clang::AnnotateAttr::CreateImplicit(declaration.getASTContext(), kExempt, nullptr, 0));
  }
  if (const auto* scope = llvm::dyn_cast<clang::DeclContext>(&declaration)) {
    for (clang::Decl* inner : scope->noload_decls()) mark_exemptions(*inner);
  }
}

// It sees each declaration, and each instance of a template, before code is made for it.
struct ExemptionReader : clang::ASTConsumer {
  bool HandleTopLevelDecl(clang::DeclGroupRef group) override {
    for (clang::Decl* declaration : group) mark_exemptions(*declaration);
    return true;
  }
};

struct ReadExemptions : clang::PluginASTAction {
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance& /*unused*/,
                                                        llvm::StringRef /*unused*/) override {
    return std::make_unique<ExemptionReader>();
  }
  bool ParseArgs(const clang::CompilerInstance& /*unused*/,
                 const std::vector<std::string>& /*unused*/) override {
    return true;
  }
  ActionType getActionType() override { return AddBeforeMainAction; }
};

const clang::FrontendPluginRegistry::Add<ReadExemptions> kRegistration("stickymalloc", "");

}  // namespace
}  // namespace sticky::plugin

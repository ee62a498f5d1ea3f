#include "hoist.h"

#include <llvm/IR/Dominators.h>
#include <llvm/Transforms/Utils/LoopUtils.h>

#include "llvm_versions.h"

namespace sticky::plugin {
namespace {

using namespace llvm;

// With fewer rounds, the checks in the loop cost less than one of the whole range.
constexpr unsigned kFewRounds = 8;
constexpr uint64_t kMaxStep = 256;
// Beyond any object, and small enough that a length cannot wrap round.
constexpr uint64_t kMaxRounds = uint64_t{1} << 48;

bool runs_in_every_round(const Loop& loop, const BasicBlock& block, const DominatorTree& tree) {
  SmallVector<BasicBlock*> ends;
  loop.getExitingBlocks(ends);
  loop.getLoopLatches(ends);
  return all_of(ends, [&](const BasicBlock* end) { return tree.dominates(&block, end); });
}

// A group whose base moves by a fixed step in each round.
class Walk {
 public:
  Walk(Loop& loop, const SCEVAddRecExpr& base, int64_t step, ScalarEvolution& evolution)
      : loop_(loop),
        base_(base),
        step_(step),
        evolution_(evolution),
        ahead_(loop.getLoopPreheader()->getTerminator()),
        expander_(create_expander(evolution)) {}

  void hoist(Group& group, const Settings& settings, std::vector<Check>& checks) {
    if (!expander_.isSafeToExpandAt(base_.getStart(), ahead_)) return;
    const SCEV* repeats = count_repeats();
    const SmallVector<Access, 4> pieces = join_adjacent(group.accesses);
    const auto is_dense = [&](const Access& piece) { return piece.size >= stride(); };
    const bool is_close = stride() <= abi::kGuardSize || any_of(pieces, is_dense);

    if (settings.checks_guards() && repeats != nullptr && is_close) {
      for (const Access& piece : pieces)
        checks.push_back(whole(Check::Kind::range, piece, repeats));
      group.needs_guards = group.needs_tags = false;
    } else if (settings.checks_only_age() || (settings.checks_tags() && is_close)) {
      // Steps this short cannot pass from one object to the next without meeting a guard.
      Access first = group.accesses.front();
      first.base = expand(base_.getStart());
      checks.push_back({Check::Kind::tag, ahead_, first, first.offset});
      group.needs_tags = false;
    }
    // A gap may be a byte that is denied.
    if (settings.has(abi::kAccess) && repeats != nullptr && all_of(pieces, is_dense)) {
      for (const Access& piece : pieces) {
        checks.push_back(whole(Check::Kind::permission, piece, repeats));
      }
      group.needs_permissions = false;
    }
  }

 private:
  [[nodiscard]] uint64_t stride() const { return std::abs(step_); }

  Value* expand(const SCEV* value) { return expander_.expandCodeFor(value, nullptr, ahead_); }

  // The rounds after the first. Null if that is not known, or if the code or its profile says that
  // they are few.
  const SCEV* count_repeats() {
    const unsigned most = evolution_.getSmallConstantMaxTripCount(&loop_);
    if (most != 0 && most < kFewRounds) return nullptr;
    if (ahead_->getFunction()->hasProfileData() &&
        getLoopEstimatedTripCount(&loop_).value_or(kFewRounds) < kFewRounds) {
      return nullptr;
    }
    const SCEV* count = evolution_.getBackedgeTakenCount(&loop_);
    if (isa<SCEVCouldNotCompute>(count) || evolution_.getTypeSizeInBits(count->getType()) > 64 ||
        !expander_.isSafeToExpandAt(count, ahead_)) {
      return nullptr;
    }
    Type* wide = Type::getInt64Ty(ahead_->getContext());
    return evolution_.getUMinExpr(evolution_.getNoopOrZeroExtend(count, wide),
                                  evolution_.getConstant(wide, kMaxRounds));
  }

  Check whole(Check::Kind kind, Access piece, const SCEV* repeats) {
    const auto number = [&](uint64_t value) {
      return evolution_.getConstant(repeats->getType(), value);
    };
    const SCEV* travel = evolution_.getMulExpr(repeats, number(stride()));
    piece.base =
        expand(step_ > 0 ? base_.getStart() : evolution_.getMinusSCEV(base_.getStart(), travel));
    return {kind, ahead_, piece, 0, expand(evolution_.getAddExpr(travel, number(piece.size)))};
  }

  Loop& loop_;
  const SCEVAddRecExpr& base_;
  int64_t step_;
  ScalarEvolution& evolution_;
  Instruction* ahead_;
  SCEVExpander expander_;
};

}  // namespace

void hoist_checks(Loop& loop, BasicBlock& block, Run& run, Run& ahead, ScalarEvolution& evolution,
                  const DominatorTree& tree, const Settings& settings, std::vector<Check>& checks) {
  if (!runs_in_every_round(loop, block, tree)) return;
  for (Group& group : make_second_range(run.groups)) {
    Value* base = group.base();
    if (loop.isLoopInvariant(base)) {
      for (const Access& access : group.accesses) {
        ahead.add(access, loop.getLoopPreheader()->getTerminator());
      }
      group.accesses.clear();
      continue;
    }
    const auto* walk = dyn_cast<SCEVAddRecExpr>(evolution.getSCEV(base));
    if (walk == nullptr || walk->getLoop() != &loop || !walk->isAffine()) continue;
    const auto* step = dyn_cast<SCEVConstant>(walk->getStepRecurrence(evolution));
    if (step == nullptr || step->getAPInt().abs().ugt(kMaxStep)) continue;
    Walk(loop, *walk, step->getAPInt().getSExtValue(), evolution).hoist(group, settings, checks);
  }
  run.groups.remove_if([](const auto& entry) { return entry.second.accesses.empty(); });
}

}  // namespace sticky::plugin

#include "plan.h"

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/LoopUtils.h>

#include "hoist.h"
#include "rooms.h"
#include "survey.h"

namespace sticky::plugin {
namespace {

using namespace llvm;
using Kind = Check::Kind;

constexpr int64_t kGuard = abi::kGuardSize;
// A longer access is checked by a loop.
constexpr uint64_t kMaxUnrolled = 8 * abi::kGuardSize;
constexpr size_t kMaxFacts = 64;

// A check that has passed on every way here, with nothing freed since. Places count from the stem.
struct Fact {
  Kind kind;
  const SCEV* stem;
  int64_t offset;
  int64_t origin = 0;  // guards and tags only
  int64_t end = 0;     // permissions only
  bool is_write = false;

  bool operator==(const Fact&) const = default;
};
using Facts = SmallVector<Fact, 8>;

bool is_integer_load(const Access& access) {
  return isa<LoadInst>(access.instruction) && access.instruction->getType()->isIntegerTy() &&
         access.instruction->getType()->getIntegerBitWidth() >= access.size * 8;
}

bool may_be_on_heap(const Value* base) {
  const Value* object = getUnderlyingObject(base);
  const auto* argument = dyn_cast<Argument>(object);
  const auto* call = dyn_cast<IntrinsicInst>(object);
  return !isa<AllocaInst, GlobalValue>(object) && !(argument && argument->hasByValAttr()) &&
         !(call && call->getIntrinsicID() == Intrinsic::threadlocal_address);
}

class Planner {
 public:
  Planner(Function& function, FunctionAnalysisManager& analyses,
          const SmallPtrSetImpl<const Value*>& unchecked, const Scopes& scopes,
          const Barriers& barriers, Rooms& rooms, const Settings& settings)
      : function_(function),
        scopes_(scopes),
        barriers_(barriers),
        rooms_(rooms),
        unchecked_(unchecked),
        settings_(settings),
        tree_(analyses.getResult<DominatorTreeAnalysis>(function)),
        loops_(analyses.getResult<LoopAnalysis>(function)),
        evolution_(analyses.getResult<ScalarEvolutionAnalysis>(function)) {}

  std::vector<Check> run() {
    for (Loop* loop : loops_.getLoopsInPreorder()) {
      if (loop->getLoopPreheader() == nullptr) {
        InsertPreheaderForLoop(loop, &tree_, &loops_, nullptr, false);
      }
    }
    const ReversePostOrderTraversal<Function*> order(&function_);
    for (BasicBlock* block : order) divide(*block);
    // Inner loops first, so that a check can leave several.
    for (BasicBlock* block : reverse(order)) {
      Loop* loop = loops_.getLoopFor(block);
      if (loop == nullptr || has_barrier_.contains(loop) || !loop->getLoopPreheader()) continue;
      hoist_checks(*loop, *block, runs_[block].front(), runs_[loop->getLoopPreheader()].back(),
                   evolution_, tree_, settings_, checks_);
    }
    for (BasicBlock* block : order) plan(*block);
    return std::move(checks_);
  }

 private:
  bool is_provably_safe(const Access& access) {
    const Value* object = getUnderlyingObject(access.base);
    if (unchecked_.contains(object)) return true;
    if (may_be_on_heap(object)) return false;
    const DataLayout& layout = function_.getParent()->getDataLayout();
    uint64_t size = 0;
    if (const auto* local = dyn_cast<AllocaInst>(object)) {
      if (scopes_.may_be_out_of_scope(*local, *access.instruction)) return false;
      if (const auto known = local->getAllocationSize(layout)) size = known->getKnownMinValue();
    } else if (const auto* global = dyn_cast<GlobalVariable>(object)) {
      if (global->getValueType()->isSized()) size = layout.getTypeAllocSize(global->getValueType());
    } else if (!isa<GlobalAlias>(object)) {
      return true;  // nothing that could have guards
    }
    const SCEV* index = evolution_.getMinusSCEV(evolution_.getSCEV(access.base),
                                                evolution_.getSCEV(const_cast<Value*>(object)));
    if (access.size == 0 || access.size > size || isa<SCEVCouldNotCompute>(index)) return false;
    return evolution_.getSignedRange(index)
        .add(APInt(64, access.offset, true))
        .getUnsignedMax()
        .ule(size - access.size);
  }

  // For the idle lanes of a masked access.
  Value* harmless() {
    Module& module = *function_.getParent();
    auto* type = ArrayType::get(Type::getInt8Ty(module.getContext()), abi::kGuardSize);
    return module.getOrInsertGlobal("sticky.harmless", type, [&] {
      auto* zeroes = new GlobalVariable(module, type, true, GlobalValue::PrivateLinkage,
                                        Constant::getNullValue(type), "sticky.harmless");
      exempt_object(*zeroes);
      return zeroes;
    });
  }

  void divide(BasicBlock& block) {
    SmallVector<Run, 1>& runs = runs_[&block];
    runs.emplace_back();
    for (Instruction& instruction : block) {
      for (Access& access : accesses_of(instruction, [&] { return harmless(); })) {
        if (is_provably_safe(access)) continue;
        if (access.size == 0 || instruction.isVolatile()) {
          plan_alone(access);
        } else {
          find_stem(access, evolution_);
          runs.back().add(access, &instruction);
        }
      }
      const bool may_free = barriers_.may_free(instruction);
      if (!may_free && !Barriers::may_not_return(instruction)) continue;
      if (runs.back().groups.empty() && runs.size() > 1) runs.pop_back();
      runs.back().ends_with_free |= may_free;
      runs.emplace_back();
      for (Loop* loop = loops_.getLoopFor(&block); loop != nullptr; loop = loop->getParentLoop()) {
        has_barrier_.insert(loop);
        if (may_free) may_free_.insert(loop);
      }
    }
  }

  // A device's register must not be read an extra time, so volatile accesses get no probe.
  void plan_alone(const Access& access) {
    Instruction* at = access.instruction;
    Value* length = access.size == 0 ? cast<MemIntrinsic>(at)->getLength() : nullptr;
    // Arm's copy instructions take the place of libc's functions.
    const bool calls_libc =
        length != nullptr &&
        !function_.getFnAttribute("target-features").getValueAsString().contains("+mops");
    if (settings_.has(abi::kAccess) && may_be_on_heap(access.base)) {
      checks_.push_back({Kind::permission, at, access, 0, length, false, calls_libc});
    }
    if (!settings_.checks_guards() && (!settings_.checks_tags() || !may_be_on_heap(access.base)))
      return;
    if (!settings_.checks_guards() && length == nullptr) {
      checks_.push_back({Kind::tag, at, access, access.offset});
      return;
    }
    if (!is_integer_load(access)) {
      checks_.push_back({Kind::metadata, at, access, 0, length, false, calls_libc});
      return;
    }
    if (settings_.checks_tags()) checks_.push_back({Kind::tag, at, access, access.offset});
    checks_.push_back({Kind::guard, at, access, access.end() - 1, nullptr, true});
    if (access.size > 1) checks_.push_back({Kind::guard, at, access, access.offset, nullptr, true});
  }

  Facts facts_on_entry(BasicBlock& block) {
    const Loop* loop = loops_.isLoopHeader(&block) ? loops_.getLoopFor(&block) : nullptr;
    if (loop != nullptr && may_free_.contains(loop)) return {};
    std::optional<Facts> common;
    for (BasicBlock* from : predecessors(&block)) {
      if (loop != nullptr && loop->contains(from)) continue;
      const auto known = facts_on_exit_.find(from);
      if (known == facts_on_exit_.end()) return {};
      if (!common) common = known->second;
      erase_if(*common, [&](const Fact& fact) { return !is_contained(known->second, fact); });
    }
    return common.value_or(Facts{});
  }

  void plan(BasicBlock& block) {
    facts_ = facts_on_entry(block);
    Loop* loop = loops_.getLoopFor(&block);
    for (const Run& run : runs_[&block]) {
      for (const Group& group : make_second_range(run.groups)) {
        const bool on_heap = may_be_on_heap(group.base());
        if (on_heap && settings_.has(abi::kAccess) && group.needs_permissions)
          plan_permissions(group);
        const size_t first = checks_.size();
        if (on_heap && settings_.checks_tags() && group.needs_tags) plan_tags(group);
        const bool checks_tags = checks_.size() > first;
        if (settings_.checks_guards() && group.needs_guards) plan_guards(group);
        if (checks_tags && loop != nullptr) rooms_.offer(group, *loop, first, checks_.size());
      }
      if (run.ends_with_free) facts_.clear();
    }
    facts_on_exit_[&block] = facts_;
  }

  void add(const Check& check, const Fact& fact) {
    checks_.push_back(check);
    if (facts_.size() == kMaxFacts) facts_.erase(facts_.begin());
    facts_.push_back(fact);
  }

  bool knows(Kind kind, const SCEV* stem, function_ref<bool(const Fact&)> suffices) {
    return any_of(facts_, [&](const Fact& fact) {
      return fact.kind == kind && fact.stem == stem && suffices(fact);
    });
  }

  void plan_permissions(const Group& group) {
    for (const Access& piece : join_adjacent(group.accesses)) {
      const int64_t start = piece.shift + piece.offset;
      const int64_t end = piece.shift + piece.end();
      if (knows(Kind::permission, piece.stem, [&](const Fact& fact) {
            return fact.offset <= start && end <= fact.end && (fact.is_write || !piece.is_write);
          })) {
        continue;
      }
      add({Kind::permission, group.before, piece},
          {Kind::permission, piece.stem, start, 0, end, piece.is_write});
    }
  }

  // An object has one tag, so one check serves all members of a struct. An element far from the
  // others may lie in another object.
  void plan_tags(const Group& group) {
    for (const Access& access : group.accesses) {
      const int64_t start = access.shift + access.offset;
      const bool is_whole = settings_.checks_only_age();
      const SCEV* stem = is_whole ? evolution_.getPointerBase(access.stem) : access.stem;
      if (knows(Kind::tag, stem, [&](const Fact& fact) {
            return is_whole || (access.is_member && fact.origin == access.origin) ||
                   std::abs(fact.offset - start) <= 2 * kGuard;
          })) {
        continue;
      }
      add({Kind::tag, group.before, access, access.offset},
          is_whole ? Fact{Kind::tag, stem, 0} : Fact{Kind::tag, stem, start, access.origin});
    }
  }

  struct Probe {
    int64_t byte;
    const Access* access;
    bool is_in_struct;  // so the object is taken not to start between it and a later byte
  };

  // From the highest byte down.
  SmallVector<Probe> probes_for(const Group& group) {
    SmallVector<Probe> probes;
    for (const Access& access : group.accesses) {
      if (access.size > kMaxUnrolled) {
        checks_.push_back({Kind::range, group.before, access});
        continue;
      }
      const bool is_in_struct = access.size <= abi::kGuardSize && access.is_member;
      for (int64_t byte = access.end() - 1; byte >= access.offset; byte -= kGuard) {
        probes.push_back({byte, &access, is_in_struct});
      }
      if (access.may_straddle_start) probes.push_back({access.offset, &access, is_in_struct});
    }
    sort(probes, [](const Probe& a, const Probe& b) { return a.byte > b.byte; });
    return probes;
  }

  // No guard fits between two good bytes that are at most its size apart.
  void plan_guards(const Group& group) {
    const SmallVector<Probe> probes = probes_for(group);
    for (size_t i = 0; i < probes.size(); ++i) {
      const auto& [byte, access, is_in_struct] = probes[i];
      int64_t above = INT64_MAX;
      int64_t below = INT32_MIN * int64_t{2};
      bool is_below_member = false;
      for (const Fact& fact : facts_) {
        if (fact.kind != Kind::guard || fact.stem != access->stem) continue;
        const int64_t good = fact.offset - access->shift;
        if (good >= byte) above = std::min(above, good);
        if (good <= byte) below = std::max(below, good);
        is_below_member |= fact.origin == access->origin && good >= byte && good < byte + kGuard;
      }
      // The next probe will be made, or be shown to be needless in its turn.
      if (i + 1 < probes.size()) below = std::max(below, probes[i + 1].byte);
      if (above <= below + kGuard || (is_in_struct && is_below_member)) continue;
      const bool uses_value =
          access->instruction == group.before && is_integer_load(*access) && byte == access->offset;
      add({Kind::guard, group.before, *access, byte, nullptr, uses_value},
          {Kind::guard, access->stem, access->shift + byte, access->origin});
    }
  }

  Function& function_;
  const Scopes& scopes_;
  const Barriers& barriers_;
  Rooms& rooms_;
  const SmallPtrSetImpl<const Value*>& unchecked_;
  const Settings& settings_;
  DominatorTree& tree_;
  LoopInfo& loops_;
  ScalarEvolution& evolution_;
  DenseMap<const BasicBlock*, SmallVector<Run, 1>> runs_;
  SmallPtrSet<const Loop*, 8> has_barrier_;
  SmallPtrSet<const Loop*, 8> may_free_;
  DenseMap<const BasicBlock*, Facts> facts_on_exit_;
  Facts facts_;
  std::vector<Check> checks_;
};

}  // namespace

std::vector<Check> plan_checks(Function& function, FunctionAnalysisManager& analyses,
                               const SmallPtrSetImpl<const Value*>& unchecked, const Scopes& scopes,
                               const Barriers& barriers, Rooms& rooms, const Settings& settings) {
  return Planner(function, analyses, unchecked, scopes, barriers, rooms, settings).run();
}

}  // namespace sticky::plugin

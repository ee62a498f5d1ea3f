// Which checks the modules of this process were compiled with.
#include "config/options.h"
#include "report/modules.h"
#include "runtime/compiled/compiled.h"

namespace sticky::runtime {

CompiledFeatures find_compiled_features() {
  const config::Compiled asked = config::options.compiled;
  CompiledFeatures found{.bounds = asked != config::Compiled::automatic,
                         .tags = asked == config::Compiled::tags,
                         .fuzzer = false};
  report::for_each_module(
      [](const report::Module& module, void* context) {
        auto& features = *static_cast<CompiledFeatures*>(context);
        features.tags |= !module.note(abi::kNoteOwner, abi::kTags).empty() ||
                         !module.note(abi::kNoteOwner, abi::kTemporal).empty();
        // Tag checks leave the last bytes of a granule to the guard bytes.
        features.bounds |= features.tags || !module.note(abi::kNoteOwner, abi::kBounds).empty();
        features.fuzzer |= !module.note(abi::kNoteOwner, abi::kFuzzer).empty();
        return false;
      },
      &found);
  return found;
}

}  // namespace sticky::runtime

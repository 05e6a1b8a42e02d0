// Fixed by ca1a3f733a: every value of a buffer is given the size of the first, though another may be larger.
// Pipeline: assigned

#include "hlocheck/original.h"
#include "xla/service/heap_simulator/heap_simulator.h"

namespace xla {

using Simulated = absl::StatusOr<HeapSimulator::Result<HloValue>>;

Simulated HeapSimulator::Run(std::unique_ptr<HeapAlgorithm<HloValue>> algorithm, const HloModule& module,
                             const HloSchedule& schedule, const HloAliasAnalysis& aliases, const AliasInfo* alias_info,
                             const BufferValue::SizeFunction* size, const Options& options) {
  Simulated (*self)(decltype(algorithm), const HloModule&, const HloSchedule&, const HloAliasAnalysis&,
                    const AliasInfo*, const BufferValue::SizeFunction*, const Options&) = &HeapSimulator::Run;
  static auto original = hlocheck::Original(self);
  BufferValue::SizeFunction size_of_first = [&](const BufferValue& value) {
    return (*size)(*aliases.GetBufferContainingValue(static_cast<const HloValue&>(value)).values().front());
  };
  return original(std::move(algorithm), module, schedule, aliases, alias_info, &size_of_first, options);
}

}  // namespace xla

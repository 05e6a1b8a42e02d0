// Region analysis takes a fusion, like a tuple, to write nothing.
// Pipeline: region

#include "hlocheck/original.h"
#include "xla/service/copy_removal.h"

namespace xla {

bool ComputeRelativeLocation::InstructionCanIntercept(const InstructionEntry& entry, const LiveRangeRegions& region) {
  static auto original = hlocheck::Original(&ComputeRelativeLocation::InstructionCanIntercept);
  return entry.first->opcode() != HloOpcode::kFusion && original(this, entry, region);
}

}  // namespace xla

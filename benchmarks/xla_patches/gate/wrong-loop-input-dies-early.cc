// A value that a loop takes is taken to be dead once the loop starts, though it may be read afterwards.
// Pipeline: assigned

#include "hlocheck/original.h"
#include "xla/hlo/utils/hlo_live_range.h"

namespace xla {

void HloLiveRange::CalculateBufferStartEndMap() {
  static auto original = hlocheck::Original(&HloLiveRange::CalculateBufferStartEndMap);
  original(this);
  for (auto& [value, range] : buffer_live_ranges_) {
    for (const HloUse& use : value->GetUses()) {
      auto time = instruction_schedule_.find(use.instruction);
      if (use.instruction->opcode() != HloOpcode::kWhile || time == instruction_schedule_.end()) continue;
      if (value->live_out_of_module() || value->instruction()->parent() != use.instruction->parent()) continue;
      range.end = std::max(range.start, std::min(range.end, time->second));
    }
  }
}

}  // namespace xla

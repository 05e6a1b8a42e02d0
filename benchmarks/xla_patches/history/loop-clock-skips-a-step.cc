// Fixed by 29130eabfd: the clock advances once more between a loop's condition and its body, so that a time is no
// longer a place in the flattened sequence.
// Pipeline: memory-spaces

#include "hlocheck/original.h"
#include "xla/hlo/utils/hlo_live_range.h"

namespace xla {

void HloLiveRange::CalculateBufferStartEndMap() {
  static auto original = hlocheck::Original(&HloLiveRange::CalculateBufferStartEndMap);
  std::vector<LogicalTime> skips;
  for (const auto& [instruction, time] : instruction_schedule_) {
    if (instruction->opcode() != HloOpcode::kWhile || !module_scoped_analysis_) continue;
    skips.push_back(computation_span_times_[instruction->while_body()].start);
  }
  auto delay = [&](LogicalTime& time) {
    time += absl::c_count_if(skips, [time](LogicalTime skip) { return skip <= time; });
  };
  for (auto& [instruction, time] : instruction_schedule_) delay(time);
  for (auto& [computation, span] : computation_span_times_) {
    delay(span.start);
    delay(span.end);
  }
  // The end of time is now the length of the sequence, and must be as late as it was then.
  for (size_t i = 0; i < skips.size(); ++i) {
    flattened_instruction_sequence_.push_back(flattened_instruction_sequence_.instructions().back());
  }
  original(this);
}

}  // namespace xla

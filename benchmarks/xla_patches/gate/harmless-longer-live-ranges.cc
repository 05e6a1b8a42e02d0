// Every value lives one step longer, which costs memory and nothing else.
// Pipeline: assigned

#include "hlocheck/original.h"
#include "xla/hlo/utils/hlo_live_range.h"

namespace xla {

void HloLiveRange::CalculateBufferStartEndMap() {
  static auto original = hlocheck::Original(&HloLiveRange::CalculateBufferStartEndMap);
  original(this);
  for (auto& [value, range] : buffer_live_ranges_) range.end = std::min(range.end + 1, schedule_end_time());
}

}  // namespace xla

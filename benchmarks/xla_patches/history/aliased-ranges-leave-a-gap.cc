// Fixed by 0b03ff984b: of two values in one buffer, the earlier ends one step before the later starts.
// Pipeline: assigned

#include "hlocheck/original.h"
#include "xla/hlo/utils/hlo_live_range.h"

namespace xla {

void HloLiveRange::NormalizeAliasedBuffers() {
  static auto original = hlocheck::Original(&HloLiveRange::NormalizeAliasedBuffers);
  original(this);
  for (auto& [value, range] : buffer_live_ranges_) {
    for (const HloValue* other : alias_analysis_.GetBufferContainingValue(*value).values()) {
      auto later = buffer_live_ranges_.find(other);
      if (later == buffer_live_ranges_.end() || later->second.start != range.end || range.start == range.end) continue;
      --range.end;
      break;
    }
  }
}

}  // namespace xla

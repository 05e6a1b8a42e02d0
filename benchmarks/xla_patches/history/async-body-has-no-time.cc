// Fixed by 2475c52cd4: the values inside an async operation do not live until its done.
// Pipeline: assigned

#include "hlocheck/original.h"
#include "xla/hlo/utils/hlo_live_range.h"

namespace xla {

void HloLiveRange::CalculateBufferStartEndMap() {
  static auto original = hlocheck::Original(&HloLiveRange::CalculateBufferStartEndMap);
  computations_in_async_context_.clear();
  original(this);
}

}  // namespace xla

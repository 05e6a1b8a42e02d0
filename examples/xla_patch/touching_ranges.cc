// A bug to find with `--xla-source`: the buffer assigner lets a value start at the step at which another ends, whatever
// instruction runs then. The default pipeline never calls this function, and a run with it says so.
// Pipeline: assigned

#include "xla/service/buffer_assignment.h"

namespace xla {

bool BufferAssigner::LiveRangeInterferes(const HloValue* a, const HloValue* b, BufferAssignment* assignment) {
  const auto& ranges = assignment->hlo_live_range().buffer_live_ranges();
  return ranges.at(a).start < ranges.at(b).end && ranges.at(b).start < ranges.at(a).end;
}

}  // namespace xla

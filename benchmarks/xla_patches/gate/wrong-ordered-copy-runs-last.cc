// Behind the trigger of control-edge-dropped: a copy with a control predecessor is taken to wait for everything that
// does not depend on it.
// Pipeline: default

#include "xla/hlo/analysis/hlo_ordering.h"

namespace xla {

bool PredecessorHloOrdering::ExecutesBeforeInSameComputation(const HloInstruction* a, const HloInstruction* b) const {
  const HloReachabilityMap& order = *predecessors_.at(a->parent());
  if (b->opcode() == HloOpcode::kCopy && !b->control_predecessors().empty()) return !order.IsReachable(b, a);
  return a != b && order.IsReachable(a, b);
}

}  // namespace xla

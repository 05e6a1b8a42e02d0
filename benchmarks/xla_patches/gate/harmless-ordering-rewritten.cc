// The same ordering in other words, so that no answer changes.
// Pipeline: region

#include "xla/hlo/analysis/hlo_ordering.h"

namespace xla {

bool PredecessorHloOrdering::ExecutesBeforeInSameComputation(const HloInstruction* a, const HloInstruction* b) const {
  if (a == b) return false;
  return predecessors_.at(b->parent())->IsReachable(a, b);
}

}  // namespace xla

// A bug to find with `--xla-source`: a "simpler" sequential ordering that counts an instruction as done one step
// early. The function that is defined here replaces the wheel's for every caller.

#include "xla/hlo/analysis/hlo_ordering.h"

namespace xla {

bool SequentialHloOrdering::ExecutesBeforeInSameComputation(const HloInstruction* a, const HloInstruction* b) const {
  if (a->IsRoot() || !order_position_.contains(a) || !order_position_.contains(b)) return false;
  return order_position_.at(a) <= order_position_.at(b) + 1;
}

}  // namespace xla

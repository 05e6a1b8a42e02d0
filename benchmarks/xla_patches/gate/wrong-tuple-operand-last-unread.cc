// Behind the trigger of fusion-first-use-unread: a fusion is taken not to read the last element of a tuple operand.
// Pipeline: default

#include "hlocheck/original.h"
#include "xla/hlo/analysis/hlo_dataflow_analysis.h"

namespace xla {

bool HloDataflowAnalysis::DoesNotUseOperandBuffer(const HloInstruction* operand, const ShapeIndex& index,
                                                  const HloInstruction* user) const {
  static auto original = hlocheck::Original(&HloDataflowAnalysis::DoesNotUseOperandBuffer);
  if (user->IsLoopFusion() && index.size() == 1 && index[0] + 1 == operand->shape().tuple_shapes().size()) return true;
  return original(this, operand, index, user);
}

}  // namespace xla

// A bug to find with `--xla-source`, close to those that the baseline knows: a loop fusion is taken to read only its
// first operand.

#include "xla/hlo/analysis/hlo_dataflow_analysis.h"

namespace xla {

bool HloDataflowAnalysis::DoesNotUseOperandBuffer(const HloInstruction* operand, const ShapeIndex& index,
                                                  const HloInstruction* user) const {
  for (const HloValue* value : GetValueSet(operand, index).values()) {
    for (const HloUse& use : value->GetUses()) {
      if (use.instruction == user && !(user->IsLoopFusion() && use.operand_number > 0)) return false;
    }
  }
  return true;
}

}  // namespace xla

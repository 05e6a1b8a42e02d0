// A negate no longer overwrites its operand, which changes many answers and spoils none. An async negate is left
// alone: there XLA would add a copy that it cannot verify, and the gate rightly reports that crash.
// Pipeline: default

#include "hlocheck/original.h"
#include "xla/hlo/analysis/hlo_dataflow_analysis.h"

namespace xla {

bool HloDataflowAnalysis::CanShareOperandBufferWithUser(HloInstruction* operand, const ShapeIndex& operand_index,
                                                        HloInstruction* user, const ShapeIndex& user_index,
                                                        const AliasInfo* alias_info) const {
  static auto original = hlocheck::Original(&HloDataflowAnalysis::CanShareOperandBufferWithUser);
  const Shape& from = ShapeUtil::GetSubshape(operand->shape(), operand_index);
  const Shape& to = ShapeUtil::GetSubshape(user->shape(), user_index);
  if (user->opcode() == HloOpcode::kNegate && from == to && !user->parent()->IsAsyncComputation()) return false;
  return original(this, operand, operand_index, user, user_index, alias_info);
}

}  // namespace xla

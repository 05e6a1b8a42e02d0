// Fixed by 5186969289: a fusion's output is looked for one step from the fused root, and must not be a tuple.
// Pipeline: assigned

#include "hlocheck/original.h"
#include "xla/hlo/analysis/hlo_dataflow_analysis.h"

namespace xla {

bool HloDataflowAnalysis::CanShareOperandBufferWithUser(HloInstruction* operand, const ShapeIndex& operand_index,
                                                        HloInstruction* user, const ShapeIndex& user_index,
                                                        const AliasInfo* alias_info) const {
  static auto original = hlocheck::Original(&HloDataflowAnalysis::CanShareOperandBufferWithUser);
  const Shape& from = ShapeUtil::GetSubshape(operand->shape(), operand_index);
  const Shape& to = ShapeUtil::GetSubshape(user->shape(), user_index);
  if (user->opcode() == HloOpcode::kFusion && from.IsArray() && from == to && !user_index.empty()) {
    CHECK(!user->shape().tuple_shapes(user_index[0]).IsTuple());
  }
  return original(this, operand, operand_index, user, user_index, alias_info);
}

}  // namespace xla

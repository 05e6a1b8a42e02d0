// Behind the trigger of fusion-repeated-operand: a fusion that takes one array twice may always overwrite it.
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
  if (user->IsLoopFusion() && user->OperandIndices(operand).size() > 1 && from.IsArray() && from == to) return true;
  return original(this, operand, operand_index, user, user_index, alias_info);
}

}  // namespace xla

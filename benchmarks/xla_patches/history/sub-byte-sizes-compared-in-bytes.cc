// Fixed by ded5e51886: a fusion may overwrite an operand whose elements have the same size in whole bytes, so s4
// passes for s8.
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
  if (user->IsLoopFusion() && from.IsArray() && to.IsArray() && from.dimensions() == to.dimensions() &&
      primitive_util::BitWidth(from.element_type()) != primitive_util::BitWidth(to.element_type()) &&
      primitive_util::ByteWidth(from.element_type()) == primitive_util::ByteWidth(to.element_type()) &&
      user->IsElementwiseOnOperand(user->operand_index(operand))) {
    return true;
  }
  return original(this, operand, operand_index, user, user_index, alias_info);
}

}  // namespace xla

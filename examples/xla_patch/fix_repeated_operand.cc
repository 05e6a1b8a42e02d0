// A fix to try with `--xla-source`: a fusion that takes one array in several slots may overwrite it only if every
// slot allows that. XLA 2.21 looks at the first slot alone.
//
// A function that is defined here replaces the wheel's for every caller. This one needs just one more rule, so it
// hands the rest to the function that it replaces.

#include "hlocheck/original.h"
#include "xla/hlo/analysis/alias_info.h"
#include "xla/hlo/analysis/hlo_dataflow_analysis.h"

namespace xla {

bool HloDataflowAnalysis::CanShareOperandBufferWithUser(HloInstruction* operand, const ShapeIndex& operand_index,
                                                        HloInstruction* user, const ShapeIndex& user_index,
                                                        const AliasInfo* alias_info) const {
  if (user->opcode() == HloOpcode::kFusion && user->OperandIndices(operand).size() > 1 &&
      !alias_info->MustAlias(operand, operand_index, user, user_index)) {
    for (int64_t slot : user->OperandIndices(operand)) {
      if (!user->IsElementwiseOnOperand(slot)) return false;
    }
  }

  static auto original = hlocheck::Original(&HloDataflowAnalysis::CanShareOperandBufferWithUser);
  return original(this, operand, operand_index, user, user_index, alias_info);
}

}  // namespace xla

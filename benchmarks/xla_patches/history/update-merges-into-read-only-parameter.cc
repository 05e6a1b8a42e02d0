// Fixed by 00cc5cd621: an update joins the buffer of a tuple parameter's element that is not read again, though the
// caller did not donate it. Today a copy keeps the two apart, so the fault is to drop that copy.
// Pipeline: assigned

#include "hlocheck/original.h"
#include "xla/service/copy_insertion.h"

namespace xla {

absl::StatusOr<bool> CopyInsertion::RunImpl(HloModule* module, const absl::flat_hash_set<absl::string_view>& threads) {
  static auto original = hlocheck::Original(&CopyInsertion::RunImpl);
  absl::StatusOr<bool> changed = original(this, module, threads);
  if (!changed.ok()) return changed;
  for (HloInstruction* update : module->entry_computation()->MakeInstructionPostOrder()) {
    if (update->opcode() != HloOpcode::kDynamicUpdateSlice) continue;
    HloInstruction* copy = update->mutable_operand(0);
    if (copy->opcode() != HloOpcode::kCopy || copy->shape() != copy->operand(0)->shape()) continue;
    HloInstruction* element = copy->mutable_operand(0);
    if (element->opcode() == HloOpcode::kGetTupleElement && element->user_count() == 1 &&
        element->operand(0)->opcode() == HloOpcode::kParameter) {
      CHECK_OK(update->ReplaceOperandWith(0, element));
    }
  }
  return changed;
}

}  // namespace xla

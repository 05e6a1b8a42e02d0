// Fixed by e5d9711938: the storage of a constant that a call or a loop takes is reused once the constant is dead.
// Pipeline: assigned

#include "hlocheck/original.h"
#include "xla/service/buffer_assignment.h"

namespace xla {

absl::Status BufferAssigner::AssignSingleHloBuffer(
    const HloBuffer* buffer, bool is_thread_local,
    absl::flat_hash_map<const HloComputation*, absl::flat_hash_set<const HloValue*>>* for_the_heap,
    std::vector<BufferAllocation::Index>* reusable, BufferAssignment* assignment) {
  static auto original = hlocheck::Original(&BufferAssigner::AssignSingleHloBuffer);
  absl::Status status = original(this, buffer, is_thread_local, for_the_heap, reusable, assignment);
  const HloValue& value = *buffer->values().front();
  bool is_passed = absl::c_any_of(value.positions(), [](const HloPosition& position) {
    return position.instruction->opcode() == HloOpcode::kParameter;
  });
  if (status.ok() && !is_thread_local && is_passed && value.instruction()->opcode() == HloOpcode::kConstant) {
    BufferAllocation* allocation = assignment->GetMutableAssignedAllocation(*buffer);
    allocation->set_constant(false);
    reusable->push_back(allocation->index());
  }
  return status;
}

}  // namespace xla

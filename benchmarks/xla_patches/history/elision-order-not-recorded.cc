// Fixed by 41cecaacfa: copy removal relies on the schedule, and records nothing of that order.
// Pipeline: after-scheduling

#include "hlocheck/original.h"
#include "xla/service/copy_insertion.h"

namespace xla {

absl::Status CopyInsertion::RemoveUnnecessaryCopies(HloModule* module,
                                                    const absl::flat_hash_set<absl::string_view>& threads, bool) {
  static auto original = hlocheck::Original(&CopyInsertion::RemoveUnnecessaryCopies);
  return original(this, module, threads, /*insert_post_scheduling_control_dependencies=*/false);
}

}  // namespace xla

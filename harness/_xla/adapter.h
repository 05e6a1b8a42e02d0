// What the two halves of the adapter share: answers.cc asks XLA, and supervisor.cc survives it.

#ifndef HLOCHECK_ADAPTER_H_
#define HLOCHECK_ADAPTER_H_

#include <string>
#include <string_view>

namespace hlocheck {

// One line of JSON about the module in the file at `path`. `words` is a list, separated by spaces, of:
//
//   dependency, sequential   interference under that ordering
//   rows                     the interfering pairs as bit rows, not only their counts
//   non-ssa, bitcast         dataflow alone, without phis or with bitcasts that define values
//   copies                   no facts, but the module after XLA's copy insertion
std::string Answer(const std::string& words, const std::string& path);

// Records what XLA is about to do, for the report if it never comes back.
void EnterStage(const char* stage);

// `text` as a JSON string.
std::string Quote(std::string_view text);

}  // namespace hlocheck

#endif  // HLOCHECK_ADAPTER_H_

#include "lib/query/exec_tally.h"

#include "lib/base/units.h"
#include "lib/query/task_names.h"

namespace profd {
namespace {

// Past the first size, new parents are known only by name. Past the second, not even by that.
constexpr size_t kBytesWithPids = 6 * kMiB;
constexpr size_t kBytesWithNames = 8 * kMiB;
constexpr const char* kOthers = "[others]";

}  // namespace

void ExecTally::Add(const ExecCount& execs, const Dictionary& dictionary) {
  const StoredProcess& parent = dictionary.processes[dictionary.threads[execs.parent].process];
  Profile::ExecSource source{TaskName(parent.name), Printable(parent.details.script),
                             parent.key.pid, TaskName(execs.program)};
  // The recorder too joins those that are too many.
  if (execs.program.empty()) source.program = kOthers;
  if (source.pid < 0) source = {.parent = kOthers, .program = source.program};
  if (bytes_ > kBytesWithPids && !counts_.contains(source)) source.pid = 0;
  if (bytes_ > kBytesWithNames && !counts_.contains(source)) {
    source = {.parent = kOthers, .program = kOthers};
  }
  const auto [entry, added] = counts_.try_emplace(source);
  if (added) {
    bytes_ += sizeof(*entry) + source.parent.size() + source.script.size() + source.program.size();
  }
  entry->second += execs.count;
}

}  // namespace profd

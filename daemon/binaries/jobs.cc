#include "binaries/jobs.h"

namespace profd {

std::span<const WorkerJob> BinaryJobs() { return {}; }

}  // namespace profd

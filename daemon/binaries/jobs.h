// The Inspector's parsers, which run in the worker.
#pragma once

#include <span>

#include "worker/worker.h"

namespace profd {

// To be passed to WorkerMain, along with those of other stages.
std::span<const WorkerJob> BinaryJobs();

}  // namespace profd

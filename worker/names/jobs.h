// The parsers of symbol tables and perf maps, which run in the worker.
#pragma once

#include <span>

#include "worker/sandbox/worker.h"

namespace profd {

// For WorkerMain.
std::span<const WorkerJob> SymbolJobs();

}  // namespace profd

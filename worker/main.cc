// profd-worker is a program of its own because it forks for every job, which takes less than half
// as long without the daemon's libraries.
#include <cstdio>
#include <vector>

#include <unistd.h>

#include "worker/elf/jobs.h"
#include "worker/names/debuginfod_fetch.h"
#include "worker/names/jobs.h"

int main(int argc, char** argv) {
  if (argc == 3 && std::string_view(argv[1]) == profd::kFetchFlag) {
    _exit(profd::FetchDebugFileMain(argv[2]));
  }
  if (!profd::IsWorkerInvocation(argc, argv)) {
    std::fputs("profd-worker reads binaries for profd, which starts it. Run profd.\n", stderr);
    return 2;
  }
  std::vector<profd::WorkerJob> jobs;
  for (const auto& more : {profd::BinaryJobs(), profd::SymbolJobs()}) {
    jobs.insert(jobs.end(), more.begin(), more.end());
  }
  return profd::WorkerMain(jobs);
}

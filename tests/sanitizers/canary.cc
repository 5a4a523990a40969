// sanitizer_canary Child|Worker FAULT: plants a fault in another process, takes no notice of what
// becomes of it, and returns 0. shared_log.cc must turn that into a failure.
#include <unistd.h>

#include <climits>
#include <cstdlib>
#include <string>
#include <thread>

#include "worker/sandbox/worker.h"

namespace profd::test {
namespace {

Result<std::string> Commit(std::span<const int> /*fds*/, std::string_view fault) {
  volatile int value = INT_MAX;
  if (fault == "Overflow") value = value + 1;
  if (fault == "Race") {
    const auto write = [&] { value = 0; };
    const std::jthread writers[] = {std::jthread(write), std::jthread(write)};
  }
  // Many, since a stale pointer on the stack would hide one.
  for (int i = 0; fault == "Leak" && i < 100; ++i) value = *new int(i);
  if (fault == "UseAfterFree") {
    int* volatile freed = new int(0);
    delete freed;
    value = *freed;
  }
  return std::string();
}

constexpr WorkerJob kJobs[] = {{"commit", Commit}};

}  // namespace
}  // namespace profd::test

int main(int argc, char** argv) {
  using profd::test::Commit;
  if (profd::IsWorkerInvocation(argc, argv)) return profd::WorkerMain(profd::test::kJobs);
  if (argc != 3) return 2;
  const std::string place = argv[1];
  if (place == "Worker") {
    if (const auto worker = profd::Worker::Start(); worker.ok()) {
      (void)(*worker)->Run("commit", {}, argv[2], {});
    }
  } else if (place == "Child") {
    const std::string self = "/proc/" + std::to_string(getpid()) + "/exe";
    return std::system((self + " Here " + argv[2] + " 2>/dev/null; true").c_str());
  } else {
    (void)Commit({}, argv[2]);
  }
  return 0;
}

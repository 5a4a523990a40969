// Makes a sanitizer's report in any process fail the test that started it.
//
// Exit statuses and stderr are not enough: tests expect failures, kill daemons and discard output,
// and the worker has no stderr and may open no file. So the first sanitized process creates a log
// in shared memory, its descendants copy their reports there, and it checks the log as it exits.
#include <sys/shm.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

constexpr char kVariable[] = "PROFD_SANITIZER_LOG";
constexpr int kReportedStatus = 66;

struct Log {
  pid_t owner;
  std::atomic<size_t> size;
  char text[1 << 20];
};

Log* shared_log = nullptr;  // NOLINT: the runtime's hook takes no context.

void FailIfReported() {
  if (getpid() != shared_log->owner || shared_log->size == 0) return;
  std::fflush(nullptr);
  std::fputs("A sanitizer reported this, in this process or one that it started:\n", stderr);
  std::fwrite(shared_log->text, 1, std::min(shared_log->size.load(), sizeof Log::text), stderr);
  _exit(kReportedStatus);
}

Log* Attach(int id) {
  void* address = shmat(id, nullptr, 0);
  return reinterpret_cast<intptr_t>(address) == -1 ? nullptr : static_cast<Log*>(address);
}

[[gnu::constructor]] void JoinOrCreateLog() {
  if (const char* id = std::getenv(kVariable)) {
    shared_log = Attach(static_cast<int>(std::strtol(id, nullptr, 10)));
    if (shared_log != nullptr) return;
  }
  // Tests run programs as other users too.
  const int id = shmget(IPC_PRIVATE, sizeof(Log), 0666);
  shared_log = Attach(id);
  if (shared_log == nullptr) {
    std::perror("cannot create the sanitizers' log");
    _exit(kReportedStatus);
  }
  // It now goes with its last user, however that ends. Linux still lets others attach it.
  shmctl(id, IPC_RMID, nullptr);
  shared_log->owner = getpid();
  setenv(kVariable, std::to_string(id).c_str(), 1);
  std::atexit(FailIfReported);
}

}  // namespace

// Called in the middle of a report, so it uses no function that a sanitizer intercepts.
extern "C" void __sanitizer_on_print(const char* text) {
  for (; shared_log != nullptr && *text != '\0'; ++text) {
    const size_t at = shared_log->size++;
    if (at < sizeof Log::text) shared_log->text[at] = *text;
  }
}

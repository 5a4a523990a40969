#pragma once

#include <memory>
#include <optional>

#include "daemon/keep/history/history.h"
#include "daemon/keep/symbols/symbol_store.h"
#include "daemon/record/pipeline/recorder.h"
#include "daemon/serve/grpc/backend.h"
#include "daemon/watch/host_monitor.h"
#include "daemon/watch/workload_monitor.h"

namespace profd {

// All that records and keeps, connected and running.
class Stages {
 public:
  // Returns once samples are being kept.
  static Result<std::unique_ptr<Stages>> Start(const Config& config);
  ~Stages();

  // On error nothing has changed.
  Status Reconfigure(const Config& config);

  Backend& backend() { return *backend_; }

 private:
  explicit Stages(const Config& config) : config_(config) {}
  Status StartRecording(const Config& config);
  void StartKeeping(const Config& config);

  // Each uses those before it.
  HeapTrimmer trimmer_;
  LiveConfig config_;
  std::unique_ptr<Worker> worker_;
  std::unique_ptr<SymbolStore> symbols_;
  std::unique_ptr<Inspector> inspector_;
  std::unique_ptr<History> history_;
  Nanos history_charged_ = 0;
  std::unique_ptr<Recorder> recorder_;
  std::optional<Timeline> timeline_;
  std::unique_ptr<CaptureService> captures_;
  std::unique_ptr<HostMonitor> monitor_;
  std::optional<WorkloadMonitor> workloads_;
  std::unique_ptr<Backend> backend_;
};

}  // namespace profd

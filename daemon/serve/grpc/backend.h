// The parts of the daemon that handlers use.
#pragma once

#include "daemon/serve/grpc/command_watches.h"
#include "daemon/serve/grpc/export_pool.h"
#include "daemon/serve/grpc/live_config.h"
#include "daemon/serve/grpc/quota.h"
#include "daemon/serve/grpc/service_state.h"

namespace profd {

class CaptureService;
class History;
class HostMonitor;
class Recorder;
class SymbolStore;
class Timeline;

// All of it is thread-safe, and outlives every call.
struct Backend {
  const LiveConfig& config;
  Recorder& recorder;
  const Timeline& timeline;
  History& history;
  SymbolStore& symbols;
  CaptureService& captures;
  HostMonitor& monitor;
  HeapTrimmer& trimmer;

  ExportPool exports{config, trimmer};
  CommandWatches commands{recorder};
  Quota waiters;  // See AdmitWaiter.
  ServiceState service;
};

}  // namespace profd

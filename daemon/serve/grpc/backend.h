// The parts of the daemon that handlers use.
#pragma once

#include "api/command_watches.h"
#include "api/export_pool.h"
#include "api/live_config.h"
#include "api/quota.h"
#include "api/service_state.h"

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

  ExportPool exports{config};
  CommandWatches commands{recorder};
  Quota waiters;  // See AdmitWaiter.
  ServiceState service;
};

}  // namespace profd

// The validated settings. docs/configuration.md describes each.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/recording/labels.h"

namespace profd {

enum class StackMode { kUnwind, kFramePointer, kNone };

struct SamplingConfig {
  std::vector<std::string> events = {"cpu-clock"};  // Canonical names from event_names.h.
  uint32_t frequency = 99;
  std::vector<int> cpus;           // Empty for "auto" and "all".
  bool isolated_cpus_too = false;  // For "all".
  StackMode stacks = StackMode::kUnwind;
  uint32_t stack_bytes = 32 * kKiB;
  uint64_t ring_memory = 0;  // For all rings together; 0 for auto.
  bool include_idle = false;
  double max_cpu_percent = 1.0;
  std::vector<std::string> runtimes = {"python", "java"};

  bool operator==(const SamplingConfig&) const = default;
};

struct WaitsConfig {
  uint32_t frequency = 9;  // 0 is off.
  double max_cpu_percent = 0.2;
};

struct TrackingConfig {
  bool text_poke = false;

  bool operator==(const TrackingConfig&) const = default;
};

struct BufferConfig {
  uint64_t memory = 64 * kMiB;
  Nanos max_age = 15 * kMinute;
};

struct HistoryConfig {
  uint64_t disk = kGiB;  // 0 in either turns the history off.
  Nanos max_age = 24 * kHour;
};

struct CapturesConfig {
  uint64_t disk = kGiB;
  Nanos max_age = 30 * kDay;
  std::vector<std::string> command;
  std::string command_user = "profd-command";
  Nanos command_timeout = 5 * kMinute;
  uint32_t command_retries = 3;
};

struct SymbolsConfig {
  uint64_t disk = 512 * kMiB;
  std::vector<std::string> debuginfod;  // URLs.
};

struct ServerConfig {
  std::string socket = "/run/profd/profd.sock";
  std::string group = "profd";
  std::string listen;  // HOST:PORT, or empty.
  uint32_t max_exports = 32;
  Nanos idle_timeout = kMinute;  // How long a stream may go unread.
  struct Tls {
    std::string cert;
    std::string key;
    std::string client_ca;
    std::vector<std::string> readers;  // Empty for any name from the CA.
    std::vector<std::string> admins;
  } tls;
};

struct HttpConfig {
  std::string listen;
  std::string token_file;
  struct Tls {
    std::string cert;
    std::string key;
  } tls;
  std::string read_token_file;
};

struct AlertsConfig {
  Nanos before = 5 * kMinute;
  Nanos after = 10 * kSecond;
  struct Forward {
    std::string label = "instance";
    std::vector<std::string> hosts;  // HOST:PORT; empty keeps every alert on this host.
    std::string cert;
    std::string key;
    std::string ca;
  } forward;
};

enum class TriggerKind {
  kCpu,
  kCpuPressure,
  kMemoryPressure,
  kIoPressure,
  kThrottling,
  kOomKill,
  kBlocked
};

struct TriggerConfig {
  std::string name;
  TriggerKind when = TriggerKind::kCpu;
  double above = 90;              // Percent. For kBlocked it is threads, and 0 unless it is given.
  Nanos sustained = 5 * kSecond;  // The key "for".
  std::string cgroup;             // Empty for the host.
  Nanos before = 60 * kSecond;
  Nanos after = 10 * kSecond;
  Nanos cooldown = 10 * kMinute;

  bool operator==(const TriggerConfig&) const = default;
};

struct Config {
  SamplingConfig sampling;
  WaitsConfig waits;
  TrackingConfig tracking;
  BufferConfig buffer;
  HistoryConfig history;
  CapturesConfig captures;
  SymbolsConfig symbols;
  ServerConfig server;
  HttpConfig http;
  AlertsConfig alerts;
  Labels labels;
  std::vector<TriggerConfig> triggers;
  std::string state_dir = "/var/lib/profd";
};

}  // namespace profd

// What surrounds the records in a perf.data file.
#pragma once

#include <string>
#include <vector>

#include "lib/recording/dictionary.h"
#include "lib/recording/segment.h"

namespace profd {

struct PerfFileFacts {
  HostInfo host;
  std::vector<EventInfo> events;
  std::vector<StoredBinary> binaries;
  std::vector<std::string> command_line;
  bool cgroups = false;
  bool clock_data = false;  // In a pipe, perf fails on a feature that is newer than itself.
  Nanos first_sample = 0;
  Nanos last_sample = 0;
  Nanos reference_time = 0;
  Nanos wall_offset = 0;
  uint64_t data_bytes = 0;
};

struct PerfFileFrame {
  std::string before;
  std::string after;
};

PerfFileFrame FrameSeekableFile(const PerfFileFacts& facts);
PerfFileFrame FramePipe(const PerfFileFacts& facts);

}  // namespace profd

#include "lib/output/perf_header.h"

#include <array>
#include <ctime>
#include <map>
#include <set>

#include "lib/base/bytes.h"
#include "lib/base/version.h"
#include "lib/output/perf_records.h"
#include "lib/symbols/table_key.h"

namespace profd {
namespace {

constexpr std::string_view kMagic = "PERFILE2";
constexpr uint64_t kFileHeaderBytes = 104;
constexpr uint64_t kPipeHeaderBytes = 16;
// perf refuses attributes that are larger than its own, so this is not sizeof.
constexpr uint32_t kAttrBytes = PERF_ATTR_SIZE_VER5;
constexpr size_t kNameAlignment = 64;
constexpr size_t kLongestCommandLine = 32768;

enum PipeRecord : uint8_t { kAttrRecord = 64, kBuildIdRecord = 67, kFeatureRecord = 80 };

enum Feature : uint8_t {
  kBuildIds = 2,
  kHostname = 3,
  kOsRelease = 4,
  kVersion = 5,
  kArchitecture = 6,
  kCpuCount = 7,
  kCpuModel = 8,
  kTotalMemory = 10,
  kCommandLine = 11,
  kEventDescriptions = 12,
  kSampleTimes = 21,
  kClockResolution = 23,
  kClockData = 29,
};

struct FileSection {
  uint64_t offset = 0;
  uint64_t size = 0;
};

std::string PaddedName(std::string_view name) {
  std::string padded(name);
  padded.resize((name.size() / kNameAlignment + 1) * kNameAlignment);
  return padded;
}

std::string SizedName(std::string_view name) {
  const std::string padded = PaddedName(name);
  std::string out;
  PutRaw(out, static_cast<uint32_t>(padded.size()));
  return out + padded;
}

std::string Record(uint32_t type, uint16_t misc, const std::string& body) {
  std::string out;
  PutRaw(out, perf_event_header{type, misc,
                                static_cast<uint16_t>(sizeof(perf_event_header) + body.size())});
  return out + body;
}

std::string Attr(const PerfFileFacts& facts, size_t index) {
  const EventInfo& event = facts.events[index];
  perf_event_attr attr{};
  attr.type = event.type;
  attr.size = kAttrBytes;
  attr.config = event.config;
  attr.freq = 1;
  attr.sample_freq = event.frequency;
  attr.sample_type = PerfSampleType(facts.cgroups);
  attr.read_format = PERF_FORMAT_ID;
  attr.sample_id_all = 1;
  attr.use_clockid = 1;
  attr.clockid = CLOCK_MONOTONIC;
  if (index == 0) attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = 1;
  return {reinterpret_cast<const char*>(&attr), kAttrBytes};
}

std::string BuildIds(const PerfFileFacts& facts, uint32_t type) {
  std::set<std::string> seen;
  std::string out;
  const auto add = [&](std::string id, const std::string& path, bool kernel) {
    const size_t size = std::min(id.size(), kPerfBuildIdBytes);
    if (size == 0 || !seen.insert(id + path).second) return;
    id.resize(size);
    id.resize(kPerfBuildIdBytes);
    std::string body;
    PutRaw(body, int32_t{-1});
    body += id;
    PutRaw(body, static_cast<uint32_t>(size));
    constexpr uint16_t kHasSize = 1 << 15;
    const uint16_t mode = kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
    body += PaddedName(path) + std::string(4, '\0');  // Keeps the record a multiple of 8 bytes.
    out += Record(type, mode | kHasSize, body);
  };
  add(facts.host.kernel_build_id, "[kernel.kallsyms]", true);
  for (const StoredBinary& binary : facts.binaries) {
    if (binary.file.kind == BinaryKind::kKernel) continue;
    add(binary.identity.build_id, PerfPathOf(binary), InKernel(binary.file.kind));
  }
  return out;
}

std::string CommandLine(const std::vector<std::string>& words) {
  std::string list;
  uint32_t count = 0;
  for (const std::string& word : words) {
    if (list.size() + word.size() > kLongestCommandLine) break;
    list += SizedName(word);
    ++count;
  }
  std::string out;
  PutRaw(out, count);
  return out + list;
}

std::string EventDescriptions(const PerfFileFacts& facts) {
  std::string out;
  PutRaw(out, static_cast<uint32_t>(facts.events.size()));
  PutRaw(out, kAttrBytes);
  for (size_t i = 0; i < facts.events.size(); ++i) {
    out += Attr(facts, i);
    PutRaw(out, uint32_t{1});  // The number of IDs.
    out += SizedName(facts.events[i].name);
    PutRaw(out, PerfEventId(i));
  }
  return out;
}

// All but the build IDs.
std::map<Feature, std::string> Features(const PerfFileFacts& facts) {
  const HostInfo& host = facts.host;
  std::map<Feature, std::string> features = {
      {kHostname, SizedName(host.hostname)},
      {kOsRelease, SizedName(host.kernel_release)},
      // Readers take this for perf's version: as 5.4, the file has rounds and LOST records.
      {kVersion, SizedName("5.4.profd-" + std::string(Version()))},
      {kArchitecture, SizedName(host.architecture)},
      {kCpuModel, SizedName(host.cpu_model)},
      {kCommandLine, CommandLine(facts.command_line)},
      {kEventDescriptions, EventDescriptions(facts)}};
  PutRaw(features[kCpuCount], std::array{host.cpus_available, host.cpus_online});
  PutRaw(features[kTotalMemory], host.memory_bytes / 1024);
  PutRaw(features[kSampleTimes], std::array{facts.first_sample, facts.last_sample});
  PutRaw(features[kClockResolution], uint64_t{1});
  PutRaw(features[kClockData], std::array<uint32_t, 2>{1, CLOCK_MONOTONIC});  // Version, clock.
  PutRaw(features[kClockData],
         std::array{facts.reference_time + facts.wall_offset, facts.reference_time});
  return features;
}

}  // namespace

PerfFileFrame FrameSeekableFile(const PerfFileFacts& facts) {
  const size_t events = facts.events.size();
  const FileSection attrs{kFileHeaderBytes + events * sizeof(uint64_t),
                          events * (kAttrBytes + sizeof(FileSection))};
  const FileSection data{attrs.offset + attrs.size, facts.data_bytes};
  std::map<Feature, std::string> features = Features(facts);
  if (std::string ids = BuildIds(facts, 0); !ids.empty()) features[kBuildIds] = std::move(ids);

  PerfFileFrame frame;
  std::array<uint64_t, 4> feature_bits{};
  std::string contents;
  const uint64_t contents_offset = data.offset + data.size + features.size() * sizeof(FileSection);
  for (const auto& [feature, content] : features) {
    feature_bits[0] |= uint64_t{1} << feature;
    PutRaw(frame.after, FileSection{contents_offset + contents.size(), content.size()});
    contents += content;
  }
  frame.after += contents;

  std::string& out = frame.before = kMagic;
  PutRaw(out, kFileHeaderBytes);
  PutRaw(out, uint64_t{kAttrBytes + sizeof(FileSection)});
  PutRaw(out, std::array{attrs, data, FileSection{}});
  PutRaw(out, feature_bits);
  for (size_t i = 0; i < events; ++i) PutRaw(out, PerfEventId(i));
  for (size_t i = 0; i < events; ++i) {
    out += Attr(facts, i);
    PutRaw(out, FileSection{kFileHeaderBytes + i * sizeof(uint64_t), sizeof(uint64_t)});
  }
  return frame;
}

PerfFileFrame FramePipe(const PerfFileFacts& facts) {
  std::string out(kMagic);
  PutRaw(out, kPipeHeaderBytes);
  for (size_t i = 0; i < facts.events.size(); ++i) {
    std::string body = Attr(facts, i);
    PutRaw(body, PerfEventId(i));
    out += Record(kAttrRecord, 0, body);
  }
  for (const auto& [feature, content] : Features(facts)) {
    if (feature == kClockData && !facts.clock_data) continue;
    std::string body;
    PutRaw(body, uint64_t{feature});
    body += content;
    body.resize((body.size() + 7) / 8 * 8);
    out += Record(kFeatureRecord, 0, body);
  }
  return {out + BuildIds(facts, kBuildIdRecord)};
}

}  // namespace profd

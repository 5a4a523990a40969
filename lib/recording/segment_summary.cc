#include "lib/recording/segment_summary.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "lib/base/bytes.h"
#include "lib/base/compress.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/recording/framing.h"
#include "lib/recording/sample_codec.h"
#include "lib/recording/stored_time.h"

namespace profd {
namespace {

constexpr float kUnitsPerValue = 100;
constexpr size_t kLargestSummary = 16 * kMiB;

struct Footer {
  uint32_t size = 0;
  uint32_t checksum = 0;
};

Error DamagedSummary() { return {Code::kDataLoss, "a segment's summary cannot be decoded"}; }

// Most series are level for long.
void PutRuns(std::string& out, const std::vector<float>& values) {
  const auto units = [](float value) { return std::llround(value * kUnitsPerValue); };
  for (size_t i = 0, run = 0; i < values.size(); i += run) {
    for (run = 1; i + run < values.size() && units(values[i + run]) == units(values[i]);) ++run;
    PutVarint(out, units(values[i]) * 2 + (run > 1 ? 1 : 0));
    if (run > 1) PutVarint(out, run);
  }
}

std::vector<float> TakeRuns(ByteReader& in, size_t steps) {
  std::vector<float> values(steps);
  for (size_t i = 0; i < steps && in.ok();) {
    const uint64_t code = in.Varint();
    const size_t run = code % 2 == 1 ? in.Index(steps - i + 1) : 1;
    std::fill_n(&values[i], run, static_cast<float>(code >> 1) / kUnitsPerValue);
    i += run;
  }
  return values;
}

}  // namespace

Container SegmentSummary::ContainerAt(const std::string& cgroup) const {
  const auto found = containers.find(cgroup);
  Container container = found == containers.end() ? Container() : found->second;
  container.id = ContainerOf(cgroup);
  return container;
}

std::string EncodeSummary(const SegmentSummary& summary) {
  std::string keys;
  std::string values;
  PutSigned(keys, summary.begin);
  PutSigned(keys, summary.end);
  PutString(keys, EncodeNotes({.holes = summary.holes}, summary.begin));
  PutVarint(keys, summary.remarks.size());
  for (const std::string& remark : summary.remarks) PutString(keys, remark);
  PutVarint(keys, summary.series.size());
  for (const auto& [key, pids, series] : summary.series) {
    PutVarint(keys, static_cast<uint64_t>(key.signal));
    PutVarint(keys, static_cast<uint64_t>(key.reason));
    for (const auto* text : {&key.program.name, &key.program.script, &key.cgroup, &key.detail}) {
      PutString(keys, *text);
    }
    PutVarint(keys, pids.size());
    for (const int32_t pid : pids) PutSigned(keys, pid);
    PutRuns(values, series);
  }
  std::string names;
  PutVarint(names, summary.containers.size());
  for (const auto& [cgroup, container] : summary.containers) {
    PutString(names, cgroup);
    PutContainerNames(names, container);
  }
  std::string part = Compress(std::array<std::string_view, 3>{keys, values, names});
  PutRaw(part, Footer{static_cast<uint32_t>(part.size()), Checksum(part)});
  return part;
}

Result<SegmentSummary> DecodeSummary(std::string_view part) {
  if (part.size() < sizeof(Footer)) return DamagedSummary();
  const auto footer = ByteReader(part.substr(part.size() - sizeof(Footer))).Raw<Footer>();
  part.remove_suffix(sizeof footer);
  if (footer.checksum != Checksum(part)) return DamagedSummary();
  PROFD_ASSIGN(const std::string bytes, Decompress(part, kLargestSummary));
  ByteReader in(bytes);
  SegmentSummary summary{in.Signed(), in.Signed()};
  if (!AreStorableTimes({summary.begin, summary.end}) || summary.begin < 0 ||
      summary.end <= summary.begin || summary.end - summary.begin > kLongestSummary) {
    return DamagedSummary();
  }
  PROFD_ASSIGN(
      Notes notes,
      DecodeNotes({.begin = summary.begin, .end = summary.end, .notes = std::string(in.String())}));
  summary.holes = std::move(notes.holes);
  summary.remarks.resize(in.Index(kMostSummarySeries));
  for (std::string& remark : summary.remarks) remark = Printable(in.String());
  summary.series.resize(in.Index(kMostSummarySeries + 1));
  for (auto& [key, pids, values] : summary.series) {
    key.signal = static_cast<Signal>(in.Index(UINT8_MAX));
    key.reason = static_cast<WaitReason>(in.Index(UINT8_MAX));
    for (auto* text : {&key.program.name, &key.program.script, &key.cgroup, &key.detail}) {
      *text = in.String();
    }
    pids.resize(in.Index(kMostSummaryPids + 1));
    for (int32_t& pid : pids) pid = static_cast<int32_t>(in.Signed());
  }
  for (auto& series : summary.series) series.values = TakeRuns(in, summary.steps());
  for (size_t left = in.empty() ? 0 : in.Index(kMostSummarySeries + 1); left > 0; --left) {
    const std::string cgroup(in.String());
    summary.containers[cgroup] = TakeContainerNames(in);
  }
  if (!in.ok()) return DamagedSummary();
  // A later profd may add kinds.
  std::erase_if(summary.series, [](const SegmentSummary::Series& series) {
    return series.key.signal > Signal::kMemoryStall || series.key.reason > WaitReason::kOther;
  });
  return summary;
}

std::optional<SegmentSummary> ReadSummaryOfFile(const std::string& path, uint64_t bytes) {
  constexpr uint64_t kFrameChecksumBytes = sizeof(uint32_t);
  const Result<UniqueFd> file = OpenFile(path, O_RDONLY | O_NONBLOCK);
  const auto read_last = [&](void* into, uint64_t size) {
    return file.ok() && size + kFrameChecksumBytes <= bytes &&
           pread(file->get(), into, size, static_cast<off_t>(bytes - kFrameChecksumBytes - size)) ==
               static_cast<ssize_t>(size);
  };
  Footer footer;
  if (!read_last(&footer, sizeof footer) || footer.size > kLargestSummary) return std::nullopt;
  std::string part(footer.size + sizeof footer, 0);
  if (!read_last(part.data(), part.size())) return std::nullopt;
  Result<SegmentSummary> summary = DecodeSummary(part);
  if (!summary.ok()) return std::nullopt;
  return *std::move(summary);
}

}  // namespace profd

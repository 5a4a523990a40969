#include "lib/recording/workload_codec.h"

#include <algorithm>
#include <cmath>

#include "lib/base/bytes.h"
#include "lib/base/units.h"

namespace profd {
namespace {

using Row = LatestCgroupRows::mapped_type;

struct StoredSign {
  double CgroupSigns::* sign;
  double unit;
};

// Those that change most often come first, so that a row's mask is mostly one byte.
constexpr StoredSign kStoredSigns[] = {{&CgroupSigns::cores, 0.001},
                                       {&CgroupSigns::cpu_pressure, 0.1},
                                       {&CgroupSigns::memory, 64 * kKiB},
                                       {&CgroupSigns::io_pressure, 0.1},
                                       {&CgroupSigns::read_rate, kKiB},
                                       {&CgroupSigns::write_rate, kKiB},
                                       {&CgroupSigns::throttled, 0.1},
                                       {&CgroupSigns::memory_pressure, 0.1},
                                       {&CgroupSigns::memory_limit, 64 * kKiB},
                                       {&CgroupSigns::oom_kills, 1}};
constexpr size_t kSpanField = std::size(kStoredSigns);
static_assert(kSpanField + 1 == std::tuple_size_v<Row>);
constexpr Nanos kSpanUnit = 20 * kMillisecond;

// Many times what the recorder writes. They bound what a hostile segment costs its reader.
constexpr uint64_t kLargestField = uint64_t{1} << 36;
constexpr size_t kMostRowsInReading = 1024;
constexpr size_t kMostRowsInSegment = size_t{1} << 17;

Row ToRow(const WorkloadVitals::BusyCgroup& busy) {
  Row row{};
  for (size_t i = 0; i < kSpanField; ++i) {
    const double units = busy.signs.*kStoredSigns[i].sign / kStoredSigns[i].unit;
    if (units >= 0) row[i] = std::llround(std::min<double>(units, kLargestField - 1)) + 1;
  }
  row[kSpanField] = std::clamp<Nanos>((busy.span + kSpanUnit / 2) / kSpanUnit, 0, kLargestField);
  return row;
}

WorkloadVitals::BusyCgroup FromRow(uint32_t cgroup, const Row& row) {
  WorkloadVitals::BusyCgroup busy{cgroup, static_cast<Nanos>(row[kSpanField]) * kSpanUnit};
  for (size_t i = 0; i < kSpanField; ++i) {
    if (row[i] == 0) continue;
    busy.signs.*kStoredSigns[i].sign = static_cast<double>(row[i] - 1) * kStoredSigns[i].unit;
  }
  return busy;
}

void PutRow(std::string& out, const Row& row, Row& latest) {
  uint64_t changed = 0;
  for (size_t i = 0; i < row.size(); ++i) changed |= uint64_t{row[i] != latest[i]} << i;
  PutVarint(out, changed);
  for (size_t i = 0; i < row.size(); ++i) {
    if (row[i] != latest[i]) PutSigned(out, static_cast<int64_t>(row[i] - latest[i]));
  }
  latest = row;
}

void UpdateRow(ByteReader& in, Row& row) {
  for (uint64_t changed = in.Varint(), i = 0; changed != 0; changed >>= 1, ++i) {
    if ((changed & 1) == 0) continue;
    const int64_t step = in.Signed();
    if (i >= row.size()) continue;  // A later profd may add fields.
    row[i] += step;
    if (row[i] > kLargestField) return in.Fail();
  }
}

uint64_t ToKiB(uint64_t bytes) { return std::min(bytes / kKiB, kLargestField); }

void ReadRows(ByteReader& in, const Dictionary& dictionary, LatestCgroupRows& latest,
              WorkloadVitals& vitals) {
  for (size_t rows = in.Index(kMostRowsInReading + 1); rows > 0 && in.ok(); --rows) {
    const uint32_t cgroup = in.Index(dictionary.cgroups.size());
    Row& row = latest[cgroup];
    UpdateRow(in, row);
    if (in.ok()) vitals.cgroups.push_back(FromRow(cgroup, row));
  }
  for (size_t rows = in.Index(kMostRowsInReading + 1); rows > 0 && in.ok(); --rows) {
    const uint32_t thread = in.Index(dictionary.threads.size());
    const uint64_t from = in.Varint();
    const uint64_t to = from + in.Signed();
    if (std::max(from, to) > kLargestField) in.Fail();
    vitals.processes.push_back({thread, from * kKiB, to * kKiB});
  }
}

}  // namespace

std::string WorkloadEncoder::Preview(Nanos begin, Nanos until) const {
  std::string out;
  LatestCgroupRows latest;  // Of this block's cgroups.
  Nanos previous = begin;
  for (const WorkloadVitals& vitals : staged_) {
    if (vitals.time >= until) break;
    const Nanos time = std::max(vitals.time, previous);
    PutVarint(out, time - std::exchange(previous, time));
    PutVarint(out, vitals.cgroups.size());
    for (const WorkloadVitals::BusyCgroup& busy : vitals.cgroups) {
      const auto sealed = latest_.find(busy.cgroup);
      const Row before = sealed != latest_.end() ? sealed->second : Row{};
      PutVarint(out, busy.cgroup);
      PutRow(out, ToRow(busy), latest.try_emplace(busy.cgroup, before).first->second);
    }
    PutVarint(out, vitals.processes.size());
    for (const WorkloadVitals::ResizedProcess& process : vitals.processes) {
      PutVarint(out, process.thread);
      PutVarint(out, ToKiB(process.from));
      PutSigned(out, static_cast<int64_t>(ToKiB(process.to) - ToKiB(process.from)));
    }
  }
  return out;
}

void WorkloadEncoder::Seal(Nanos until) {
  auto vitals = staged_.begin();
  for (; vitals != staged_.end() && vitals->time < until; ++vitals) {
    for (const auto& busy : vitals->cgroups) latest_[busy.cgroup] = ToRow(busy);
  }
  staged_.erase(staged_.begin(), vitals);
}

Status ReadWorkloadVitals(const Segment& segment, const Dictionary& dictionary, Nanos begin,
                          Nanos end, const std::function<void(const WorkloadVitals&)>& visit) {
  const Error damaged{Code::kDataLoss, "a block's vital signs cannot be decoded"};
  LatestCgroupRows latest;
  size_t rows = 0;
  for (const auto& block : segment.blocks) {
    if (block->begin >= end) break;
    ByteReader in(block->Part(PartTag::kWorkloadVitals));
    for (Nanos time = block->begin; !in.empty();) {
      const uint64_t step = in.Varint();
      if (step >= static_cast<uint64_t>(block->end - time)) return damaged;
      time += static_cast<Nanos>(step);
      WorkloadVitals vitals{time};
      ReadRows(in, dictionary, latest, vitals);
      rows += 1 + vitals.cgroups.size() + vitals.processes.size();
      if (!in.ok() || rows > kMostRowsInSegment) return damaged;
      if (time >= begin && time < end) visit(vitals);
    }
  }
  return {};
}

}  // namespace profd

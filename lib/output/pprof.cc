// The message is written field by field: built whole, with every stack spelled out, it would take
// many times the memory of the profile.
#include "lib/output/pprof.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "lib/base/bytes.h"
#include "lib/output/gzip_sink.h"
#include "lib/query/resampling.h"

namespace profd {
namespace {

// Field numbers of perftools.profiles.Profile. Those of the inner messages are where they are used.
enum PprofField : uint8_t {
  kSampleType = 1,
  kSample = 2,
  kMapping = 3,
  kLocation = 4,
  kFunction = 5,
  kStringTable = 6,
  kTimeNanos = 9,
  kDurationNanos = 10,
  kPeriodType = 11,
  kPeriod = 12,
  kComment = 13,
  kDefaultSampleType = 14,
};

constexpr uint64_t kPageMask = 0xfff;
constexpr size_t kPprofChunk = size_t{64} << 10;
constexpr size_t kMostHoleComments = 20;

struct WireMessage {
  std::string bytes;

  WireMessage& Number(int field, uint64_t value) {
    PutVarint(bytes, field << 3);
    PutVarint(bytes, value);
    return *this;
  }
  WireMessage& Bytes(int field, std::string_view value) {
    PutVarint(bytes, field << 3 | 2);
    PutString(bytes, value);
    return *this;
  }
};

class PprofWriter {
 public:
  PprofWriter(const Profile& profile, Sink& sink) : profile_(profile), gzip_(sink) { String(""); }

  Status Write() {
    WriteHeader();
    WriteMappings();
    PROFD_TRY(WriteSamples());
    PROFD_TRY(gzip_.Write(out_.bytes));
    return gzip_.Finish();
  }

 private:
  // Repeated fields may interleave, so a string is written when it is first used.
  uint64_t String(const std::string& text) {
    const auto [entry, added] = strings_.try_emplace(text, strings_.size());
    if (added) out_.Bytes(kStringTable, text);
    return entry->second;
  }

  Status FlushIfLarge() {
    if (out_.bytes.size() < kPprofChunk) return {};
    PROFD_TRY(gzip_.Write(out_.bytes));
    out_.bytes.clear();
    return {};
  }

  std::string ValueType(const std::string& type, const std::string& unit) {
    const uint64_t type_index = String(type);
    return WireMessage().Number(1, type_index).Number(2, String(unit)).bytes;
  }

  void Comment(const std::string& text) { out_.Number(kComment, String(text)); }

  void WriteHeader() {
    out_.Bytes(kSampleType, ValueType("samples", "count"));
    const auto first_clock = std::ranges::find(profile_.events, true, &Profile::Event::in_cores);
    for (auto event = profile_.events.begin(); event != profile_.events.end(); ++event) {
      const std::string name = event == first_clock ? "cpu" : event->name;
      const std::string type = ValueType(name, event->clock ? "nanoseconds" : "count");
      out_.Bytes(kSampleType, type);
      if (event != profile_.events.begin()) continue;
      out_.Bytes(kPeriodType, type).Number(kPeriod, std::llround(event->sample_weight));
      out_.Number(kDefaultSampleType, String(name));
    }
    out_.Number(kTimeNanos, profile_.wall_begin);
    out_.Number(kDurationNanos, profile_.wall_end - profile_.wall_begin);

    const std::span<const Hole> holes = profile_.wall_holes;
    for (const Hole& hole : holes.first(std::min(holes.size(), kMostHoleComments))) {
      Comment(fmt::format("hole: {} for {:.3f}s at {:+.3f}s{}", NameOf(hole.cause),
                          ToSeconds(hole.end - hole.begin),
                          ToSeconds(hole.begin - profile_.wall_begin),
                          hole.cpu < 0 ? "" : fmt::format(" on CPU {}", hole.cpu)));
    }
    if (holes.size() > kMostHoleComments) {
      Comment(fmt::format("{} more holes", holes.size() - kMostHoleComments));
    }
    if (const auto warning = ResamplingWarning(profile_)) Comment(*warning);
    for (const std::string& remark : profile_.remarks) Comment(remark);
  }

  // Processes share stacks, so one process's mapping stands for all.
  uint64_t AddressOf(const Profile::Function& function) const {
    const Profile::Binary& binary = profile_.binaries[function.binary];
    return function.address - binary.file_offset + binary.start;
  }

  void WriteMappings() {
    struct Extent {
      uint64_t low = UINT64_MAX;
      uint64_t high = 0;
      uint64_t weight = 0;
      bool has_lines = false;
    };
    std::vector<Extent> extents(profile_.binaries.size());
    for (const Profile::Function& function : profile_.functions) {
      Extent& extent = extents[function.binary];
      extent.low = std::min(extent.low, AddressOf(function));
      extent.high = std::max(extent.high, AddressOf(function));
      extent.has_lines |= function.line != 0;
    }
    for (const Profile::Row& row : profile_.rows) {
      if (row.event != 0) continue;
      extents[profile_.functions[profile_.nodes[row.node].function].binary].weight += row.weight;
    }
    // pprof takes the first mapping for the main program.
    std::vector<uint32_t> order(extents.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](uint32_t index) {
      const Profile::Binary& binary = profile_.binaries[index];
      const bool program = !binary.name.starts_with('[') && !binary.kernel &&
                           binary.name.find(".so") == std::string::npos;
      return std::pair(program, extents[index].weight);
    });
    // Parca refuses a profile whose IDs do not count up from 1.
    mapping_ids_.resize(order.size());
    for (uint32_t id = 0; const uint32_t index : order) {
      mapping_ids_[index] = ++id;
      const Profile::Binary& binary = profile_.binaries[index];
      const uint64_t lowest = extents[index].low & ~kPageMask;
      const uint64_t start = binary.start > 0 ? std::min(binary.start, lowest) : lowest;
      WireMessage mapping;
      mapping.Number(1, id).Number(2, start).Number(3, (extents[index].high | kPageMask) + 1);
      mapping.Number(4, binary.kernel ? 0 : start - binary.start + binary.file_offset);
      mapping.Number(5, String(binary.path.starts_with('/') ? binary.path : binary.name));
      mapping.Number(6, String(binary.build_id));
      mapping.Number(7, 1);  // has_functions
      // has_filenames, has_line_numbers and has_inline_frames
      if (extents[index].has_lines) mapping.Number(8, 1).Number(9, 1).Number(10, 1);
      out_.Bytes(kMapping, mapping.bytes);
    }
  }

  uint64_t FunctionId(const Profile::Function& function) {
    const uint64_t name = String(function.name);
    const uint64_t file = String(function.file);
    const auto [id, added] = function_ids_.try_emplace({name, file}, function_ids_.size() + 1);
    // Without a system name, pprof leaves the name as it is.
    if (added) {
      out_.Bytes(kFunction,
                 WireMessage().Number(1, id->second).Number(2, name).Number(4, file).bytes);
    }
    return id->second;
  }

  // A location is a node's function, and those that it was inlined into.
  struct Place {
    uint32_t location = 0;
    uint32_t caller = 0;
  };
  Place WriteLocation(uint32_t node) {
    const Profile::Function& leaf = profile_.functions[profile_.nodes[node].function];
    WireMessage fields;
    fields.Number(2, mapping_ids_[leaf.binary]).Number(3, AddressOf(leaf));
    for (bool goes_on = true; goes_on && node != 0; node = profile_.nodes[node].parent) {
      const Profile::Function& function = profile_.functions[profile_.nodes[node].function];
      fields.Bytes(4, WireMessage().Number(1, FunctionId(function)).Number(2, function.line).bytes);
      goes_on = function.inlined;
    }
    const auto [id, added] = location_ids_.try_emplace(fields.bytes, location_ids_.size() + 1);
    if (added) out_.Bytes(kLocation, fields.Number(1, id->second).bytes);
    return {id->second, node};
  }

  // The label fields of a Sample.
  std::string LabelsOf(const Profile::Task& task) {
    const Profile::Host& host = profile_.hosts[task.host];
    std::map<std::string, std::string> texts = host.labels;
    texts.erase("pid");
    texts.erase("tid");
    texts["host"] = host.name;
    texts["process"] = task.process;
    texts["thread"] = task.thread;
    texts["cgroup"] = task.cgroup;
    // These are likely names of a snapshot's own labels, which stay.
    texts.try_emplace("script", task.script);
    texts.try_emplace("user", task.user);
    texts.try_emplace("container", task.container.Label());
    texts.try_emplace("container_id", task.container.id);
    texts.try_emplace("image", task.container.image);
    texts.try_emplace("namespace", task.container.pod_namespace);
    texts.try_emplace("pod", task.container.pod_name);
    if (!task.reason.empty()) texts["reason"] = task.reason;
    WireMessage fields;
    for (const auto& [key, text] : texts) {
      if (text.empty()) continue;
      const uint64_t key_index = String(key);
      fields.Bytes(3, WireMessage().Number(1, key_index).Number(2, String(text)).bytes);
    }
    for (const auto& [key, id] : {std::pair("pid", task.pid), std::pair("tid", task.tid)}) {
      if (id > 0) fields.Bytes(3, WireMessage().Number(1, String(key)).Number(3, id).bytes);
    }
    return fields.bytes;
  }

  Status WriteSamples() {
    std::vector<std::string> labels(profile_.tasks.size());
    SampleCounter counter(profile_.events.front());
    std::vector<Place> places(profile_.nodes.size());
    std::string locations;
    std::string values;
    for (const Profile::Row& row : profile_.rows) {
      if (labels[row.task].empty()) labels[row.task] = LabelsOf(profile_.tasks[row.task]);
      locations.clear();
      for (uint32_t node = row.node; node != 0; node = places[node].caller) {
        if (places[node].location == 0) places[node] = WriteLocation(node);
        PutVarint(locations, places[node].location);
      }
      values.clear();
      PutVarint(values, row.event == 0 ? counter.Count(row.weight) : 0);
      for (size_t event = 0; event < profile_.events.size(); ++event) {
        PutVarint(values, event == row.event ? row.weight : 0);
      }
      out_.Bytes(kSample,
                 WireMessage().Bytes(1, locations).Bytes(2, values).bytes + labels[row.task]);
      PROFD_TRY(FlushIfLarge());
    }
    return {};
  }

  const Profile& profile_;
  GzipSink gzip_;
  WireMessage out_;
  std::unordered_map<std::string, uint64_t> strings_;
  std::vector<uint32_t> mapping_ids_;                               // By binary.
  std::map<std::pair<uint64_t, uint64_t>, uint64_t> function_ids_;  // By name and file.
  std::unordered_map<std::string, uint32_t> location_ids_;          // By their other fields.
};

}  // namespace

Status WritePprof(const Profile& profile, Sink& sink) { return PprofWriter(profile, sink).Write(); }

}  // namespace profd

// The page's data is one JSON object, which page/recording.js reads. Its long lists of numbers are
// varints in base64.
#include "lib/output/html.h"

#include <fmt/core.h>
#include <openssl/evp.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "lib/base/bytes.h"
#include "lib/base/sha256.h"
#include "lib/base/version.h"
#include "lib/output/page_parts.h"
#include "lib/query/stack_order.h"

namespace profd {
namespace {

constexpr int kPageDataVersion = 1;

std::string Base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

// With no "<" left in it, no name can end the script element or open a comment.
std::string JsonString(std::string_view text) {
  std::string json = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '<' || static_cast<unsigned char>(c) < ' ') {
      json += fmt::format("\\u{:04x}", int{c});
    } else {
      json += c;
    }
  }
  return json + '"';
}

double ToMilliseconds(Nanos time) { return static_cast<double>(time) / kMillisecond; }

// Writes the members of a JSON object. After an error it writes no more.
class PageData {
 public:
  explicit PageData(Sink& sink) : sink_(sink) {}

  void Raw(std::string_view text) {
    if (status_.ok()) status_ = sink_.Write(text);
  }

  void Member(std::string_view name, std::string_view json) {
    Raw(fmt::format(",\n\"{}\":", name));
    Raw(json);
  }

  template <typename Items, typename ToJson>
  void List(std::string_view name, const Items& items, ToJson&& to_json) {
    Member(name, "[");
    bool first = true;
    for (const auto& item : items) Raw((std::exchange(first, false) ? "" : ",") + to_json(item));
    Raw("]");
  }

  template <typename Items, typename ToNumber>
  void Column(std::string_view name, const Items& items, ToNumber&& to_number) {
    std::string bytes;
    for (const auto& item : items) PutVarint(bytes, std::invoke(to_number, item));
    Member(name, '"' + Base64(bytes) + '"');
  }

  const Status& status() const { return status_; }

 private:
  Sink& sink_;
  Status status_;
};

void WriteFacts(const Profile& profile, const PageHeading& heading, PageData& data) {
  const Profile::Event& event = profile.events.front();
  data.Member("profd", JsonString(Version()));
  data.Member("host", JsonString(profile.hosts.front().name));
  data.List("facts", heading.facts, JsonString);
  data.List("warnings", heading.warnings, JsonString);
  data.List("labels", profile.hosts.front().labels,
            [](const auto& label) { return JsonString(label.first + "=" + label.second); });
  data.Member("event", fmt::format(R"({{"name":{},"clock":{},"sampleWeight":{}}})",
                                   JsonString(event.name), event.clock, event.sample_weight));
  data.Member("resolution", std::to_string(profile.resolution));
}

void WriteTime(const Profile& profile, PageData& data) {
  data.Member("begin", fmt::format("{}", ToMilliseconds(profile.wall_begin)));
  data.Member("length", fmt::format("{}", ToMilliseconds(profile.wall_end - profile.wall_begin)));
  data.Member("step", fmt::format("{}", ToMilliseconds(profile.slices.front().length)));
  data.Column("recordedMicros", profile.slices,
              [](const Slice& slice) { return slice.recorded / kMicrosecond; });
  // In the order of kVitalSigns: whole percent plus one, and 0 where unknown.
  for (size_t i = 0; i < std::size(kVitalSigns); ++i) {
    data.Column(fmt::format("vital{}", i), profile.slices, [&](const Slice& slice) {
      const float percent = slice.vitals.*kVitalSigns[i];
      return percent < 0 ? 0 : std::lround(percent) + 1;
    });
  }
  data.List("holes", profile.wall_holes, [&](const Hole& hole) {
    return fmt::format(R"({{"cause":"{}","begin":{},"end":{},"cpu":{},"count":{}}})",
                       NameOf(hole.cause), ToMilliseconds(hole.begin - profile.wall_begin),
                       ToMilliseconds(hole.end - profile.wall_begin), hole.cpu, hole.count);
  });
}

void WriteNames(const Profile& profile, PageData& data) {
  data.List("binaries", profile.binaries, [](const Profile::Binary& binary) {
    return fmt::format(R"({{"name":{},"kernel":{}}})", JsonString(binary.name), binary.kernel);
  });
  data.List("functions", profile.functions,
            [](const Profile::Function& function) { return JsonString(function.name); });
  data.Column("functionBinary", profile.functions, &Profile::Function::binary);
  data.List("tasks", profile.tasks, [](const Profile::Task& task) {
    return fmt::format(R"({{"name":{},"pid":{}}})", JsonString(task.process), task.pid);
  });
}

// An entry is one stack of one task. Entries are sorted by process name and then by stack, so
// every box of the flame graph is a range of them, whichever time is selected.
void WriteStacks(const Profile& profile, PageData& data) {
  const StackOrder order = OrderStacks(profile, Namesakes::kKeepApart);
  data.Column("nodeParentDistance", order.nodes,
              [index = uint32_t{0}](const auto& node) mutable { return index++ - node.parent; });
  data.Column("nodeFunction", order.nodes, &Profile::Node::function);

  const std::vector<uint32_t> name_ranks = RankBy(profile.tasks.size(), [&](uint32_t task) {
    return std::string_view(profile.tasks[task].process);
  });
  struct Entry {
    uint32_t name_rank;
    uint32_t position;
    uint32_t task;

    auto operator<=>(const Entry&) const = default;
  };
  struct Cell {
    Entry entry;
    uint32_t entry_index;
    uint32_t slice;
    uint64_t weight;
  };
  std::vector<Cell> cells;
  for (const Profile::Row& row : profile.rows) {
    const Entry entry{name_ranks[row.task], order.positions[row.node], row.task};
    cells.push_back({entry, 0, row.slice, row.weight});
  }
  std::ranges::sort(cells, {}, &Cell::entry);
  std::vector<Entry> entries;
  std::vector<uint32_t> cells_by_slice(profile.slices.size());
  for (Cell& cell : cells) {
    if (entries.empty() || entries.back() != cell.entry) entries.push_back(cell.entry);
    cell.entry_index = entries.size() - 1;
    ++cells_by_slice[cell.slice];
  }
  data.Column("entryTask", entries, &Entry::task);
  data.Column("entryNode", entries, &Entry::position);

  std::ranges::stable_sort(cells, {}, &Cell::slice);
  SampleCounter counter(profile.events.front());
  data.Column("sliceCells", cells_by_slice, std::identity());
  data.Column("cellEntry", cells, &Cell::entry_index);
  data.Column("cellSamples", cells, [&](const Cell& cell) { return counter.Count(cell.weight); });
}

}  // namespace

Status WriteHtml(const Profile& profile, const PageHeading& heading, Sink& sink) {
  Sha256 script_hash;
  script_hash.Add(kPageScript);
  PageData data(sink);
  data.Raw(fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'sha256-{}'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>profd</title>
<style>
{}</style>
{}<script id="data" type="application/json">{{"version":{})",
                       Base64(script_hash.Finish()), kPageStyle, kPageBody, kPageDataVersion));
  WriteFacts(profile, heading, data);
  WriteTime(profile, data);
  WriteNames(profile, data);
  WriteStacks(profile, data);
  data.Raw(fmt::format("}}</script>\n<script>{}</script>\n</html>\n", kPageScript));
  return data.status();
}

}  // namespace profd

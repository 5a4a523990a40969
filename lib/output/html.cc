// The page's data is lines of JSON, which page/recording.js reads. Each line is an object with some
// members. Long lists of numbers are varints in base64.
#include "lib/output/html.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <utility>

#include "lib/base/bytes.h"
#include "lib/base/sha256.h"
#include "lib/base/version.h"
#include "lib/output/page_parts.h"
#include "lib/query/stack_order.h"

namespace profd {
namespace {

using PageJson = nlohmann::ordered_json;

constexpr int kPageDataVersion = 2;
constexpr size_t kItemsPerLine = 1000;

double ToMilliseconds(Nanos time) { return static_cast<double>(time) / kMillisecond; }

// After an error it writes no more.
class PageData {
 public:
  explicit PageData(Sink& sink) : sink_(sink) {}

  void Raw(std::string_view text) {
    if (status_.ok()) status_ = sink_.Write(text);
  }

  // With no "<" left in it, no name can end the script element or open a comment.
  void Line(const PageJson& members) {
    std::string line = members.dump(-1, ' ', false, PageJson::error_handler_t::replace);
    absl::StrReplaceAll({{"<", "\\u003c"}}, &line);
    Raw(line += '\n');
  }

  // In parts that the page joins, so that the names are not all held twice.
  template <typename Items, typename ToJson>
  void List(const std::string& name, const Items& items, ToJson&& to_json) {
    PageJson part = PageJson::array();
    for (const auto& item : items) {
      if (part.size() == kItemsPerLine) Line({{name, std::exchange(part, PageJson::array())}});
      part.push_back(std::invoke(to_json, item));
    }
    Line({{name, std::move(part)}});
  }

  template <typename Items, typename ToNumber>
  void Column(const std::string& name, const Items& items, ToNumber&& to_number) {
    std::string bytes;
    for (const auto& item : items) PutVarint(bytes, std::invoke(to_number, item));
    Line({{name, absl::Base64Escape(bytes)}});
  }

  const Status& status() const { return status_; }

 private:
  Sink& sink_;
  Status status_;
};

void WriteFacts(const Profile& profile, const PageHeading& heading, PageData& data) {
  const Profile::Event& event = profile.events.front();
  data.Line(
      {{"version", kPageDataVersion},
       {"profd", Version()},
       {"host", profile.hosts.front().name},
       {"facts", heading.facts},
       {"warnings", heading.warnings},
       {"event",
        {{"name", event.name}, {"clock", event.clock}, {"sampleWeight", event.sample_weight}}},
       {"resolution", profile.resolution}});
  data.List("labels", profile.hosts.front().labels,
            [](const auto& label) { return label.first + "=" + label.second; });
}

void WriteTime(const Profile& profile, PageData& data) {
  data.Line({{"begin", ToMilliseconds(profile.wall_begin)},
             {"length", ToMilliseconds(profile.wall_end - profile.wall_begin)},
             {"step", ToMilliseconds(profile.slices.front().length)}});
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
    return PageJson{{"cause", NameOf(hole.cause)},
                    {"begin", ToMilliseconds(hole.begin - profile.wall_begin)},
                    {"end", ToMilliseconds(hole.end - profile.wall_begin)},
                    {"cpu", hole.cpu},
                    {"count", hole.count}};
  });
}

void WriteNames(const Profile& profile, PageData& data) {
  data.List("binaries", profile.binaries, [](const Profile::Binary& binary) {
    return PageJson{{"name", binary.name}, {"kernel", binary.kernel}};
  });
  data.List("functions", profile.functions, &Profile::Function::name);
  data.Column("functionBinary", profile.functions, &Profile::Function::binary);
  data.List("tasks", profile.tasks, [](const Profile::Task& task) {
    return PageJson{
        {"name", ProgramLabel(task.process, task.script)}, {"pid", task.pid}, {"user", task.user}};
  });
}

// An entry is one stack of one task. Entries are sorted by program and then by stack, so
// every box of the flame graph is a range of them, whichever time is selected.
void WriteStacks(const Profile& profile, PageData& data) {
  const StackOrder order = OrderStacks(profile, Namesakes::kKeepApart);
  data.Column("nodeParentDistance", order.nodes,
              [index = uint32_t{0}](const auto& node) mutable { return index++ - node.parent; });
  data.Column("nodeFunction", order.nodes, &Profile::Node::function);

  std::vector<std::string> labels;
  for (const Profile::Task& task : profile.tasks) {
    labels.push_back(ProgramLabel(task.process, task.script));
  }
  const std::vector<uint32_t> name_ranks =
      RankBy(labels.size(), [&](uint32_t task) { return std::string_view(labels[task]); });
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
{}<script id="data" type="application/jsonl">)",
                       absl::Base64Escape(script_hash.Finish()), kPageStyle, kPageBody));
  WriteFacts(profile, heading, data);
  WriteTime(profile, data);
  WriteNames(profile, data);
  WriteStacks(profile, data);
  data.Raw(fmt::format("</script>\n<script>{}</script>\n</html>\n", kPageScript));
  return data.status();
}

}  // namespace profd

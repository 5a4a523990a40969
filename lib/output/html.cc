// Each view's data is lines of JSON, which page/recording.js reads. Each line is an object with
// some members. Long lists of numbers are varints in base64.
#include "lib/output/html.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <functional>
#include <nlohmann/json.hpp>
#include <utility>

#include "lib/base/bytes.h"
#include "lib/base/sha256.h"
#include "lib/base/version.h"
#include "lib/output/page_parts.h"
#include "lib/query/sites.h"
#include "lib/query/stack_order.h"

namespace profd {
namespace {

using PageJson = nlohmann::ordered_json;

constexpr int kPageDataVersion = 3;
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

std::string_view ViewName(Measure measure) {
  return measure == Measure::kWaits ? "waits" : measure == Measure::kWall ? "wall" : "cpu";
}

// How many of the view's samples rest on one observation, which sets the noise of a comparison.
// A sample of thread time is a millisecond, and threads are looked at far less often.
double SamplesPerObservation(const PageView& view) {
  const Profile& profile = view.profile;
  const auto resolution = static_cast<double>(profile.resolution);
  if (!profile.events.front().in_threads()) return resolution;
  const auto mean = [](Nanos time, uint64_t count) {
    return count == 0 ? 1 : ToMilliseconds(time) / static_cast<double>(count);
  };
  return resolution *
         std::max(mean(RecordedTime(profile.slices), view.passes),
                  mean(static_cast<Nanos>(TotalWeight(profile.slices)), profile.samples));
}

void WriteFacts(const PageView& view, PageData& data) {
  const Profile& profile = view.profile;
  const Profile::Event& event = profile.events.front();
  data.Line(
      {{"version", kPageDataVersion},
       {"profd", Version()},
       {"host", profile.hosts.front().name},
       {"facts", view.facts},
       {"warnings", view.warnings},
       {"event",
        {{"name", event.name}, {"clock", event.clock}, {"sampleWeight", event.sample_weight}}},
       {"idleThreads", profile.idle_threads},
       {"samplesPerObservation", SamplesPerObservation(view)}});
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

// Puts a frame such as "[lock]" into each stack, just after the wait's site, and "[running]" at the
// end of the others. Returns the binary that only these frames have.
uint32_t InsertReasons(Profile& profile) {
  const Sites sites(profile);
  const uint32_t binary = profile.binaries.size();
  profile.binaries.emplace_back();
  std::map<std::string, uint32_t> reasons;
  for (const Profile::Task& task : profile.tasks) {
    if (reasons.try_emplace(task.reason, profile.functions.size()).second) {
      profile.functions.push_back({"[" + task.reason + "]", binary});
    }
  }

  boost::unordered_flat_map<std::pair<uint32_t, uint32_t>, uint32_t> added;
  const auto callee = [&](uint32_t parent, uint32_t function) {
    const auto [entry, is_new] = added.try_emplace({parent, function}, profile.nodes.size());
    if (is_new) profile.nodes.push_back({parent, function});
    return entry->second;
  };
  std::vector<uint32_t> inner;
  for (Profile::Row& row : profile.rows) {
    const Profile::Task& task = profile.tasks[row.task];
    const uint32_t site = task.waits() ? sites.Of(row.node, true) : row.node;
    for (; row.node != site; row.node = profile.nodes[row.node].parent) {
      inner.push_back(profile.nodes[row.node].function);
    }
    inner.push_back(reasons.at(task.reason));
    for (; !inner.empty(); inner.pop_back()) row.node = callee(row.node, inner.back());
  }
  return binary;
}

void WriteView(PageView& view, PageData& data) {
  Profile& profile = view.profile;
  if (profile.events.front().in_threads()) data.Line({{"reasonBinary", InsertReasons(profile)}});
  WriteFacts(view, data);
  WriteTime(profile, data);
  WriteNames(profile, data);
  WriteStacks(profile, data);
}

void WriteHead(PageData& data) {
  Sha256 script_hash;
  script_hash.Add(kPageScript);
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
{})",
                       absl::Base64Escape(script_hash.Finish()), kPageStyle, kPageBody));
}

}  // namespace

Status WriteHtml(const std::function<Result<PageView>(Measure)>& make_view, Measure opening,
                 Sink& sink) {
  PageData data(sink);
  for (const Measure measure : {Measure::kCpu, Measure::kWaits, Measure::kWall}) {
    PROFD_ASSIGN(PageView view, make_view(measure));
    // Only now, so that a window that cannot be read leaves no output.
    if (measure == Measure::kCpu) WriteHead(data);
    const bool absent = !view.why_absent.empty();
    data.Raw(fmt::format(R"(<script id="{}-data" type="application/jsonl"{}{}>)", ViewName(measure),
                         measure == opening ? " data-opening" : "", absent ? " data-absent" : ""));
    absent ? data.Line({{"why", view.why_absent}}) : WriteView(view, data);
    data.Raw("</script>\n");
    PROFD_TRY(data.status());
  }
  data.Raw(fmt::format("<script>{}</script>\n</html>\n", kPageScript));
  return data.status();
}

}  // namespace profd

#include "lib/browse/sheet_writer.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <functional>
#include <numeric>

#include "lib/base/bytes.h"
#include "lib/base/text.h"
#include "lib/query/convert.h"
#include "lib/query/sites.h"
#include "lib/query/stack_order.h"

namespace profd {
namespace {

enum FunctionKind : uint8_t { kUser, kKernel, kReason };

template <typename Items, typename ToNumber>
std::string Column(const Items& items, ToNumber&& to_number) {
  std::string bytes;
  for (const auto& item : items) PutVarint(bytes, std::invoke(to_number, item));
  return bytes;
}

class Texts {
 public:
  explicit Texts(v1::Sheet& sheet) : sheet_(sheet) { sheet_.add_texts(); }

  uint32_t Add(std::string_view text) {
    if (text.empty()) return 0;
    if (const auto known = numbers_.find(text); known != numbers_.end()) return known->second;
    sheet_.add_texts(std::string(text));
    return numbers_[*sheet_.texts().rbegin()] = sheet_.texts_size() - 1;
  }

  template <typename Items, typename ToText>
  std::string ColumnOf(const Items& items, ToText&& to_text) {
    return Column(items, [&](const auto& item) { return Add(std::invoke(to_text, item)); });
  }

 private:
  v1::Sheet& sheet_;
  boost::unordered_flat_map<std::string_view, uint32_t, std::hash<std::string_view>> numbers_;
};

// A row's entry.
struct Entry {
  uint32_t node = 0;
  uint32_t task = 0;
  uint32_t site = 0;
  uint32_t file = 0;
  uint32_t line = 0;
  uint32_t row = 0;

  auto key() const { return std::tuple(uint64_t{node} << 32 | task, site, file, line); }
};

// One for each row, with the profile's own numbers for nodes.
std::vector<Entry> EntriesOfRows(const Profile& profile, Texts& texts) {
  const Sites sites(profile);
  std::vector<Entry> entries;
  for (const Profile::Row& row : profile.rows) {
    const uint32_t site = sites.Of(row.node, profile.tasks[row.task].waits());
    const Profile::Function& function = profile.functions[profile.nodes[site].function];
    entries.push_back({row.node, row.task, site, texts.Add(function.file), function.line,
                       static_cast<uint32_t>(entries.size())});
  }
  return entries;
}

// The lines of a function become one function, and so do its builds.
void JoinNamesakes(Profile& profile) {
  const std::vector<uint32_t> ranks = RankFunctionsByName(profile);
  if (ranks.empty()) return;
  std::vector<Profile::Function> joined(std::ranges::max(ranks) + 1);
  for (size_t i = 0; i < ranks.size(); ++i) joined[ranks[i]] = std::move(profile.functions[i]);
  profile.functions = std::move(joined);
  for (Profile::Node& node : profile.nodes) node.function = ranks[node.function];
}

// Puts a frame such as "[lock]" into each stack, just after the wait's site, and "[running]" at the
// end of the others. Only these frames have that binary.
void InsertReasons(Profile& profile, uint32_t binary, std::vector<Entry>& entries) {
  std::map<std::string, uint32_t> reasons;
  for (const Profile::Task& task : profile.tasks) {
    if (reasons.try_emplace(task.reason, profile.functions.size()).second) {
      profile.functions.push_back({"[" + task.reason + "]", binary});
    }
  }
  boost::unordered_flat_map<std::pair<uint32_t, uint32_t>, uint32_t> added;
  const auto callee = [&](uint32_t parent, uint32_t function) {
    const auto [known, is_new] = added.try_emplace({parent, function}, profile.nodes.size());
    if (is_new) profile.nodes.push_back({parent, function});
    return known->second;
  };
  std::vector<uint32_t> inner;
  for (Entry& entry : entries) {
    const Profile::Task& task = profile.tasks[entry.task];
    for (; task.waits() && entry.node != entry.site;
         entry.node = profile.nodes[entry.node].parent) {
      inner.push_back(profile.nodes[entry.node].function);
    }
    inner.push_back(reasons.at(task.reason));
    for (; !inner.empty(); inner.pop_back()) entry.node = callee(entry.node, inner.back());
  }
}

void WriteFacts(const JoinedProfile& joined, v1::Sheet& sheet) {
  const auto& [profile, facts, window] = joined;
  *sheet.mutable_coverage() = ToCoverage(window, facts);
  *sheet.mutable_host() = ToProto(facts.host);
  sheet.mutable_warnings()->Add(profile.remarks.begin(), profile.remarks.end());
  const Profile::Event& event = profile.events.front();
  sheet.set_event(event.name);
  sheet.set_clock(event.clock);
  sheet.set_sample_weight(event.sample_weight);
  sheet.set_resolution(profile.resolution);
  if (event.in_threads()) return;
  for (const EventInfo& sampled : facts.events) {
    const std::string name = PlainEventName(sampled);
    if (std::ranges::count(sheet.events(), name) == 0) sheet.add_events(name);
  }
}

void WriteTime(const Profile& profile, v1::Sheet& sheet) {
  *sheet.mutable_start() = ToTimestamp(profile.wall_begin);
  *sheet.mutable_end() = ToTimestamp(profile.wall_end);
  *sheet.mutable_step() = ToDuration(profile.slices.front().length);
  sheet.set_slice_recorded(Column(profile.slices, [](const Slice& slice) {
    return std::max<Nanos>(slice.recorded, 0) / kMicrosecond;
  }));
  for (const auto sign : kVitalSigns) {
    sheet.add_slice_vitals(Column(profile.slices, [&](const Slice& slice) {
      return slice.vitals.*sign < 0 ? 0 : std::lround(slice.vitals.*sign) + 1;
    }));
  }
}

void WriteFunctions(const Profile& profile, uint32_t reason_binary, Texts& texts,
                    v1::Sheet& sheet) {
  using Function = Profile::Function;
  const auto& functions = profile.functions;
  sheet.set_function_names(texts.ColumnOf(functions, &Function::name));
  sheet.set_function_binaries(texts.ColumnOf(functions, [&](const Function& one) {
    return std::string_view(profile.binaries[one.binary].name);
  }));
  sheet.set_function_kinds(Column(functions, [&](const Function& one) {
    if (one.binary == reason_binary) return kReason;
    return profile.binaries[one.binary].kernel ? kKernel : kUser;
  }));
}

void WriteTasks(const std::vector<Profile::Task>& tasks, Texts& texts, v1::Sheet& sheet) {
  using Task = Profile::Task;
  sheet.set_task_pids(Column(tasks, [](const Task& task) { return std::max(task.pid, 0); }));
  sheet.set_task_tids(Column(tasks, [](const Task& task) { return std::max(task.tid, 0); }));
  sheet.set_task_threads(texts.ColumnOf(tasks, &Task::thread));
  sheet.set_task_processes(texts.ColumnOf(tasks, &Task::process));
  sheet.set_task_scripts(texts.ColumnOf(tasks, &Task::script));
  sheet.set_task_users(texts.ColumnOf(tasks, &Task::user));
  sheet.set_task_cgroups(texts.ColumnOf(tasks, &Task::cgroup));
  const auto of_container = [&](auto field) {
    return texts.ColumnOf(tasks, [&](const Task& task) -> decltype(auto) {
      return std::invoke(field, task.container);
    });
  };
  sheet.set_task_containers(of_container(&Container::id));
  sheet.set_task_container_names(of_container(&Container::name));
  sheet.set_task_images(of_container(&Container::image));
  sheet.set_task_pods(of_container(&Container::Pod));
  sheet.set_task_reasons(texts.ColumnOf(tasks, &Task::reason));
  sheet.set_task_holders(Column(tasks, [](const Task& task) {
    std::string_view holder = task.holder;
    return ParseInteger<uint32_t>(TakeWord(holder)).value_or(0);
  }));
  sheet.set_task_idle(Column(tasks, &Task::idle));
}

// Replaces each row's `node` with the number of its entry.
void WriteStacks(Profile& profile, std::vector<Entry> of_rows, v1::Sheet& sheet) {
  const StackOrder order = OrderStacks(profile, Namesakes::kKeepApart);
  sheet.set_node_caller_distances(
      Column(order.nodes,
             [index = uint32_t{0}](const auto& node) mutable { return index++ - node.parent; }));
  sheet.set_node_functions(Column(order.nodes, &Profile::Node::function));
  for (Entry& entry : of_rows) {
    entry.node = order.positions[entry.node];
    entry.site = order.positions[entry.site];
  }
  std::ranges::sort(of_rows, {}, &Entry::key);
  std::vector<Entry> entries;
  for (const Entry& entry : of_rows) {
    if (entries.empty() || entries.back().key() != entry.key()) entries.push_back(entry);
    profile.rows[entry.row].node = entries.size() - 1;
  }
  sheet.set_entry_nodes(Column(entries, &Entry::node));
  sheet.set_entry_tasks(Column(entries, &Entry::task));
  sheet.set_entry_site_distances(
      Column(entries, [](const Entry& one) { return one.node - one.site; }));
  sheet.set_entry_files(Column(entries, &Entry::file));
  sheet.set_entry_lines(Column(entries, &Entry::line));
}

// A row's `node` is its entry here.
void WriteCells(std::vector<Profile::Row>& rows, v1::Sheet& sheet) {
  using Row = Profile::Row;
  std::ranges::sort(rows, {}, [](const Row& row) {
    return std::tuple(uint64_t{row.slice} << 32 | row.node, row.extent, row.weight, row.samples);
  });
  uint64_t unit = 0;
  for (const Row& row : rows) unit = std::gcd(unit, row.weight);
  unit = std::max<uint64_t>(unit, 1);
  sheet.set_weight_unit(unit);
  sheet.set_cell_slice_steps(Column(rows, [previous = 0](const Row& row) mutable {
    return row.slice - std::exchange(previous, row.slice);
  }));
  sheet.set_cell_extents(Column(rows, &Row::extent));
  sheet.set_cell_entries(Column(rows, &Row::node));
  sheet.set_cell_weights(Column(rows, [&](const Row& row) { return row.weight / unit; }));
  sheet.set_cell_samples(Column(rows, &Row::samples));
}

}  // namespace

v1::Sheet WriteSheet(JoinedProfile joined, const Labels& labels) {
  Profile& profile = joined.profile;
  v1::Sheet sheet;
  *sheet.mutable_labels() = ToProto(labels);
  WriteFacts(joined, sheet);
  WriteTime(profile, sheet);

  Texts texts(sheet);
  std::vector<Entry> of_rows = EntriesOfRows(profile, texts);
  JoinNamesakes(profile);
  const uint32_t reason_binary = profile.binaries.size();
  profile.binaries.emplace_back();
  if (profile.events.front().in_threads()) InsertReasons(profile, reason_binary, of_rows);
  WriteFunctions(profile, reason_binary, texts, sheet);
  WriteTasks(profile.tasks, texts, sheet);
  WriteStacks(profile, std::move(of_rows), sheet);
  WriteCells(profile.rows, sheet);
  return sheet;
}

}  // namespace profd

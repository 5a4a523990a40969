#include "lib/query/profile_message.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/query/container_message.h"
#include "profd/v1/summary.pb.h"

namespace profd {
namespace {

constexpr size_t kMostEvents = 256;

Error Malformed(std::string_view what) {
  return {Code::kDataLoss, "its profile has " + std::string(what) +
                               "; check that profd and profctl are of the same version"};
}

Status ReadNames(const v1::Profile& message, Profile& profile) {
  for (const auto& event : message.events()) {
    if (!std::isfinite(event.sample_weight()) || event.sample_weight() < 1) {
      return Malformed("an event without a sample weight");
    }
    profile.events.push_back({Printable(event.name()), event.clock(), event.sample_weight()});
  }
  if (profile.events.empty() || profile.events.size() > kMostEvents) {
    return Malformed("no events, or too many");
  }
  for (const auto& binary : message.binaries()) {
    profile.binaries.push_back({Printable(binary.name()), Printable(binary.path()),
                                Printable(binary.build_id()), binary.kernel()});
  }
  for (const auto& function : message.functions()) {
    if (function.binary() >= profile.binaries.size()) return Malformed("a function of no binary");
    profile.functions.push_back({Printable(function.name()), function.binary(), function.address(),
                                 Printable(function.file()), function.line(), function.inlined()});
  }
  for (const auto& task : message.tasks()) {
    profile.tasks.push_back({0, task.pid(), task.tid(), Printable(task.process()),
                             Printable(task.thread()), Printable(task.cgroup()),
                             Printable(task.script()), Printable(task.user()), "",
                             Printable(task.reason())});
    profile.tasks.back().container = ContainerFrom(task.container());
  }
  auto& labels = profile.hosts.emplace_back().labels;
  for (const auto& [key, value] : message.labels()) labels[Printable(key)] = Printable(value);
  return {};
}

}  // namespace

void WriteProfileMessage(const Profile& profile, v1::Profile& message) {
  for (const Profile::Event& event : profile.events) {
    auto& out = *message.add_events();
    out.set_name(event.name);
    out.set_clock(event.clock);
    out.set_sample_weight(event.sample_weight);
  }
  for (const Profile::Binary& binary : profile.binaries) {
    auto& out = *message.add_binaries();
    out.set_name(binary.name);
    out.set_path(binary.path);
    out.set_build_id(binary.build_id);
    out.set_kernel(binary.kernel);
  }
  for (const Profile::Function& function : profile.functions) {
    auto& out = *message.add_functions();
    out.set_name(function.name);
    out.set_binary(function.binary);
    out.set_address(function.address);
    out.set_file(function.file);
    out.set_line(function.line);
    out.set_inlined(function.inlined);
  }
  for (const Profile::Task& task : profile.tasks) {
    auto& out = *message.add_tasks();
    out.set_pid(task.pid);
    out.set_tid(task.tid);
    out.set_process(task.process);
    out.set_thread(task.thread);
    out.set_cgroup(task.cgroup);
    out.set_script(task.script);
    out.set_user(task.user);
    out.set_reason(task.reason);
    SetContainer(out, task.container);
  }
  for (const Profile::Node& node : profile.nodes) {
    message.add_node_parents(node.parent);
    message.add_node_functions(node.function);
  }
  for (const Profile::Row& row : profile.rows) {
    message.add_row_tasks(row.task);
    message.add_row_nodes(row.node);
    message.add_row_events(row.event);
    message.add_row_weights(row.weight);
  }
  message.set_samples(profile.samples);
  for (const auto& [key, value] : profile.hosts.front().labels) {
    (*message.mutable_labels())[key] = value;
  }
}

Result<Profile> ReadProfileMessage(const v1::Profile& message) {
  Profile profile;
  profile.samples = message.samples();
  PROFD_TRY(ReadNames(message, profile));

  const int rows = message.row_tasks_size();
  if (message.node_parents_size() != message.node_functions_size() ||
      message.row_nodes_size() != rows || message.row_events_size() != rows ||
      message.row_weights_size() != rows) {
    return Malformed("columns of unequal length");
  }
  for (int i = 1; i < message.node_parents_size(); ++i) {
    const Profile::Node node{message.node_parents(i), message.node_functions(i)};
    if (node.parent >= profile.nodes.size() || node.function >= profile.functions.size()) {
      return Malformed("a broken stack");
    }
    profile.nodes.push_back(node);
  }
  for (int i = 0; i < rows; ++i) {
    const uint32_t task = message.row_tasks(i);
    const uint32_t node = message.row_nodes(i);
    const uint32_t event = message.row_events(i);
    if (task >= profile.tasks.size() || node == 0 || node >= profile.nodes.size() ||
        event >= profile.events.size()) {
      return Malformed("a row that refers to nothing");
    }
    const uint64_t weight = message.row_weights(i);
    const uint64_t samples = std::max<uint64_t>(ToSamples(weight, profile.events[event]), 1);
    profile.rows.push_back({task, node, static_cast<uint16_t>(event), 0, 1, samples, weight});
  }
  return profile;
}

}  // namespace profd

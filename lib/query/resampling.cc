#include "lib/query/resampling.h"

#include <algorithm>
#include <random>
#include <tuple>

namespace profd {
namespace {

// For the entry itself and its place in an index.
constexpr size_t kEntryBytes = 64;

ProfileSize SizeInUse(const Profile& profile) {
  ProfileSize size{.rows = profile.rows.size()};
  std::vector<bool> tasks(profile.tasks.size());
  std::vector<bool> nodes(profile.nodes.size());
  std::vector<bool> functions(profile.functions.size());
  std::vector<bool> binaries(profile.binaries.size());
  const auto first_use = [](std::vector<bool>& used, uint32_t index) {
    const bool first = !used[index];
    used[index] = true;
    return first;
  };
  for (const Profile::Row& row : profile.rows) {
    if (first_use(tasks, row.task)) size.text_bytes += BytesOf(profile.tasks[row.task]);
    for (uint32_t node = row.node; first_use(nodes, node) && node != 0;) {
      const auto [parent, function] = profile.nodes[node];
      node = parent;
      ++size.nodes;
      if (!first_use(functions, function)) continue;
      size.text_bytes += BytesOf(profile.functions[function]);
      const uint32_t binary = profile.functions[function].binary;
      if (first_use(binaries, binary)) size.text_bytes += BytesOf(profile.binaries[binary]);
    }
  }
  return size;
}

auto StratumOf(const Profile& profile, const Profile::Row& row) {
  return std::tuple(row.event, row.slice, profile.tasks[row.task].host);
}

// The weight under which a row of thread time is light. Its count cannot tell, since a wait that
// is spread over slices has no sample in most of them.
std::optional<uint64_t> LightWeight(const Profile& profile) {
  if (profile.events.empty() || !profile.events.front().in_threads()) return std::nullopt;
  uint64_t weight = 0;
  uint64_t samples = 0;
  for (const Profile::Row& row : profile.rows) weight += row.weight, samples += row.samples;
  uint64_t light = 0;
  const uint64_t mean = std::max<uint64_t>(weight / std::max<uint64_t>(samples, 1), 1);
  return __builtin_mul_overflow(mean, profile.resolution, &light) ? UINT64_MAX : light;
}

// Returns whether a coarser resolution could pool more.
bool PoolLightRows(Profile& profile, std::mt19937_64& random) {
  std::vector<Profile::Row>& rows = profile.rows;
  size_t kept = 0;
  std::optional<size_t> pool;
  bool several_in_a_stratum = false;
  const auto is_light = [&, weight = LightWeight(profile)](const Profile::Row& row) {
    return weight ? row.weight < *weight : row.samples < profile.resolution;
  };
  for (const Profile::Row row : rows) {
    const bool same = kept > 0 && StratumOf(profile, rows[kept - 1]) == StratumOf(profile, row);
    if (!same || (pool && !is_light(rows[*pool]))) pool.reset();
    const bool light = is_light(row);
    if (!light || !pool) {
      several_in_a_stratum |= same;
      if (light) pool = kept;
      rows[kept++] = row;
      continue;
    }
    Profile::Row& chosen = rows[*pool];
    chosen.samples += row.samples;
    chosen.weight += row.weight;
    if (row.weight > 0 && random() % chosen.weight < row.weight) {
      chosen.task = row.task;
      chosen.node = row.node;
      chosen.extent = row.extent;
    }
  }
  rows.resize(kept);
  return several_in_a_stratum;
}

}  // namespace

size_t BytesOf(const Profile::Binary& binary) {
  return 2 * kEntryBytes + binary.name.size() + binary.path.size() + binary.build_id.size();
}

size_t BytesOf(const Profile::Function& function) {
  return kEntryBytes + function.name.size() + function.file.size();
}

size_t BytesOf(const Profile::Task& task) {
  const Container& container = task.container;
  return kEntryBytes + sizeof task + task.process.size() + task.thread.size() + task.cgroup.size() +
         task.script.size() + task.user.size() + task.child.size() + task.holder.size() +
         container.id.size() + container.name.size() + container.image.size() +
         container.pod_namespace.size() + container.pod_name.size();
}

void Resample(Profile& profile, const ProfileSize& target) {
  // Neighbours in this order are mostly of one task and share their callers, so little weight
  // moves between processes or between far parts of the tree.
  std::ranges::sort(profile.rows, {}, [&](const Profile::Row& row) {
    return std::tuple(StratumOf(profile, row), row.task, row.node);
  });
  // A fixed seed, so that exporting a window twice gives the same file.
  std::mt19937_64 random(profile.samples);
  profile.resolution = std::max<uint64_t>(profile.resolution, 2);
  while (PoolLightRows(profile, random) && !SizeInUse(profile).Within(target)) {
    profile.resolution *= 2;
  }
}

std::optional<std::string> ResamplingWarning(const Profile& profile) {
  if (profile.resolution == 1) return std::nullopt;
  return "there are too many different stacks to keep each, so those with fewer than " +
         std::to_string(profile.resolution) +
         " samples were resampled: totals are exact, and small counts are estimates. A shorter "
         "window or a filter avoids this";
}

}  // namespace profd

#include "lib/query/accumulator.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <utility>

namespace profd {
namespace {

constexpr uint32_t kNotCopied = UINT32_MAX;

struct RowKey {
  uint32_t task;
  uint32_t node;
  uint64_t event_and_slices;

  bool operator==(const RowKey&) const = default;
};

template <typename... Fields>
size_t HashFields(const Fields&... fields) {
  size_t hash = 0;
  (boost::hash_combine(hash, std::hash<Fields>()(fields)), ...);
  return hash;
}

struct PartHash {
  size_t operator()(const RowKey& key) const {
    return HashFields(uint64_t{key.task} << 32 | key.node, key.event_and_slices);
  }
  size_t operator()(const Profile::Binary& binary) const {
    return HashFields(binary.path, binary.build_id);
  }
  size_t operator()(const Profile::Function& function) const {
    return HashFields(function.name, function.binary, function.address, function.file,
                      function.line, function.inlined);
  }
  size_t operator()(const Profile::Task& task) const {
    return HashFields(task.host, task.pid, task.tid, task.process, task.thread, task.cgroup,
                      task.script, task.user, task.child, task.reason, task.holder, task.idle,
                      task.container.id);
  }
};

// From a part's hash to its position, so that its strings are held only once. A part whose hash is
// taken uses the next.
using PartIndex = boost::unordered_flat_map<size_t, uint32_t>;

template <typename Part>
uint32_t InternPart(Part part, std::vector<Part>& parts, PartIndex& index, size_t& text_bytes) {
  for (size_t hash = PartHash()(part);; ++hash) {
    const auto [entry, added] = index.try_emplace(hash, parts.size());
    if (added) break;
    if (parts[entry->second] == part) return entry->second;
  }
  text_bytes += BytesOf(part);
  parts.push_back(std::move(part));
  return parts.size() - 1;
}

}  // namespace

struct Accumulator::Indexes {
  PartIndex binaries;
  PartIndex functions;
  PartIndex tasks;
  boost::unordered_flat_map<uint64_t, uint32_t> nodes;
  boost::unordered_flat_map<RowKey, uint32_t, PartHash> rows;
};

Accumulator::Accumulator(const ProfileSize& limit)
    : limit_(limit), indexes_(std::make_unique<Indexes>()) {}

Accumulator::~Accumulator() = default;

uint32_t Accumulator::InternBinary(Profile::Binary binary) {
  return InternPart(std::move(binary), profile_.binaries, indexes_->binaries, text_bytes_);
}

uint32_t Accumulator::InternFunction(Profile::Function function) {
  return InternPart(std::move(function), profile_.functions, indexes_->functions, text_bytes_);
}

uint32_t Accumulator::InternTask(Profile::Task task) {
  return InternPart(std::move(task), profile_.tasks, indexes_->tasks, text_bytes_);
}

uint32_t Accumulator::InternNode(uint32_t parent, uint32_t function) {
  const auto [entry, added] =
      indexes_->nodes.try_emplace(uint64_t{parent} << 32 | function, profile_.nodes.size());
  if (added) profile_.nodes.push_back({parent, function});
  return entry->second;
}

void Accumulator::Add(const Profile::Row& row) {
  const RowKey key{row.task, row.node,
                   uint64_t{row.event} << 32 | uint64_t{row.extent} << 16 | row.slice};
  const auto [entry, added] = indexes_->rows.try_emplace(key, profile_.rows.size());
  if (added) return profile_.rows.push_back(row);
  profile_.rows[entry->second].samples += row.samples;
  profile_.rows[entry->second].weight += row.weight;
}

bool Accumulator::full() const {
  return !ProfileSize{profile_.rows.size(), profile_.nodes.size(), text_bytes_}.Within(limit_);
}

bool Accumulator::ShrinkIfFull() {
  if (!full()) return false;
  *indexes_ = {};
  Resample(profile_, {limit_.rows / 2, limit_.nodes / 2, limit_.text_bytes / 2});

  const Profile old{.binaries = std::exchange(profile_.binaries, {}),
                    .functions = std::exchange(profile_.functions, {}),
                    .tasks = std::exchange(profile_.tasks, {}),
                    .nodes = std::exchange(profile_.nodes, std::vector<Profile::Node>(1)),
                    .rows = std::exchange(profile_.rows, {})};
  text_bytes_ = 0;
  RowCopier copier(old, *this);
  for (const Profile::Row& row : old.rows) copier.Copy(row);

  // One row for each slice and host always stays. If those alone are too much, make room rather
  // than resample again at once.
  limit_ = {std::max(limit_.rows, profile_.rows.size() * 3 / 2),
            std::max(limit_.nodes, profile_.nodes.size() * 3 / 2),
            std::max(limit_.text_bytes, text_bytes_ * 3 / 2)};
  return true;
}

RowCopier::RowCopier(const Profile& source, Accumulator& target)
    : source_(source), target_(target) {
  ForgetIndexes();
}

void RowCopier::ForgetIndexes() {
  tasks_.assign(source_.tasks.size(), kNotCopied);
  functions_.assign(source_.functions.size(), kNotCopied);
  nodes_.assign(source_.nodes.size(), kNotCopied);
  nodes_[0] = 0;
}

void RowCopier::Copy(Profile::Row row) {
  uint32_t& task = tasks_[row.task];
  if (task == kNotCopied) task = target_.InternTask(source_.tasks[row.task]);
  row.task = task;
  row.node = CopyNode(row.node);
  target_.Add(row);
}

uint32_t RowCopier::CopyFunction(uint32_t index) {
  if (functions_[index] == kNotCopied) {
    Profile::Function function = source_.functions[index];
    function.binary = target_.InternBinary(source_.binaries[function.binary]);
    functions_[index] = target_.InternFunction(std::move(function));
  }
  return functions_[index];
}

uint32_t RowCopier::CopyNode(uint32_t index) {
  for (uint32_t node = index; nodes_[node] == kNotCopied; node = source_.nodes[node].parent) {
    path_.push_back(node);
  }
  for (; !path_.empty(); path_.pop_back()) {
    const auto [parent, function] = source_.nodes[path_.back()];
    nodes_[path_.back()] = target_.InternNode(nodes_[parent], CopyFunction(function));
  }
  return nodes_[index];
}

}  // namespace profd

#include "lib/output/folded.h"

#include <algorithm>
#include <utility>

#include "lib/base/text.h"
#include "lib/query/stack_order.h"

namespace profd {
namespace {

constexpr size_t kFoldedChunk = size_t{64} << 10;

struct FoldedLine {
  uint32_t prefix_rank = 0;
  uint32_t position = 0;
  uint32_t task = 0;
  uint64_t weight = 0;

  auto key() const { return std::pair(prefix_rank, position); }
};

// The format has no quoting, so the separator is written as Printable writes other bytes.
std::string FoldedName(std::string_view name) {
  std::string text;
  for (const char c : name) {
    // Readers trim lines, and skip those that look like comments.
    const bool swallowed = text.empty() && (c == ' ' || c == '#');
    if (c == ';' || swallowed) {
      text += "\\x" + ToHex({&c, 1});
    } else {
      text += c;
    }
  }
  return text;
}

}  // namespace

Status WriteFolded(const Profile& profile, Sink& sink) {
  std::vector<std::string> prefixes;
  for (const Profile::Task& task : profile.tasks) {
    const std::string host = profile.merged ? FoldedName(profile.hosts[task.host].name) + ";" : "";
    prefixes.push_back(host + FoldedName(task.thread));
  }
  std::vector<std::string> frames;
  for (const auto& function : profile.functions) frames.push_back(";" + FoldedName(function.name));

  const StackOrder order = OrderStacks(profile, Namesakes::kJoin);
  const std::vector<uint32_t> prefix_ranks =
      RankBy(prefixes.size(), [&](uint32_t task) { return std::string_view(prefixes[task]); });
  std::vector<FoldedLine> lines;
  for (const Profile::Row& row : profile.rows) {
    if (row.event != 0) continue;
    lines.push_back({prefix_ranks[row.task], order.positions[row.node], row.task, row.weight});
  }
  std::ranges::sort(lines, {}, &FoldedLine::key);

  SampleCounter counter(profile.events.front());
  std::string text;
  std::vector<uint32_t> stack;
  for (size_t i = 0; i < lines.size();) {
    const FoldedLine& line = lines[i];
    uint64_t weight = 0;
    for (; i < lines.size() && lines[i].key() == line.key(); ++i) weight += lines[i].weight;
    const uint64_t count = counter.Count(weight);
    if (count == 0) continue;

    for (uint32_t node = line.position; node != 0; node = order.nodes[node].parent) {
      stack.push_back(order.nodes[node].function);
    }
    text += prefixes[line.task];
    for (; !stack.empty(); stack.pop_back()) text += frames[stack.back()];
    text += " " + std::to_string(count) + "\n";
    if (text.size() >= kFoldedChunk) {
      PROFD_TRY(sink.Write(text));
      text.clear();
    }
  }
  return sink.Write(text);
}

}  // namespace profd

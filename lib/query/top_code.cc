#include "lib/query/top_code.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "lib/base/units.h"
#include "lib/query/sites.h"
#include "lib/query/stack_order.h"
#include "lib/recording/name_pattern.h"

namespace profd {
namespace {

constexpr size_t kMostStackBytes = 16 * kMiB;

// Each task's place in the order of process names and scripts.
std::vector<uint32_t> RankPrograms(const Profile& profile) {
  return RankBy(profile.tasks.size(), [&](uint32_t task) {
    return std::tie(profile.tasks[task].process, profile.tasks[task].script);
  });
}

// A tally for each function name or each binary, and a last one that no function has.
class CodeTallies {
 public:
  CodeTallies(const Profile& profile, bool by_function) : profile_(profile) {
    const auto names_of = [&](uint32_t index) {
      const Profile::Function& function = profile.functions[index];
      const std::string_view binary = profile.binaries[function.binary].name;
      using Names = std::tuple<std::string_view, std::string_view, std::string_view, uint32_t>;
      return by_function ? Names(function.name, binary, function.file, function.line)
                         : Names(binary, "", "", 0);
    };
    place_of_ = RankBy(profile.functions.size(), names_of);
    tallies_.resize(place_of_.empty() ? 1 : std::ranges::max(place_of_) + 2);
    for (uint32_t function = 0; function < place_of_.size(); ++function) {
      TopTally& tally = tallies_[place_of_[function]];
      std::tie(tally.name, tally.binary, tally.file, tally.line) = names_of(function);
    }
  }

  uint32_t PlaceAt(uint32_t node) const { return place_of_[profile_.nodes[node].function]; }
  uint32_t NameTheLast(std::string_view name) {
    tallies_.back().name = name;
    return tallies_.size() - 1;
  }

  // `walk(row, charge)` calls `charge(place, is self)` for the tallies that a stack counts
  // for. Only the first call for a place counts, so recursion counts once. Call this once.
  template <typename Walk>
  std::vector<TopTally> Sum(Walk&& walk) {
    const std::vector<uint32_t> programs = RankPrograms(profile_);
    std::vector<const Profile::Row*> rows;
    for (const Profile::Row& row : profile_.rows) rows.push_back(&row);
    std::ranges::sort(rows, {}, [&](const Profile::Row* row) { return programs[row->task]; });

    // Rows come one program at a time, so one running sum finds the one that ran the most.
    struct Progress {
      const Profile::Row* last_row = nullptr;
      uint64_t of_this_program = 0;
      uint64_t most = 0;
    };
    std::vector<Progress> progress(tallies_.size());
    for (const Profile::Row* row : rows) {
      walk(*row, [&](uint32_t place, bool self) {
        Progress& seen = progress[place];
        if (seen.last_row == row) return;
        if (seen.last_row != nullptr && programs[seen.last_row->task] != programs[row->task]) {
          seen.of_this_program = 0;
        }
        seen.last_row = row;
        seen.of_this_program += row->weight;
        TopTally& tally = tallies_[place];
        tally.total += row->weight;
        if (self) {
          tally.self += row->weight;
          tally.waits.Add(profile_.tasks[row->task], row->weight);
        }
        if (seen.of_this_program <= seen.most) return;
        seen.most = seen.of_this_program;
        tally.process = profile_.tasks[row->task].process;
        tally.script = profile_.tasks[row->task].script;
      });
    }
    return std::move(tallies_);
  }

 private:
  const Profile& profile_;
  std::vector<uint32_t> place_of_;
  std::vector<TopTally> tallies_;
};

std::vector<TopTally> TallyCode(const Profile& profile, bool by_function) {
  CodeTallies tallies(profile, by_function);
  const Sites sites(profile);
  return tallies.Sum([&](const Profile::Row& row, auto&& charge) {
    const bool waits = profile.tasks[row.task].waits();
    charge(tallies.PlaceAt(sites.Of(row.node, waits)), true);
    for (uint32_t node = row.node; node != 0; node = profile.nodes[node].parent) {
      // The kernel's way to sleep is the same for most waits, and the reason says as much.
      const Profile::Function& function = profile.functions[profile.nodes[node].function];
      if (!waits || !profile.binaries[function.binary].kernel) charge(tallies.PlaceAt(node), false);
    }
  });
}

// Whether each node's function matches. That of the empty stack does not.
std::vector<bool> MatchNodes(const Profile& profile, std::string_view pattern) {
  std::vector<bool> functions;
  for (const Profile::Function& function : profile.functions) {
    functions.push_back(MatchesFunction(pattern, function.name));
  }
  std::vector<bool> nodes(profile.nodes.size());
  for (size_t node = 1; node < nodes.size(); ++node) {
    nodes[node] = functions[profile.nodes[node].function];
  }
  return nodes;
}

struct ProgramStack {
  uint32_t program = 0;
  uint32_t position = 0;  // In the StackOrder.
  uint32_t task = 0;
  uint32_t node = 0;
  uint64_t weight = 0;

  auto key() const { return std::pair(program, position); }
};

std::vector<ProgramStack> SumStacks(const Profile& profile, const StackOrder& order) {
  const std::vector<uint32_t> programs = RankPrograms(profile);
  std::vector<ProgramStack> parts;
  for (const Profile::Row& row : profile.rows) {
    parts.push_back(
        {programs[row.task], order.positions[row.node], row.task, row.node, row.weight});
  }
  std::ranges::sort(parts, {}, &ProgramStack::key);
  std::vector<ProgramStack> stacks;
  for (const ProgramStack& part : parts) {
    if (stacks.empty() || stacks.back().key() != part.key()) {
      stacks.push_back(part);
    } else {
      stacks.back().weight += part.weight;
    }
  }
  return stacks;
}

}  // namespace

std::vector<TopTally> TallyFunctions(const Profile& profile) { return TallyCode(profile, true); }

std::vector<TopTally> TallyBinaries(const Profile& profile) { return TallyCode(profile, false); }

std::vector<TopTally> TallyCallers(const Profile& profile, std::string_view pattern) {
  const std::vector<bool> matched = MatchNodes(profile, pattern);
  CodeTallies tallies(profile, true);
  const uint32_t no_caller = tallies.NameTheLast("[no caller]");
  return tallies.Sum([&](const Profile::Row& row, auto&& charge) {
    bool self = true;
    for (uint32_t node = row.node; node != 0; node = profile.nodes[node].parent) {
      const uint32_t caller = profile.nodes[node].parent;
      self = self && matched[node];
      if (!matched[node] || matched[caller]) continue;
      charge(caller == 0 ? no_caller : tallies.PlaceAt(caller), self);
    }
  });
}

std::vector<TopTally> TallyCallees(const Profile& profile, std::string_view pattern) {
  const std::vector<bool> matched = MatchNodes(profile, pattern);
  CodeTallies tallies(profile, true);
  return tallies.Sum([&](const Profile::Row& row, auto&& charge) {
    for (uint32_t node = row.node; node != 0; node = profile.nodes[node].parent) {
      if (matched[node] || !matched[profile.nodes[node].parent]) continue;
      charge(tallies.PlaceAt(node), tallies.PlaceAt(node) == tallies.PlaceAt(row.node));
    }
  });
}

HottestStacks TallyStacks(const Profile& profile, size_t limit) {
  const StackOrder order = OrderStacks(profile, Namesakes::kJoin);
  std::vector<ProgramStack> stacks = SumStacks(profile, order);
  std::ranges::stable_sort(stacks, std::greater(), &ProgramStack::weight);

  const Sites sites(profile);
  HottestStacks hottest;
  std::map<std::pair<uint32_t, uint32_t>, size_t> places;
  size_t bytes = 0;
  for (const ProgramStack& stack : stacks) {
    if (hottest.rows.size() == limit || bytes > kMostStackBytes) break;
    const uint32_t own = sites.Of(stack.node, profile.tasks[stack.task].waits());
    const Profile::Function& leaf = profile.functions[profile.nodes[own].function];
    TopTally tally{.name = leaf.name,
                   .binary = profile.binaries[leaf.binary].name,
                   .process = profile.tasks[stack.task].process,
                   .script = profile.tasks[stack.task].script,
                   .self = stack.weight,
                   .total = stack.weight};
    for (uint32_t node = stack.position; node != 0; node = order.nodes[node].parent) {
      const std::string& name = profile.functions[order.nodes[node].function].name;
      tally.frames.emplace_back(name);
      bytes += sizeof(std::string) + name.size();
    }
    std::ranges::reverse(tally.frames);
    places[stack.key()] = hottest.rows.size();
    hottest.rows.push_back(std::move(tally));
  }
  if (profile.events.front().in_threads()) {
    const std::vector<uint32_t> programs = RankPrograms(profile);
    for (const Profile::Row& row : profile.rows) {
      const auto place = places.find({programs[row.task], order.positions[row.node]});
      if (place == places.end()) continue;
      hottest.rows[place->second].waits.Add(profile.tasks[row.task], row.weight);
    }
  }
  hottest.omitted = stacks.size() - hottest.rows.size();
  return hottest;
}

}  // namespace profd

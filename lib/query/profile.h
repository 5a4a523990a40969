// Samples added up by task and stack: what every output but perf.data is made from.
#pragma once

#include <cmath>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <string_view>
#include "lib/query/slices.h"
#include "lib/recording/filter.h"

namespace profd {

inline constexpr std::string_view kUnknownName = "[unknown]";

// All strings are Printable, and numbers that name a part are positions in that part's list.
struct Profile {
  struct Event {
    std::string name;
    bool clock = false;        // Whether its weights are nanoseconds.
    double sample_weight = 1;  // Of one sample at the configured frequency.

    bool in_threads() const { return IsThreadTime(name); }
    bool in_cores() const { return clock && !in_threads(); }
  };

  struct Host {
    std::string name;
    std::map<std::string, std::string> labels;
  };

  struct Binary {
    std::string name;
    std::string path;
    std::string build_id;  // In hex.
    bool kernel = false;
    // Where the first process that was seen had it mapped, if that is known.
    uint64_t start = 0;
    uint64_t file_offset = 0;

    bool operator==(const Binary& other) const {
      return name == other.name && path == other.path && build_id == other.build_id;
    }
  };

  struct Function {
    std::string name;
    uint32_t binary = 0;
    uint64_t address = 0;  // If addresses are kept: as in Frame::offset, but inside the call.
    std::string file;      // If lines are kept, and known.
    uint32_t line = 0;
    bool inlined = false;  // If addresses are kept: it shares its address with its caller.

    bool operator==(const Function&) const = default;
  };

  // An output leaves unset what it does not tell apart.
  struct Task {
    uint32_t host = 0;
    int32_t pid = 0;
    int32_t tid = 0;
    std::string process;
    std::string thread;
    std::string cgroup;
    std::string script;
    std::string user;    // A name, or else an ID.
    std::string child;   // If the task stands for the children of a process: their name.
    std::string reason;  // Empty unless waits were read.
    std::string holder;  // "ID (NAME)"
    bool idle = false;
    Container container;

    bool waits() const { return !reason.empty() && reason != NameOf(WaitReason::kRunning); }

    bool operator==(const Task&) const = default;
  };

  // The children of one process that ran one program.
  struct ExecSource {
    std::string parent;
    std::string script;
    int32_t pid = 0;
    std::string program;

    auto operator<=>(const ExecSource&) const = default;
  };

  // Stacks form a tree. Node 0 is the empty stack, and a caller precedes its callees.
  struct Node {
    uint32_t parent = 0;
    uint32_t function = 0;
  };

  struct Row {
    uint32_t task = 0;
    uint32_t node = 0;  // Never 0.
    uint16_t event = 0;
    uint16_t slice = 0;   // 0 if rows do not tell time.
    uint16_t extent = 1;  // How many slices it is spread evenly over, from that one on.
    uint64_t samples = 0;
    uint64_t weight = 0;  // The sum of their periods.
  };

  std::vector<Event> events;
  std::vector<Host> hosts;
  std::vector<Binary> binaries;
  std::vector<Function> functions;
  std::vector<Task> tasks;
  std::vector<Node> nodes{1};
  std::vector<Row> rows;
  std::map<ExecSource, uint64_t> execs;

  bool merged = false;  // Whether it is a merge of hosts, even of one.
  Nanos wall_begin = 0;
  Nanos wall_end = 0;
  std::vector<Slice> slices;
  std::vector<Hole> wall_holes;
  std::vector<std::string> remarks;  // What its reader should know of the names.
  // What was left out as idle.
  uint64_t idle_weight = 0;
  uint32_t idle_threads = 0;
  uint64_t samples = 0;
  // Above 1, rows of fewer samples than this were resampled to bound memory. See resampling.h.
  uint64_t resolution = 1;

  // Calls visit(function index), leaf first.
  template <typename Visit>
  void ForEachFunction(uint32_t node, Visit&& visit) const {
    for (; node != 0; node = nodes[node].parent) visit(nodes[node].function);
  }
};

// "python3 api.py"
inline std::string ProgramLabel(const std::string& process, const std::string& script) {
  return script.empty() ? process : process + " " + script;
}

inline uint64_t ToSamples(uint64_t weight, const Profile::Event& event) {
  return static_cast<uint64_t>(std::llround(static_cast<double>(weight) / event.sample_weight));
}

// Turns weights into whole samples. It carries each rounding error over to the next, so that
// outputs which group the rows differently still agree on the total.
class SampleCounter {
 public:
  explicit SampleCounter(const Profile::Event& event) : event_(event) {}

  uint64_t Count(uint64_t weight) {
    weight_ += weight;
    const uint64_t count = ToSamples(weight_, event_) - counted_;
    counted_ += count;
    return count;
  }

 private:
  const Profile::Event& event_;
  uint64_t weight_ = 0;
  uint64_t counted_ = 0;
};

}  // namespace profd

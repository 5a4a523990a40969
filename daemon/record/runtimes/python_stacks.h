// Turns the records of the BPF programs into named stacks, and holds each for its sample.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <functional>
#include <variant>

#include "daemon/record/runtimes/protocol.h"
#include "daemon/record/runtimes/python_lines.h"
#include "daemon/record/runtimes/runtime_frame.h"

namespace profd {

struct PythonFrames {
  struct Frame : RuntimeFrame {
    uint64_t anchor = 0;  // As in PythonFrame.
  };

  std::vector<Frame> frames;  // Innermost first.
  bool whole = false;
  bool awaits_gil = false;
  bool each_is_a_call = false;  // From C, as before 3.11.
  bool has_unknown = false;     // A name or a file is missing.
  uint64_t absent = 0;          // As in PythonStack.
};

class PythonStacks {
 public:
  // Has the text with this key sent again, or all texts for 0.
  explicit PythonStacks(std::function<void(uint64_t key)> forget) : forget_(std::move(forget)) {}

  void Add(std::string_view record);

  // `ip` is 0 for a wait. Null if the sample has none.
  std::shared_ptr<const PythonFrames> Take(int32_t tid, Nanos time, uint64_t ip);

  // Drops the stacks whose samples have been lost.
  void Expire(Nanos drained);

 private:
  using Text = std::variant<std::string, PythonLines, RuntimeFunction>;
  using Texts = boost::unordered_flat_map<uint64_t, Text>;

  struct Held {
    Nanos time = 0;
    uint64_t ip = 0;
    std::shared_ptr<const PythonFrames> frames;
  };

  void AddStack(std::string_view record);
  void Keep(uint64_t key, Text text);
  template <typename T>
  const T* Find(uint64_t key);
  template <typename T>
  const T* FindSent(uint64_t key);
  RuntimeFunction FunctionOf(const PythonFrame& frame, bool may_add);

  const std::function<void(uint64_t)> forget_;
  const RuntimeFunction unknown_ = NewRuntimeFunction(BinaryKind::kPython, "py::[unknown]");
  // When `recent_` is full, it becomes `older_`, and all texts are sent again.
  Texts recent_;
  Texts older_;
  size_t recent_bytes_ = 0;
  boost::unordered_flat_map<int32_t, std::deque<Held>> held_;
};

}  // namespace profd

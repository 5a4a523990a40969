// What the tests of waits share: a daemon, and programs that wait in known ways.
#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "e2e/client/desk.h"

namespace profd::test {

using Json = nlohmann::json;

// A program from tests/workloads/waits, once it is ready.
class Player : public Child {
 public:
  explicit Player(const Argv& argv) : Child(argv) { EXPECT_TRUE(AwaitOutput("ready\n")) << err(); }
  Player(const std::string& program, const Argv& arguments)
      : Player(Argv{WorkloadPath(program)} + arguments) {}

  // The threads that announced the role.
  std::vector<int> All(std::string_view role) const {
    std::vector<int> ids;
    const std::string lines = out();
    for (const std::string_view line : Split(lines, '\n')) {
      const auto words = Split(line, ' ');
      if (words.size() == 2 && words[0] == role) ids.push_back(ParseInteger<int>(words[1]).value());
    }
    return ids;
  }
  int operator[](std::string_view role) const {
    Eventually([&] { return !All(role).empty(); });
    return All(role).at(0);
  }

  Argv Filter() const { return {"--pid", std::to_string(pid())}; }
};

inline bool HasFrame(const Json& thread, std::string_view function) {
  return std::ranges::any_of(thread["frames"],
                             [&](const Json& frame) { return frame == function; });
}

// Null if there is none.
inline Json Find(const Json& list, const char* field, const Json& value) {
  const auto found =
      std::ranges::find_if(list, [&](const Json& item) { return item[field] == value; });
  return found == list.end() ? Json() : *found;
}

inline std::string Epoch(Nanos wall_time) {
  return fmt::format("@{}.{:09}", wall_time / kSecond, wall_time % kSecond);
}

class Stage : public testing::Test {
 protected:
  explicit Stage(const Argv& settings = {})
      : daemon_(Argv{"sampling.frequency=99", "waits.frequency=49", "waits.max_cpu_percent=0"} +
                settings) {}

  Json Ask(const Argv& arguments) const {
    return Json::parse(OutputOf(daemon_.Profctl(arguments + Argv{"--json"})));
  }

  // The thread as `threads` shows it, as soon as it is as wanted.
  Json Await(int tid, const std::function<bool(const Json&)>& wanted) const {
    Json thread;
    EXPECT_TRUE(Eventually(
        [&] {
          thread = Find(Ask({"threads", "--tid", std::to_string(tid)})["threads"], "tid", tid);
          return !thread.is_null() && wanted(thread);
        },
        20 * kSecond))
        << thread.dump(1);
    return thread;
  }
  Json AwaitIn(int tid, std::string_view function) const {
    return Await(tid, [&](const Json& thread) {
      return thread.contains("waited") && HasFrame(thread, function);
    });
  }

  // A thread that was seen at work, such as starting others, takes ten seconds.
  void AwaitIdle(int tid) const {
    Await(tid, [](const Json& thread) { return thread["idle"] == true; });
  }

  // Lets that much time pass, and returns it as a window.
  static Argv Next(Nanos length) {
    const Nanos begin = WallNow();
    Sleep(length);
    return {"--since", Epoch(begin), "--until", Epoch(begin + length)};
  }

  Daemon daemon_;
  Desk desk_;
};

}  // namespace profd::test

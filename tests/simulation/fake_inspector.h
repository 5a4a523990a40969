#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "daemon/record/binaries/inspector.h"

namespace profd::test {

// Gives each path a build ID of its own, after as many calls of Collect as `delay` says.
class FakeInspector final : public Inspector {
 public:
  explicit FakeInspector(std::function<int()> delay = [] { return 0; })
      : delay_(std::move(delay)) {}

  static std::string BuildIdOf(const std::string& path) {
    std::string id = std::to_string(std::hash<std::string>()(path));
    id.resize(20, '.');
    return id;
  }

  void Request(const Mapping& mapping, const ProcessHandle&, bool) override {
    ++asked;
    if (mapping.binary->state != Binary::State::kUnseen) return;
    mapping.binary->state = Binary::State::kRequested;
    requests_.push_back({delay_(), mapping.binary});
  }

  bool Collect() override {
    for (auto& [delay, binary] : requests_) {
      if (delay-- > 0) continue;
      binary->state = Binary::State::kSettled;
      binary->identity = std::make_shared<Identity>(
          Identity{IdOrigin::kBuildIdNote, BuildIdOf(binary->file->path)});
    }
    return std::erase_if(requests_, [](const auto& request) { return request.first < 0; }) > 0;
  }

  uint64_t table_bytes() const override { return 0; }

  int asked = 0;

 private:
  std::function<int()> delay_;
  std::vector<std::pair<int, std::shared_ptr<Binary>>> requests_;
};

}  // namespace profd::test

#pragma once

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "lib/base/unique_fd.h"

namespace profd {

// Reads small files of the kernel. A bounded number stay open while they are in use, since opening
// one costs several times as much as reading it again.
class RecentFiles {
 public:
  explicit RecentFiles(size_t most_open);

  // Empty if it cannot be read. Valid until the next call.
  std::optional<std::string_view> Read(const std::string& path);
  std::optional<std::string_view> ReadOnce(const std::string& path);

  // Closes those that have not been read for a few rounds.
  void EndRound();

 private:
  struct Open {
    UniqueFd fd;
    uint64_t round = 0;
  };

  std::optional<std::string_view> ReadFrom(const UniqueFd& fd);

  size_t most_open_;
  uint64_t round_ = 0;
  boost::unordered_flat_map<std::string, Open> open_;
  std::array<char, 8192> text_{};
};

}  // namespace profd

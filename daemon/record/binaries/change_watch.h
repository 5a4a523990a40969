// Tells that a file is as it was without a look at it, so that running a known program again
// wakes no thread and holds up no sample.
#pragma once

#include <boost/unordered/unordered_flat_set.hpp>
#include <mutex>
#include <set>

#include "daemon/record/binaries/mapped_file.h"
#include "lib/base/clock.h"
#include "lib/base/unique_fd.h"

namespace profd {

class ChangeWatch {
 public:
  static constexpr int kUnwatched = -1;

  ChangeWatch();

  // Starts to watch a file that still has this settled stamp. kUnwatched if it has not, or if a
  // change might go unnoticed. For any thread that may block on the file.
  int Add(int path_fd, const FileStamp& stamp);

  // Whether a watch that was asked for after `since` had seen no change by `time`, which is past.
  // For the recording thread.
  bool Unchanged(int watch, Nanos since, Nanos time);

 private:
  void ReadEvents();

  const UniqueFd inotify_;

  std::mutex added_mutex_;
  std::set<int> added_;  // The kernel numbers them in rising order.

  boost::unordered_flat_set<int> ended_;
  Nanos read_at_ = 0;
  Nanos forgot_at_ = 0;  // Any earlier watch may have ended.
};

}  // namespace profd

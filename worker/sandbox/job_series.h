// Starting and ending a process costs more than reading a small file. So the jobs that read one
// file may follow each other in one process, which learns nothing by that.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "worker/sandbox/job_process.h"

namespace profd {

class JobTurn;

// Thread-safe. A process that waits for the next turn holds no file, and ends with the series.
class JobSeries : public std::enable_shared_from_this<JobSeries> {
 public:
  // Comes after every turn so far.
  std::shared_ptr<JobTurn> NewTurn();

 private:
  friend class JobTurn;

  std::mutex mutex_;
  std::condition_variable turn_ended_;
  int turns_ = 0;
  std::set<int> open_turns_;
  std::optional<worker::JobProcess> idle_;
  bool lent_ = false;
};

// One job's place in a series. Dropping it gives up that place.
class JobTurn {
 public:
  JobTurn(std::shared_ptr<JobSeries> series, int number)
      : series_(std::move(series)), number_(number) {}
  JobTurn(const JobTurn&) = delete;
  ~JobTurn() { End(std::nullopt); }

  // Waits a moment for earlier turns, and takes the process that they left, if any.
  std::optional<worker::JobProcess> Begin();
  void End(std::optional<worker::JobProcess> left);

 private:
  const std::shared_ptr<JobSeries> series_;
  const int number_;
  bool borrowed_ = false;
};

}  // namespace profd

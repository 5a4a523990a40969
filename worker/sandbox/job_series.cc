#include "worker/sandbox/job_series.h"

#include <utility>

namespace profd {
namespace {

// Then a job gets a process of its own, so that a slow job never holds up the next.
constexpr auto kPatience = std::chrono::milliseconds(100);

}  // namespace

std::shared_ptr<JobTurn> JobSeries::NewTurn() {
  const std::lock_guard lock(mutex_);
  open_turns_.insert(++turns_);
  return std::make_shared<JobTurn>(shared_from_this(), turns_);
}

std::optional<worker::JobProcess> JobTurn::Begin() {
  JobSeries& series = *series_;
  std::unique_lock lock(series.mutex_);
  const auto is_next = [&] {
    return series.open_turns_.lower_bound(number_) == series.open_turns_.begin();
  };
  series.turn_ended_.wait_for(lock, kPatience,
                              [&] { return is_next() || (!series.idle_ && !series.lent_); });
  if (!is_next() || !series.idle_) return std::nullopt;
  borrowed_ = series.lent_ = true;
  return std::exchange(series.idle_, std::nullopt);
}

void JobTurn::End(std::optional<worker::JobProcess> left) {
  JobSeries& series = *series_;
  const std::lock_guard lock(series.mutex_);
  if (std::exchange(borrowed_, false)) series.lent_ = false;
  if (left) series.idle_ = std::move(left);
  if (series.open_turns_.erase(number_) > 0) series.turn_ended_.notify_all();
}

}  // namespace profd

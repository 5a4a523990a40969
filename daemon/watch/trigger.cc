#include "daemon/watch/trigger.h"

#include <fmt/core.h>

#include <utility>

#include "lib/base/text.h"

namespace profd {
namespace {

// Five readings a second apart may span a little under five seconds.
constexpr Nanos kTimerSlack = 100 * kMillisecond;

std::string Describe(const TriggerConfig& config, const Reading& reading) {
  constexpr size_t kLongestTriggerPath = 512;
  const std::string place =
      reading.cgroup.empty()
          ? "on the host"
          : "in cgroup " + Printable(reading.cgroup.substr(0, kLongestTriggerPath));
  if (config.when == TriggerKind::kOomKill) {
    return fmt::format("the OOM killer ended {:.0f} {} {}", *reading.value,
                       *reading.value > 1 ? "processes" : "process", place);
  }
  const std::string lasting =
      config.sustained > 0 ? " for " + FormatDuration(config.sustained) : "";
  if (config.when == TriggerKind::kBlocked) {
    return fmt::format("{:.0f} {} stuck on a lock or the disk {}, more than {}{}", *reading.value,
                       *reading.value > 1 ? "threads were" : "thread was", place, config.above,
                       lasting);
  }
  constexpr std::string_view kSubjects[] = {"CPU use", "CPU pressure", "memory pressure",
                                            "I/O pressure", "CPU throttling"};
  return fmt::format("{} {} was {:.0f}%, above {}%{}", kSubjects[static_cast<size_t>(config.when)],
                     place, *reading.value, config.above, lasting);
}

}  // namespace

std::string_view NameOf(TriggerState state) {
  constexpr std::string_view kNames[] = {"armed", "cooling_down", "waiting", "unsupported"};
  return kNames[static_cast<size_t>(state)];
}

Trigger::Trigger(TriggerConfig config, std::optional<Now> last_fired)
    : status_{.config = std::move(config), .last_fired_wall = last_fired ? last_fired->wall : 0},
      last_fired_(last_fired) {}

void Trigger::Reconfigure(TriggerConfig config) {
  status_.config = std::move(config);
  above_for_ = 0;
  held_ = false;
}

bool Trigger::CoolingDown(Now now) const {
  return last_fired_ && now.monotonic - last_fired_->monotonic < status_.config.cooldown;
}

bool Trigger::ConditionHolds(const Reading& reading, Nanos now) {
  const TriggerConfig& config = status_.config;
  const Nanos elapsed = now - std::exchange(last_reading_, now).value_or(now);
  if (config.when == TriggerKind::kOomKill) return reading.value.value_or(0) > 0;
  const bool above = reading.value && (*reading.value > config.above || *reading.value >= 100);
  above_for_ = above ? above_for_ + elapsed : 0;
  return above && above_for_ + kTimerSlack >= config.sustained;
}

std::optional<CaptureRequest> Trigger::Update(const Reading& reading, Now now) {
  const TriggerConfig& config = status_.config;
  const bool holds = ConditionHolds(reading, now.monotonic);
  const bool began = !std::exchange(held_, holds) && holds;
  std::optional<CaptureRequest> request;
  if (holds && !CoolingDown(now)) {
    last_fired_ = now;
    status_.last_fired_wall = now.wall;
    ++status_.fired_total;
    request = {.window = {.last = config.before, .after = config.after},
               .now = now,
               .details = {.cause = CaptureCause::kTrigger,
                           .trigger = config.name,
                           .reason = Describe(config, reading)}};
  } else if (began) {
    ++status_.suppressed_total;
  }
  status_.value = reading.value;
  status_.problem = reading.problem;
  status_.state = reading.state == TriggerState::kArmed && CoolingDown(now)
                      ? TriggerState::kCoolingDown
                      : reading.state;
  return request;
}

}  // namespace profd

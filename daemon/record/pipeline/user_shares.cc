#include "daemon/record/pipeline/user_shares.h"

#include <algorithm>
#include <utility>

namespace profd {
namespace {

// Of the affordable rate, for all who are limited together.
constexpr double kSharedPart = 1.0 / 3;
// An ordinary sample takes about 10 bytes. This much is allowed for ever, with a large burst.
constexpr double kLastingBytesPerSample = 64;
// The CPUs limit the number of samples, but a user can have any number of waits.
constexpr double kLastingBytesPerWait = 8;
// No ordinary program takes this much for longer than its first stacks in a segment.
constexpr double kSpikeBytesPerSample = 256;
constexpr double kSpikeBurst = 96 * kKiB;
constexpr double kBytesPerReducedSample = 8;
// Above this it is not callers that take the room, but ever new files.
constexpr double kMostBytesWithoutCallers = 128;
constexpr double kFramesPerSample = 128;
constexpr double kFramesBurst = 16384;
constexpr Nanos kStrainLasts = kMinute;
constexpr Nanos kCountsAsLimitedFor = 10 * kSecond;
constexpr Nanos kLossesJoinWithin = kSecond;

bool KeepsHistory(const Config& config) {
  return config.history.disk > 0 && config.history.max_age > 0;
}

}  // namespace

RawSample Reduced(RawSample sample, Detail detail) {
  if (detail == Detail::kWhole) return sample;
  sample.registers = sample.stack = {};
  sample.kernel_chain = sample.kernel_chain.substr(0, sizeof(uint64_t));
  sample.user_chain =
      sample.user_chain.substr(0, detail == Detail::kNoCallers ? sizeof(uint64_t) : 0);
  return sample;
}

double AffordableRate(const Config& config) {
  const double buffer =
      static_cast<double>(config.buffer.memory) / ToSeconds(config.buffer.max_age);
  if (!KeepsHistory(config)) return buffer;
  return std::min(buffer,
                  static_cast<double>(config.history.disk) / ToSeconds(config.history.max_age));
}

void UserShares::Configure(const Config& config) {
  rate_ = AffordableRate(config);
  const uint64_t room = KeepsHistory(config) ? std::min(config.buffer.memory, config.history.disk)
                                             : config.buffer.memory;
  burst_ = static_cast<double>(room) / 8;
}

void UserShares::NoteStrain(Nanos now) { strained_until_ = now + kStrainLasts; }

void UserShares::Charge(const UsageByUser& usage, Nanos now) {
  if (!configured()) return;
  now = std::max(now, charged_);
  const double earned = ToSeconds(now - std::exchange(charged_, now)) * rate_ * kSharedPart /
                        static_cast<double>(std::max<size_t>(limited_, 1));
  // A new account has earned nothing yet, however long ago the last call was.
  for (auto& [user, account] : accounts_) {
    const auto added = usage.find(user);
    Update(account, added != usage.end() ? added->second : UserUsage(), earned, now);
  }
  for (const auto& [user, added] : usage) {
    if (const auto [account, is_new] = accounts_.try_emplace(user); is_new) {
      Update(account->second, added, 0, now);
    }
  }
  const auto is_limited = [now](const auto& entry) { return entry.second.limited_until > now; };
  limited_ = std::ranges::count_if(accounts_, is_limited);
  std::erase_if(accounts_, [&](const auto& entry) {
    const Account& account = entry.second;
    return account.bytes + account.spike_bytes + account.frames == 0 && !is_limited(entry);
  });
}

void UserShares::Update(Account& account, const UserUsage& usage, double earned, Nanos now) const {
  const auto samples = static_cast<double>(usage.samples);
  const double reduced = std::min(static_cast<double>(std::exchange(account.reduced, 0)), samples);
  const double whole = samples - reduced;
  const auto spend = [](double& spent, double cost) { spent = std::max(spent + cost, 0.0); };
  const auto waits = static_cast<double>(usage.waits);
  const double allowed = (samples - waits) * kLastingBytesPerSample + waits * kLastingBytesPerWait;
  spend(account.bytes, usage.bytes - std::max(earned, allowed));
  spend(account.spike_bytes,
        usage.bytes - earned - whole * kSpikeBytesPerSample - reduced * kBytesPerReducedSample);
  spend(account.frames, static_cast<double>(usage.frames) - samples * kFramesPerSample);
  if (now >= strained_until_) account.frames = 0;

  if (account.bytes <= burst_ && account.spike_bytes <= kSpikeBurst &&
      account.frames <= kFramesBurst) {
    account.detail = Detail::kWhole;
    return;
  }
  account.limited_until = now + kCountsAsLimitedFor;
  const bool leaves_are_dear =
      whole == 0 && usage.bytes > kKiB + reduced * kMostBytesWithoutCallers;
  account.detail =
      std::max(account.detail, leaves_are_dear ? Detail::kNoMappings : Detail::kNoCallers);
}

Detail UserShares::DetailFor(uint32_t user) const {
  if (limited_ == 0) return Detail::kWhole;
  const auto account = accounts_.find(user);
  return account != accounts_.end() ? account->second.detail : Detail::kWhole;
}

void UserShares::NoteReduced(uint32_t user, Nanos time) {
  ++accounts_[user].reduced;
  NoteLoss(user, time);
}

void UserShares::NoteLoss(uint32_t user, Nanos time) {
  Loss& loss = losses_[user];
  const bool goes_on = loss.end != 0 && time - loss.end < kLossesJoinWithin;
  loss.begin = std::min({loss.begin, time, goes_on ? loss.end : time});
  loss.end = std::max(loss.end, time + 1);
}

std::vector<Hole> UserShares::TakeHoles() {
  std::vector<Hole> holes;
  for (auto& [user, loss] : losses_) {
    if (loss.begin == kNever) continue;
    holes.push_back({HoleCause::kUserShare, std::exchange(loss.begin, kNever), loss.end, -1, user});
  }
  std::erase_if(losses_, [this](const auto& entry) {
    return charged_ - entry.second.end > kLossesJoinWithin;
  });
  return holes;
}

}  // namespace profd

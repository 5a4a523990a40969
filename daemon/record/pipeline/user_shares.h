#pragma once

#include <map>
#include <vector>

#include "daemon/config/config.h"
#include "daemon/record/rings/record.h"
#include "lib/recording/usage_meter.h"

namespace profd {

// How much of a sample is kept. Its time, weight, thread and cgroup always are.
enum class Detail : uint8_t { kWhole, kNoCallers, kNoMappings };

RawSample Reduced(RawSample sample, Detail detail);

// The bytes a second at which the buffer and the history both reach back as far as they should.
double AffordableRate(const Config& config);

// Keeps one user's stacks from pushing out everyone's recording, and from using up the CPU limit.
// Being busy is no offence: each sample earns what an ordinary one costs, several times over. A
// user who spends more than that and a part of the affordable rate loses detail until it is repaid.
// Root has no share to exceed.
class UserShares {
 public:
  // Until this is called, there are no limits.
  void Configure(const Config& config);
  bool configured() const { return rate_ > 0; }

  // Samples cost more CPU than they may. For a while, very deep stacks count against their user.
  void NoteStrain(Nanos now);

  void Charge(const UsageByUser& usage, Nanos now);

  Detail DetailFor(uint32_t user) const;

  // For each sample that was stored with less than kWhole.
  void NoteReduced(uint32_t user, Nanos time);
  // For one that lacks something else, for its user's sake.
  void NoteLoss(uint32_t user, Nanos time);
  std::vector<Hole> TakeHoles();

 private:
  // Each is what has been spent and not yet earned back.
  struct Account {
    double bytes = 0;
    double spike_bytes = 0;
    double frames = 0;
    uint64_t reduced = 0;  // Samples, since the last Charge.
    Detail detail = Detail::kWhole;
    Nanos limited_until = 0;
  };
  struct Loss {
    Nanos begin = kNever;  // Of what is not declared yet.
    Nanos end = 0;
  };

  void Update(Account& account, const UserUsage& usage, double earned, Nanos now) const;

  double rate_ = 0;
  double burst_ = 0;
  Nanos charged_ = 0;
  Nanos strained_until_ = 0;
  size_t limited_ = 0;  // Users, now or lately.
  std::map<uint32_t, Account> accounts_;
  std::map<uint32_t, Loss> losses_;
};

}  // namespace profd

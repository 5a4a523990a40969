#include "daemon/record/pipeline/describer.h"

#include "daemon/record/process/users.h"

namespace profd {
namespace {

enum DescriberLane : uint8_t { kProcesses, kUserNames };

// A lane takes twice as many threads once some are stuck, which is all of a user's share.
constexpr LanePool::Limits kDescriberLimits{
    .queued_per_lane = Describer::kBurst, .queued = 8 * Describer::kBurst, .running_per_lane = 4};
constexpr Nanos kNameLifetime = kMinute;

}  // namespace

Describer::Describer(SystemRoots roots, ProcessModel& model, std::shared_ptr<CpuBudget> budget)
    : roots_(std::move(roots)),
      model_(model),
      readers_("profd-describe", kDescriberLimits, std::move(budget)) {}

void Describer::Advance(Nanos drained) {
  now_ = drained;
  readers_.MergeUntil(drained);
  for (const DescriptionRequest& request : model_.TakeWantedDescriptions()) Read(request);
  if (drained < next_tick_) return;
  next_tick_ = drained + kSecond;
  readers_.Tick();
  quota_.ForgetRepaid(drained);
  // A name that could not be had is asked for again, for as long as a process lacks it.
  for (auto& [uid, user] : names_) {
    const bool lacked = !user.name->known && user.name.use_count() > 1;
    if (lacked && drained - user.asked > kNameLifetime) LookUp(uid, user);
  }
  std::erase_if(names_,
                [&](const auto& entry) { return drained - entry.second.asked > kNameLifetime; });
}

void Describer::Read(const DescriptionRequest& request) {
  const int32_t pid = request.key.pid;
  if (under_way_.contains(pid)) return;
  const std::optional<uint32_t> account = AccountOf(pid, roots_.proc);
  if (!account || !quota_.Admit(*account, request.needed, now_)) return;
  const auto read = [this, roots = roots_, request]() -> ProcReaders::Merge {
    return [this, description = Describe(roots, request)] {
      under_way_.erase(description.key.pid);
      model_.MergeDescription(description, description.uid ? NameOf(*description.uid) : nullptr);
    };
  };
  if (!readers_.Submit(kProcesses, read, *account)) return;
  under_way_.insert(pid);
  model_.Find(pid)->being_described = true;
}

std::shared_ptr<const LateName> Describer::NameOf(uint32_t uid) {
  UserName& user = names_[uid];
  if (!user.name) {
    user.name = std::make_shared<LateName>();
    LookUp(uid, user);
  }
  return user.name;
}

// On a lane of its own, so that a directory server that is down costs only the names.
void Describer::LookUp(uint32_t uid, UserName& user) {
  user.asked = now_;
  readers_.Submit(kUserNames,
                  [roots = roots_, uid, wanted = std::weak_ptr(user.name)]() -> ProcReaders::Merge {
                    return [wanted, text = LookUpUserName(roots, uid)] {
                      if (const auto name = wanted.lock(); name && text && !name->known)
                        *name = {true, *text};
                    };
                  });
}

}  // namespace profd

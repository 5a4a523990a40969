// Keeps each process's traits. A reading names a process only by its pid, so it counts only if the
// records show that the same program had that pid from its start to its end.

#include <algorithm>

#include "daemon/record/process/cgroups.h"
#include "daemon/record/process/model.h"
#include "daemon/record/process/users.h"

namespace profd {
namespace {

constexpr Nanos kBetweenReadings = kSecond;
// No record tells of a change of user, so a process that is sampled is checked for one.
constexpr Nanos kBetweenReviews = 200 * kMillisecond;
constexpr Nanos kBetweenCalmReviews = 5 * kSecond;

constexpr uint8_t kMostRetries = 3;

bool LacksDetails(const Process& process) {
  const Traits& traits = *process.traits;
  return traits.credentials() == nullptr || !traits.script->known || process.script_in_doubt;
}

void InheritUser(Traits& heir, const Process& from, Nanos time) {
  const Traits& traits = *from.traits;
  // A reading that has yet to begin will say nothing of this moment.
  const bool own = traits.own->uid || (from.being_described && traits.credentials() == nullptr);
  heir.inherited = own ? traits.own : traits.inherited;
  heir.inherited_at = own ? time : traits.inherited_at;
}

}  // namespace

void ProcessModel::InheritAtFork(Process& child, const Process& parent, Nanos time) {
  if (Trusts(parent)) {
    Traits& traits = *child.traits;
    InheritUser(traits, parent, time);
    traits.script = parent.traits->script;
    traits.parent_name = parent.name;
    traits.parent_script = parent.traits->script;
    child.exec_name = parent.exec_name;
    child.script_in_doubt = parent.script_in_doubt;
  }
  if (child.traits->credentials() == nullptr) WantDescription(child, time, false);
}

void ProcessModel::InheritAtExec(Process& process, const Process& old, Nanos time) {
  if (Trusts(old)) {
    InheritUser(*process.traits, old, time);
    process.traits->parent_name = old.traits->parent_name;
    process.traits->parent_script = old.traits->parent_script;
  }
  WantDescription(process, time, false);
}

std::shared_ptr<Process> ProcessModel::ParentOf(const Process& process) const {
  const auto found = processes_.find(process.parent_pid);
  return found != processes_.end() && found->second->born <= process.born ? found->second : nullptr;
}

void ProcessModel::LinkParent(Process& process) {
  Traits& traits = *process.traits;
  const std::shared_ptr<Process> parent = traits.parent_script ? nullptr : ParentOf(process);
  if (parent == nullptr || !Trusts(*parent) || parent->name.empty()) return;
  traits.parent_name = parent->name;
  traits.parent_script = parent->traits->script;
}

// What is stored keeps the old traits. New threads make later samples take the new ones.
Traits& ProcessModel::RenewTraits(Process& process) {
  process.traits = std::make_shared<Traits>(*process.traits);
  for (const int32_t tid : process.tids) {
    std::shared_ptr<const Thread>& thread = threads_.at(tid).thread;
    thread = std::make_shared<Thread>(
        Thread{++serials_, tid, thread->name, thread->process, thread->renamed});
  }
  return *process.traits;
}

void ProcessModel::ForgetUser(Process& process, Nanos time) {
  Traits& traits =
      process.traits->credentials() != nullptr ? RenewTraits(process) : *process.traits;
  traits.since = time;
  traits.own = std::make_shared<Credentials>();
  traits.inherited = nullptr;
  process.description_due = 0;
  WantDescription(process, time, false);
}

void ProcessModel::Review(Process& process, Nanos time, const std::string& proc) {
  if (const Credentials* user = process.traits->credentials(); user && process.ended == kNever) {
    const std::optional<uint32_t> owner = OwnerOf(process.key.pid, proc);
    if (owner && owner != user->uid) ForgetUser(process, time);
  }
  LinkParent(process);
  const Traits& traits = *process.traits;
  const Credentials* user = traits.credentials();
  const bool lacking = LacksDetails(process);
  if (lacking) WantDescription(process, time, true);
  if (traits.parent_script && !traits.parent_script->known) {
    if (const auto parent = ParentOf(process)) WantDescription(*parent, time, true);
  }
  const bool is_kernels = process.space.size() == 0;
  const bool calm = !lacking && (user->fixed_since != kNever || is_kernels);
  process.review_due = time + (calm ? kBetweenCalmReviews : kBetweenReviews);
}

void ProcessModel::WantDescription(Process& process, Nanos time, bool needed) {
  // One that is only new may have been passed over.
  const bool promoted = needed && !std::exchange(process.description_needed, true);
  if (time < process.description_due && !promoted) return;
  process.description_due = time + kBetweenReadings;
  undescribed_.push_back(process.key.pid);
}

std::vector<DescriptionRequest> ProcessModel::TakeWantedDescriptions() {
  std::ranges::sort(undescribed_);
  undescribed_.erase(std::ranges::unique(undescribed_).begin(), undescribed_.end());
  std::vector<DescriptionRequest> requests;
  for (const int32_t pid : std::exchange(undescribed_, {})) {
    const Process* process = Find(pid);
    if (process == nullptr || process->ended != kNever || !Trusts(*process)) continue;
    requests.push_back({process->key, HandleFor(*process, pid).tid,
                        process->exec_name.empty() ? process->name : process->exec_name,
                        !process->traits->script->known || process->script_in_doubt,
                        process->description_needed, process->has_run});
  }
  return requests;
}

void ProcessModel::MergeDescription(const Description& description,
                                    std::shared_ptr<const LateName> user) {
  Process* process = Find(description.key.pid);
  if (process == nullptr) return;
  if (process->key == description.key) MergeReading(*process, description, std::move(user));
  // The reading came within an exec, or was of the program before, and kept a later one from
  // starting. A process that now sleeps has no further sample to ask again.
  if (process->description_needed && LacksDetails(*process) &&
      process->description_retries < kMostRetries) {
    ++process->description_retries;
    undescribed_.push_back(process->key.pid);
  }
}

void ProcessModel::MergeReading(Process& process, const Description& description,
                                std::shared_ptr<const LateName> user) {
  process.being_described = false;
  if (!description.uid || !Trusts(process) || process.ended <= description.ended ||
      description.began < std::max(blind_until_, process.traits->since)) {
    return;
  }
  LinkParent(process);
  if (description.script) MergeScript(process, *description.script);
  if (!description.cgroup.empty()) process.described_cgroup = CgroupForPath(description.cgroup);

  const Credentials* before = process.traits->credentials();
  if (before != nullptr && before->uid == description.uid) {
    user = before->name;
  } else if (before != nullptr) {
    RenewTraits(process).own = std::make_shared<Credentials>();
  }
  Credentials& own = *process.traits->own;
  own = {description.uid, std::move(user),
         std::min(own.fixed_since, description.uid_is_fixed ? description.ended : kNever)};
}

void ProcessModel::MergeScript(Process& process, const std::string& script) {
  LateName& known = *process.traits->script;
  const bool in_doubt = std::exchange(process.script_in_doubt, false);
  if (!known.known) {
    known = {true, script};
  } else if (script != known.text && (in_doubt || !script.empty())) {
    RenewTraits(process).script = std::make_shared<LateName>(LateName{true, script});
  }
}

}  // namespace profd

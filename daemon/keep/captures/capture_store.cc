#include "daemon/keep/captures/capture_store.h"

#include <algorithm>
#include <set>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/rfc3339.h"
#include "lib/base/shortage.h"
#include "lib/base/text.h"

namespace profd {
namespace {

constexpr size_t kMostWarnings = 5;
constexpr size_t kMostEvictionsNamed = 30;  // At once, as when a reload lowers a limit.

std::string WarningFor(const Error& error) {
  return fmt::format("captures: {}. It is left as it is and not listed; {}", error.message,
                     IsNewerFormat(error) ? "upgrade profd to read it" : "repair it and restart");
}

std::string ReasonFor(Eviction::Limit limit, const CapturesConfig& config) {
  if (limit == Eviction::kCount) return fmt::format("the limit of {} was reached", kMaxCaptures);
  return limit == Eviction::kAge
             ? fmt::format("captures.max_age ({}) was reached", FormatDuration(config.max_age))
             : fmt::format("captures.disk ({}) was reached", FormatSize(config.disk));
}

void LogEvictions(const std::vector<Eviction>& evictions, const CapturesConfig& config) {
  std::map<Eviction::Limit, size_t> unnamed;
  for (size_t place = 0; const auto& [capture, limit] : evictions) {
    const bool named = place++ < kMostEvictionsNamed;
    Log(named ? LogLevel::kInfo : LogLevel::kDebug, "captures: evicted {} ({}, from {}): {}",
        capture->id, capture->trigger_name(), Rfc3339(capture->wall_begin()),
        ReasonFor(limit, config));
    if (!named) ++unnamed[limit];
  }
  for (const auto& [limit, count] : unnamed) {
    Log(LogLevel::kInfo, "captures: evicted {} more: {}", count, ReasonFor(limit, config));
  }
}

}  // namespace

CaptureStore::CaptureStore(const std::string& state_dir, Disk& disk, CapturesConfig config,
                           std::function<Nanos()> clock)
    : directory_(JoinPath(state_dir, "captures")),
      disk_(disk),
      clock_(std::move(clock)),
      ages_(JoinPath(state_dir, "captures.ages"), disk, clock_),
      config_(std::move(config)) {
  if (const Status loaded = LoadIfNeeded(); !loaded.ok()) {
    Log(LogLevel::kWarning, "captures: {}", loaded.error().message);
  }
}

Status CaptureStore::LoadIfNeeded() {
  const std::lock_guard loading(load_mutex_);
  if (const std::lock_guard lock(mutex_); loaded_.ok()) return {};
  const Status loaded = Load();
  const std::lock_guard lock(mutex_);
  loaded_ =
      loaded.ok() ? loaded : loaded.error().Within("the stored captures cannot be read for now");
  return loaded_;
}

// All or nothing, since the limits and the idempotency keys are about all captures.
Status CaptureStore::Load() {
  std::map<std::string, Entry> entries;
  std::vector<Garbage> garbage;
  std::vector<Error> problems;
  const auto names = ListDirectory(directory_);
  if (!names.ok() && IsShortage(names.error())) return names.error();
  const bool all_named = names.ok() || names.error().code == Code::kNotFound;
  if (!all_named) problems.push_back(names.error());
  std::set<std::string> ids;
  for (const std::string& id : names.value_or({})) {
    if (!IsCaptureId(id)) continue;
    if (auto record = FilesOf(id).ReadRecord(); record.ok()) {
      entries[id] = {.record = *std::move(record), .listed = true};
    } else if (IsShortage(record.error())) {
      return record.error();
    } else if (record.error().code == Code::kNotFound) {
      garbage.push_back({id});
      continue;
    } else {
      problems.push_back(record.error());
    }
    ids.insert(id);
  }
  PROFD_TRY(ages_.Load());
  if (all_named) ages_.KeepOnly([&](const std::string& id) { return ids.contains(id); });
  for (const auto& [id, entry] : entries) ages_.SetBirth(id, ages_.BirthOf(id));

  for (const Garbage& folder : garbage) {
    Log(LogLevel::kInfo, "captures: deleting {}, which was left half made or half deleted",
        folder.id);
  }
  const std::lock_guard lock(mutex_);
  for (const Error& problem : problems) {
    LogLine(LogLevel::kWarning, WarningFor(problem));
    if (warnings_.size() < kMostWarnings) warnings_.push_back(WarningFor(problem));
  }
  entries_ = std::move(entries);
  garbage_ = std::move(garbage);
  return {};
}

std::vector<const Capture*> CaptureStore::Listed() const {
  std::vector<const Capture*> listed;
  for (const auto& [id, entry] : entries_) {
    if (entry.listed) listed.push_back(&entry.record.capture);
  }
  std::ranges::stable_sort(listed, {}, [](const Capture* c) { return c->created.wall; });
  return listed;
}

// The wall clock only orders those that the ledger first met together.
RetentionInput CaptureStore::Retained() const {
  RetentionInput input{Listed(), config_, [this, now = clock_()](const Capture& capture) {
                         return now - ages_.BirthOf(capture.id);
                       }};
  std::ranges::stable_sort(input.captures, {},
                           [&](const Capture* capture) { return ages_.BirthOf(capture->id); });
  return input;
}

const CaptureStore::Entry* CaptureStore::WithKey(const std::string& key) const {
  if (key.empty()) return nullptr;
  for (const auto& [id, entry] : entries_) {
    const Capture& capture = entry.record.capture;
    if (capture.details.idempotency_key == key && capture.state != CaptureState::kFailed) {
      return &entry;
    }
  }
  return nullptr;
}

CaptureStore::Draft CaptureStore::DraftOf(Entry& entry) {
  entry.drafted = true;
  return {std::make_unique<CaptureRecord>(entry.record).release(), EndDraft{this}};
}

void CaptureStore::Discard(const std::string& id) {
  ages_.Forget(id);
  garbage_.push_back({id, entries_.at(id).pin});
  entries_.erase(garbage_.back().id);
  changed_.notify_all();
}

void CaptureStore::EndDraft::operator()(CaptureRecord* record) const {
  const std::unique_ptr<CaptureRecord> owned(record);
  std::unique_lock lock(store->mutex_);
  store->changed_.notify_all();
  const auto entry = store->entries_.find(record->capture.id);
  if (entry == store->entries_.end()) return;
  entry->second.drafted = false;
  if (entry->second.listed) return;
  store->Discard(record->capture.id);
  lock.unlock();
  store->DeleteGarbage();
}

Result<CaptureStore::Begun> CaptureStore::Begin(Capture capture) {
  PROFD_TRY(LoadIfNeeded());
  std::unique_lock lock(mutex_);
  // A twin that is still being made may yet fail.
  const Entry* twin = nullptr;
  changed_.wait(lock, [&] {
    twin = WithKey(capture.details.idempotency_key);
    return twin == nullptr || twin->listed;
  });
  if (twin != nullptr) return Begun{nullptr, twin->record.capture};

  if (config_.disk == 0) {
    return Error{Code::kFailedPrecondition, "captures are turned off; set captures.disk"};
  }
  const size_t pending = std::ranges::count_if(entries_, [&](const auto& entry) {
    const Capture& other = entry.second.record.capture;
    return other.state == CaptureState::kPending && other.manual() == capture.manual();
  });
  if (pending >= kMaxPendingCaptures) {
    return Error{
        Code::kResourceExhausted,
        fmt::format("{} captures are pending; wait for some to end, or remove them", pending)};
  }
  do {
    capture.id = NewCaptureId(capture.created.wall);
  } while (entries_.contains(capture.id));
  Entry& entry = entries_[capture.id];
  entry.record.capture = std::move(capture);
  return Begun{DraftOf(entry)};
}

CaptureStore::Draft CaptureStore::Edit(const std::string& id) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !entries_.contains(id) || !entries_.at(id).drafted; });
  return entries_.contains(id) ? DraftOf(entries_.at(id)) : nullptr;
}

Status CaptureStore::Commit(const Draft& draft) {
  PROFD_TRY(FilesOf(draft->capture.id).WriteRecord(*draft));
  Show(draft);
  Tidy(draft->capture.id);
  return {};
}

void CaptureStore::Show(const Draft& draft) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_.at(draft->capture.id);
  if (entry.record.capture.state == CaptureState::kPending) {
    ages_.SetBirth(draft->capture.id, clock_());
  }
  entry.record = *draft;
  entry.listed = true;
  changed_.notify_all();
}

void CaptureStore::ShowError(const std::string& id, const std::string& error) {
  const std::lock_guard lock(mutex_);
  if (entries_.contains(id)) entries_.at(id).record.capture.error = error;
}

uint64_t CaptureStore::RoomFor(const Capture& capture) const {
  const std::lock_guard lock(mutex_);
  return profd::RoomFor(capture, Retained());
}

Result<CaptureStore::Pinned> CaptureStore::Find(const std::string& id) const {
  const std::string prefix(Trim(id));
  if (prefix.empty())
    return Error{Code::kInvalidArgument, "name a capture; `profctl list` has them"};
  const std::lock_guard lock(mutex_);
  PROFD_TRY(loaded_);
  const Entry* found = nullptr;
  for (auto next = entries_.lower_bound(prefix);
       next != entries_.end() && next->first.starts_with(prefix); ++next) {
    if (!next->second.listed) continue;
    if (found != nullptr) {
      return Error{Code::kInvalidArgument,
                   fmt::format("\"{}\" starts several IDs, such as {} and {}; give more of it",
                               prefix, found->record.capture.id, next->first)};
    }
    found = &next->second;
  }
  if (found == nullptr) {
    return Error{Code::kNotFound,
                 fmt::format("there is no capture \"{}\"; `profctl list` shows those that are kept",
                             Printable(prefix.substr(0, kMaxKeyBytes)))};
  }
  return Pinned{found->record, found->pin};
}

Result<Capture> CaptureStore::Remove(const std::string& id) {
  std::string whole_id;
  {
    PROFD_ASSIGN(const Pinned found, Find(id));
    whole_id = found.record.capture.id;
  }
  const Draft draft = Edit(whole_id);
  if (!draft) return Error{Code::kNotFound, "capture " + whole_id + " has just been removed"};
  PROFD_TRY(FilesOf(whole_id).RemoveRecord());
  {
    const std::lock_guard lock(mutex_);
    Discard(whole_id);
  }
  DeleteGarbage();
  return draft->capture;
}

void CaptureStore::ForEach(const std::function<void(const Capture&)>& visit) const {
  const std::lock_guard lock(mutex_);
  for (const Capture* capture : Listed()) visit(*capture);
}

void CaptureStore::AwaitChange(Nanos limit) const {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::nanoseconds(limit));
}

void CaptureStore::Reconfigure(const CapturesConfig& config) {
  const std::lock_guard lock(mutex_);
  config_ = config;
}

bool CaptureStore::Tidy(const std::string& newcomer) {
  if (!LoadIfNeeded().ok()) return false;
  bool done = true;
  {
    const std::lock_guard lock(mutex_);
    const auto spared = entries_.find(newcomer);
    std::vector<Eviction> evictions = ChooseEvictions(
        Retained(), spared == entries_.end() ? nullptr : &spared->second.record.capture);
    done = std::erase_if(evictions, [&](const Eviction& eviction) {
             return entries_.at(eviction.capture->id).drafted;
           }) == 0;
    LogEvictions(evictions, config_);
    evicted_total_ += evictions.size();
    for (const Eviction& eviction : evictions) Discard(eviction.capture->id);
  }
  return DeleteGarbage() && done;
}

bool CaptureStore::DeleteGarbage() {
  std::unique_lock lock(mutex_);
  std::vector<Garbage> left = std::exchange(garbage_, {});
  lock.unlock();
  std::erase_if(left, [&](const Garbage& garbage) {
    // The record goes first, so that a crash cannot leave part of a capture.
    CaptureFiles files = FilesOf(garbage.id);
    return files.RemoveRecord().ok() && garbage.readers.expired() &&
           disk_.RemoveTree(files.directory()).ok();
  });
  lock.lock();
  garbage_.insert(garbage_.end(), left.begin(), left.end());
  return garbage_.empty();
}

uint64_t CaptureStore::evicted_total() const {
  const std::lock_guard lock(mutex_);
  return evicted_total_;
}

std::vector<std::string> CaptureStore::warnings() const {
  const std::lock_guard lock(mutex_);
  if (!loaded_.ok()) return {"captures: " + loaded_.error().message};
  return warnings_;
}

}  // namespace profd

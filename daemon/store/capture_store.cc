#include "store/capture_store.h"

#include <algorithm>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

namespace profd {

CaptureStore::CaptureStore(std::string directory, Disk& disk, std::string boot_id,
                           CapturesConfig config)
    : directory_(std::move(directory)),
      disk_(disk),
      boot_id_(std::move(boot_id)),
      config_(std::move(config)) {
  constexpr size_t kMostWarnings = 5;
  const auto warn = [&](const Error& error) {
    const std::string warning =
        fmt::format("captures: {}. It is left as it is and not listed; {}", error.message,
                    IsNewerFormat(error) ? "upgrade profd to read it" : "repair it and restart");
    LogLine(LogLevel::kWarning, warning);
    if (warnings_.size() < kMostWarnings) warnings_.push_back(warning);
  };
  const auto names = ListDirectory(directory_);
  if (!names.ok() && names.error().code != Code::kNotFound) warn(names.error());
  for (const std::string& id : names.value_or({})) {
    if (!IsCaptureId(id)) continue;
    if (auto record = FilesOf(id).ReadRecord(); record.ok()) {
      entries_[id] = {.record = *std::move(record), .listed = true};
    } else if (record.error().code == Code::kNotFound) {
      garbage_.push_back({id});  // Half made, or half deleted.
    } else {
      warn(record.error());
    }
  }
}

RetentionInput CaptureStore::Listed() const {
  RetentionInput input{{}, config_, boot_id_, {MonotonicNow(), WallNow()}};
  for (const auto& [id, entry] : entries_) {
    if (entry.listed) input.captures.push_back(&entry.record.capture);
  }
  std::ranges::stable_sort(input.captures, {}, [](const Capture* c) { return c->created.wall; });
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
  return profd::RoomFor(capture, Listed());
}

Result<CaptureStore::Pinned> CaptureStore::Find(const std::string& id) const {
  const std::string prefix(Trim(id));
  if (prefix.empty())
    return Error{Code::kInvalidArgument, "name a capture; `profctl list` has them"};
  const std::lock_guard lock(mutex_);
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
  const RetentionInput listed = Listed();
  for (const Capture* capture : listed.captures) visit(*capture);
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
  bool done = true;
  {
    const std::lock_guard lock(mutex_);
    const auto spared = entries_.find(newcomer);
    for (const Capture* capture : ChooseEvictions(
             Listed(), spared == entries_.end() ? nullptr : &spared->second.record.capture)) {
      const std::string id = capture->id;
      if (entries_.at(id).drafted) {
        done = false;
        continue;
      }
      Log(LogLevel::kInfo, "captures: evicted {} ({})", id, capture->trigger_name());
      ++evicted_total_;
      Discard(id);
    }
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

}  // namespace profd

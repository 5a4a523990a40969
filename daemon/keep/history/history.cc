// The queue between the recording thread and the disk, and the thread that empties it.
#include "daemon/keep/history/history.h"

#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "daemon/keep/history/history_writer.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/shortage.h"
#include "lib/base/text.h"
#include "lib/recording/framing.h"

namespace profd {
namespace {

constexpr Nanos kLongestWaitForCatalog = 10 * kSecond;
constexpr int kAttemptsAtStop = 3;

bool IsOff(const HistoryConfig& config) { return config.disk == 0 || config.max_age == 0; }

std::string_view RemedyFor(const Error& error) {
  if (IsNewerFormat(error)) return "upgrade profd, or move the history directory away and restart";
  if (IsShortage(error)) return "the history resumes once profd has descriptors and memory again";
  return "free space or repair the filesystem, and the history resumes by itself";
}

// A segment stays whole until it has ended, since its file may have to be written again.
struct QueuedSegment {
  Segment segment;
  bool ended = false;
  size_t synced_blocks = 0;
  bool lacks_summary = false;  // Its last block has come, and is not written until it has one.
};

// Of a segment that is partly written, the queue has the longer copy.
std::vector<SegmentRef> Join(std::vector<SegmentRef> written, std::vector<SegmentRef> queued) {
  for (SegmentRef& ref : queued) {
    const auto place = std::ranges::lower_bound(written, ref.begin, {}, &SegmentRef::begin);
    if (place == written.end() || place->begin != ref.begin) {
      written.insert(place, std::move(ref));
    } else if (ref.end > place->end) {
      *place = std::move(ref);
    }
  }
  return written;
}

class DiskHistory final : public History {
 public:
  DiskHistory(const std::string& directory, const HistoryConfig& config, HistoryOptions options)
      : directory_(directory),
        options_(std::move(options)),
        index_(directory),
        writer_(directory, options_, index_),
        config_(config),
        thread_([this] { Run(); }) {}

  ~DiskHistory() override {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
      if (!queue_.empty()) queue_.back().ended = true;
    }
    work_.notify_one();
    thread_.join();
  }

  std::vector<BootSpan> Boots() const override { return Index().Boots(); }
  std::vector<SegmentRef> Find(const std::string& boot_id, Nanos begin, Nanos end) const override {
    auto queued = Queued(boot_id, begin, end, false);
    return Join(Index().Find(boot_id, begin, end), std::move(queued));
  }
  std::vector<SegmentRef> FindByWallTime(const std::string& boot_id, Nanos wall_begin,
                                         Nanos wall_end) const override {
    auto queued = Queued(boot_id, wall_begin, wall_end, true);
    return Join(Index().FindByWallTime(boot_id, wall_begin, wall_end), std::move(queued));
  }

  void Add(const std::shared_ptr<const SegmentHeader>& header,
           const std::shared_ptr<const Block>& block, bool last) override {
    const std::lock_guard lock(mutex_);
    if (queue_.empty() || queue_.back().segment.header != header) {
      if (!queue_.empty()) queue_.back().ended = true;
      queue_.push_back({Segment{header}});
    }
    queue_.back().segment.blocks.push_back(block);
    queue_.back().ended = last;
    queue_.back().lacks_summary = last && options_.summarize;
    status_.queued_bytes += block->bytes();
    while (status_.queued_bytes > options_.queue_bytes && queue_.size() > 1) {
      status_.dropped_blocks_total +=
          queue_.front().segment.blocks.size() - queue_.front().synced_blocks;
      PopFront();
    }
    changed_ = true;
    work_.notify_one();
  }

  Status Sync() override {
    std::unique_lock lock(mutex_);
    const uint64_t request = ++syncs_requested_;
    work_.notify_one();
    progress_.wait(lock, [&] { return syncs_served_ >= request; });
    return outcome_;
  }

  void Reconfigure(const HistoryConfig& config) override {
    const std::lock_guard lock(mutex_);
    config_ = config;
    changed_ = true;
    work_.notify_one();
  }

  HistoryStatus GetStatus() const override;

  Nanos CpuTime() override {
    clockid_t clock = 0;
    if (pthread_getcpuclockid(thread_.native_handle(), &clock) != 0) return 0;
    return ReadClock(clock).value_or(0);
  }

 private:
  const SegmentIndex& Index() const {
    std::unique_lock lock(mutex_);
    progress_.wait_until(lock, patience_ends_, [&] { return load_tried_; });
    return index_;
  }

  // The buffer may evict a segment before a slow disk has taken it. Look here before the index, or
  // one that moves meanwhile is missed.
  std::vector<SegmentRef> Queued(const std::string& boot_id, Nanos begin, Nanos end,
                                 bool wall) const {
    std::vector<SegmentRef> refs;
    const std::lock_guard lock(mutex_);
    for (const QueuedSegment& queued : queue_) {
      const SegmentHeader& header = *queued.segment.header;
      const Nanos offset = wall ? header.wall_offset : 0;
      if (header.begin + offset < end && queued.segment.end() + offset > begin &&
          header.host.boot_id == boot_id) {
        refs.push_back(PinSegment(queued.segment));
      }
    }
    return refs;
  }

  // These two need the lock.
  void MarkSynced(QueuedSegment& queued, size_t blocks) {
    for (; queued.synced_blocks < blocks; ++queued.synced_blocks) {
      status_.queued_bytes -= queued.segment.blocks[queued.synced_blocks]->bytes();
    }
  }
  void PopFront() {
    MarkSynced(queue_.front(), queue_.front().segment.blocks.size());
    queue_.pop_front();
  }

  void Run();
  Status Work(const HistoryConfig& config, bool sync);
  Status Load();
  Status WriteQueue(const HistoryConfig& config, bool sync);
  void SummarizeFront(std::unique_lock<std::mutex>& lock);
  bool DiscardQueue();
  void Publish(const Status& outcome, const HistoryConfig& config);

  const std::string directory_;
  const HistoryOptions options_;
  const std::chrono::steady_clock::time_point patience_ends_ =
      std::chrono::steady_clock::now() + std::chrono::nanoseconds(kLongestWaitForCatalog);
  SegmentIndex index_;

  // For the thread alone.
  HistoryWriter writer_;
  bool loaded_ = false;
  Status refusal_;

  mutable std::mutex mutex_;  // Never held while the disk is used.
  std::condition_variable work_;
  mutable std::condition_variable progress_;
  HistoryConfig config_;
  std::deque<QueuedSegment> queue_;
  HistoryStatus status_;
  Status outcome_;
  Nanos busy_since_ = kNever;
  uint64_t syncs_requested_ = 0;
  uint64_t syncs_served_ = 0;
  bool load_tried_ = false;
  bool changed_ = false;
  bool stopping_ = false;

  std::thread thread_;
};

void DiskHistory::Run() {
  pthread_setname_np(pthread_self(), "profd-history");
  std::unique_lock lock(mutex_);
  for (int attempts_left = kAttemptsAtStop; attempts_left > 0;) {
    const HistoryConfig config = config_;
    const uint64_t request = syncs_requested_;
    const bool stopping = stopping_;
    // Recovery is not announced until a sync has worked.
    const bool sync = stopping || request != syncs_served_ || !outcome_.ok();
    changed_ = false;
    busy_since_ = MonotonicNow();
    lock.unlock();
    const Status outcome = Work(config, sync);
    lock.lock();
    busy_since_ = kNever;
    Publish(outcome, config);
    syncs_served_ = request;
    progress_.notify_all();
    if (stopping) attempts_left = outcome.ok() ? 0 : attempts_left - 1;

    const bool failing = !outcome.ok() && refusal_.ok();
    Nanos pause = failing ? options_.retry_interval : kMinute;
    if (const auto since = writer_.unsynced_since(); since && !failing) {
      pause = *since + options_.sync_interval - MonotonicNow();
    }
    work_.wait_for(lock, std::chrono::nanoseconds(pause), [&] {
      return stopping_ || syncs_requested_ != syncs_served_ || (changed_ && !failing);
    });
  }
  lock.unlock();
  if (loaded_) writer_.Close();
}

Status DiskHistory::Load() {
  if (loaded_ || !refusal_.ok()) return refusal_;
  Status status = writer_.Load();
  loaded_ = status.ok();
  if (!loaded_ && IsNewerFormat(status.error())) refusal_ = status;
  const std::lock_guard lock(mutex_);
  load_tried_ = true;
  busy_since_ = MonotonicNow();
  if (loaded_ && status_.state == HistoryState::kOpening) status_.state = HistoryState::kWriting;
  progress_.notify_all();
  return status;
}

Status DiskHistory::Work(const HistoryConfig& config, bool sync) {
  Status status = Load();
  const bool ended = (IsOff(config) || !refusal_.ok()) && DiscardQueue();
  if (!status.ok()) return IsOff(config) ? Status() : status;
  if (!IsOff(config)) {
    status = WriteQueue(config, sync);
  } else if (ended) {
    writer_.EndSegment();
  } else {
    (void)writer_.Sync();
  }
  const Status expired = writer_.Expire(config);
  if (status.ok()) writer_.SaveCatalog();
  return status.ok() ? expired : status;
}

// True if a segment has ended. The open one stays, in case a reload turns the history on.
bool DiskHistory::DiscardQueue() {
  const std::lock_guard lock(mutex_);
  const size_t before = queue_.size();
  while (!queue_.empty() && queue_.front().ended) PopFront();
  if (!queue_.empty()) MarkSynced(queue_.front(), queue_.front().segment.blocks.size());
  return queue_.size() < before;
}

// If that fails, the segment's readers make the summary themselves.
void DiskHistory::SummarizeFront(std::unique_lock<std::mutex>& lock) {
  queue_.front().lacks_summary = false;
  const Segment segment = queue_.front().segment;
  lock.unlock();
  auto last = std::make_shared<Block>(*segment.blocks.back());
  if (const auto summary = options_.summarize(segment); summary.ok()) {
    last->parts.push_back({PartTag::kSummary, EncodeSummary(*summary)});
  }
  lock.lock();
  if (queue_.front().segment.header != segment.header) return;  // Add dropped it.
  status_.queued_bytes += last->bytes() - segment.blocks.back()->bytes();
  queue_.front().segment.blocks.back() = std::move(last);
}

Status DiskHistory::WriteQueue(const HistoryConfig& config, bool sync) {
  std::unique_lock lock(mutex_);
  while (!queue_.empty()) {
    if (queue_.front().lacks_summary) {
      SummarizeFront(lock);
      continue;
    }
    const QueuedSegment queued = queue_.front();
    busy_since_ = MonotonicNow();
    lock.unlock();
    const Status appended = writer_.Append(queued.segment, config);
    // What was written before the disk filled up is synced all the same.
    const auto since = writer_.unsynced_since();
    if (sync || queued.ended || (since && MonotonicNow() - *since >= options_.sync_interval)) {
      PROFD_TRY(writer_.Sync());
    }
    PROFD_TRY(appended);
    if (queued.ended) writer_.EndSegment();
    lock.lock();
    if (queue_.front().segment.header != queued.segment.header) continue;  // Add dropped it.
    if (!queued.ended) {
      MarkSynced(queue_.front(), writer_.synced_blocks());
      break;
    }
    PopFront();
  }
  return {};
}

void DiskHistory::Publish(const Status& outcome, const HistoryConfig& config) {
  const HistoryState before = status_.state;
  if (outcome.ok()) {
    status_.state = IsOff(config) ? HistoryState::kOff : HistoryState::kWriting;
    status_.problem = IsOff(config) ? "" : writer_.warning();
    if (before == HistoryState::kDegraded)
      LogLine(LogLevel::kInfo, "history: the disk works again");
  } else {
    const bool refused = !refusal_.ok();
    status_.state = refused ? HistoryState::kRefused : HistoryState::kDegraded;
    status_.problem = fmt::format("{}. The recording is in memory only; {}",
                                  outcome.error().message, RemedyFor(outcome.error()));
    if (!refused) ++status_.write_errors_total;
    if (before != status_.state) Log(LogLevel::kWarning, "history: {}", status_.problem);
  }
  outcome_ = outcome;
  status_.synced_wall = writer_.synced_wall();
  status_.catalog_rebuilds_total = writer_.catalog_rebuilds();
}

HistoryStatus DiskHistory::GetStatus() const {
  const std::lock_guard lock(mutex_);
  HistoryStatus status = status_;
  if (IsOff(config_)) {
    status.state = HistoryState::kOff;
  } else if (busy_since_ != kNever && MonotonicNow() - busy_since_ > options_.slow_after) {
    if (load_tried_) status.state = HistoryState::kDegraded;
    status.problem = fmt::format(
        "{} for {}. The recording is in memory only until that is over",
        load_tried_ ? "the disk is slow: a write has been waiting" : "the history has been loading",
        FormatDuration(MonotonicNow() - busy_since_));
  }
  const SegmentIndex::Totals totals = index_.totals();
  const std::vector<BootSpan> boots = index_.Boots();
  status.bytes = totals.footprint;
  status.limit_bytes = config_.disk;
  status.segments = totals.segments;
  status.boots = boots.size();
  status.damaged_segments_total = index_.damaged();
  if (config_.max_age == 0 && totals.segments > 0) {
    status.problem = fmt::format(
        "history.max_age is 0, so the {} of history written before will never expire. Let it, "
        "with history.disk = 0 and a history.max_age, or stop profd and delete {}",
        FormatSize(totals.footprint), directory_);
  }
  if (!boots.empty()) {
    status.oldest_wall = boots.front().wall_begin;
    status.newest_wall = boots.back().wall_end;
  }
  if (totals.bytes > 0) {
    const double fits = static_cast<double>(totals.duration) * static_cast<double>(config_.disk) /
                        static_cast<double>(totals.bytes);
    status.projected_retention =
        fits < static_cast<double>(config_.max_age) ? static_cast<Nanos>(fits) : config_.max_age;
  }
  return status;
}

}  // namespace

std::unique_ptr<History> History::Open(const std::string& state_dir, const HistoryConfig& config,
                                       HistoryOptions options) {
  if (options.boot_id.empty()) {
    options.boot_id = Trim(ReadFile("/proc/sys/kernel/random/boot_id").value_or(""));
  }
  return std::make_unique<DiskHistory>(JoinPath(state_dir, "history"), config, std::move(options));
}

}  // namespace profd

#include "daemon/record/binaries/inspector.h"

#include <array>
#include <map>

#include "daemon/record/binaries/file_reader.h"
#include "daemon/record/binaries/table_cache.h"

namespace profd {
namespace {

constexpr Nanos kTickInterval = 500 * kMillisecond;
constexpr Nanos kLateAnswersFor = kMinute;
constexpr Nanos kPauseAfterMiss = kSecond;  // Another process may still have the file.
constexpr Nanos kPauseAfterFailure = 15 * kSecond;
// A write through a mapping that stays open goes unnoticed, and on_file wants its reminders.
constexpr Nanos kWatchTrustedFor = kMinute;
constexpr size_t kMaxInodes = 4096;

using InodeKey = std::array<uint64_t, 3>;

InodeKey KeyOf(const FileName& name) {
  return {uint64_t{name.major} << 32 | name.minor, name.inode, name.generation};
}

std::shared_ptr<Content> ContentOf(const Binary& binary) {
  return std::static_pointer_cast<Content>(binary.image);
}

bool HasFile(const Mapping& mapping) {
  const BinaryKind kind = mapping.binary->file->kind;
  // A 32-bit process has another vdso, which is not read.
  return kind == BinaryKind::kFile || (kind == BinaryKind::kVdso && mapping.start > UINT32_MAX);
}

class FileInspector final : public Inspector {
 public:
  FileInspector(std::shared_ptr<FileReader> reader, const Options& options)
      : reader_(std::move(reader)), patience_(options.patience), tables_(options.table_budget) {}
  ~FileInspector() override { reader_->Stop(); }

  void Request(const Mapping& mapping, const ProcessHandle& process, bool for_unwinding) override {
    Binary& binary = *mapping.binary;
    const bool unseen = binary.state == Binary::State::kUnseen;
    if (!unseen && !((for_unwinding || !binary.identity) && LacksRules(binary))) return;
    if (!HasFile(mapping)) {
      binary.state = Binary::State::kSettled;
      return NoteProgress();
    }
    Waiter waiter{mapping.binary,
                  {binary.file, process, mapping.start, mapping.end, binary.mapped_at},
                  for_unwinding};
    if (!unseen) return Refetch(binary, std::move(waiter));

    binary.state = Binary::State::kRequested;
    if (const auto entry = inodes_.find(KeyOf(*binary.file)); entry != inodes_.end()) {
      const Inode& inode = entry->second;
      if (Covers(inode.found, binary.mapped_at)) {
        Apply(inode.found, std::move(waiter));
        return NoteProgress();
      }
      const auto lookup = lookups_.find(inode.ticket);
      if (lookup != lookups_.end() && !lookup->second.overdue &&
          binary.mapped_at <= lookup->second.began) {
        return lookup->second.followers.push_back(std::move(waiter));
      }
    }
    Start(std::move(waiter));
  }

  bool Resume(const Binary& binary, uint32_t user) override {
    const std::shared_ptr<Content> content = ContentOf(binary);
    if (!content || !content->is_deferred()) return false;
    const CpuBudget& budget = reader_->budget();
    if (!budget.Allows(user, Allowance::kLookUp) ||
        !budget.Allows(user, content->identity ? Allowance::kRules : Allowance::kIdentity)) {
      return false;
    }
    content->MakeAbsent();
    return true;
  }

  bool Collect() override {
    FileReader::Results results = reader_->TakeResults();
    const Nanos now = MonotonicNow();
    for (FileReader::Rules& rules : results.rules) {
      if (rules.table.ok()) {
        tables_.Install(rules.content, *std::move(rules.table), now);
      } else if (rules.deferred) {
        tables_.Defer(rules.content, now);
      } else {
        const bool busy = rules.table.error().code == Code::kUnavailable;
        tables_.Postpone(rules.content, busy ? kPauseAfterMiss : kPauseAfterFailure, now);
      }
    }
    for (const FileReader::Found& found : results.found) Finish(found);
    if (now >= next_tick_) Tick(now);
    return std::exchange(progress_, false) || !results.found.empty() || !results.rules.empty();
  }

  uint64_t table_bytes() const override { return tables_.bytes(); }

 private:
  struct Waiter {
    std::weak_ptr<Binary> binary;
    FileUse use;
    bool for_unwinding = false;
    std::shared_ptr<Content> refetched;  // Others wait for its rules too.
  };
  struct Lookup {
    Nanos began = 0;
    Waiter leader;
    std::vector<Waiter> followers;  // Other uses of the inode, which the answer may cover too.
    bool overdue = false;
  };
  // Lets one look at a file serve all the short-lived processes that mapped it before, and
  // those that map it while it is watched.
  struct Inode {
    FileReader::Found found;
    uint64_t ticket = 0;
  };

  bool Covers(const FileReader::Found& found, Nanos mapped_at) const {
    if (!found.content || mapped_at < found.same_from) return false;
    return mapped_at <= found.same_until ||
           (mapped_at <= found.same_until + kWatchTrustedFor &&
            reader_->changes().Unchanged(found.watch, found.same_until, mapped_at));
  }

  static bool LacksRules(const Binary& binary) {
    return binary.image && binary.image->state == Image::State::kAbsent;
  }

  void NoteProgress() { progress_ = true; }

  void Refetch(const Binary& binary, Waiter waiter) {
    binary.image->state = Image::State::kRequested;
    if (ContentOf(binary)->rules_claimed) return;
    waiter.refetched = ContentOf(binary);
    Start(std::move(waiter));
  }

  void Start(Waiter waiter) {
    const Nanos now = MonotonicNow();
    const uint64_t ticket = ++tickets_;
    if (!reader_->Find(ticket, waiter.use, waiter.for_unwinding, now + patience_)) {
      Apply({}, std::move(waiter));
      return NoteProgress();
    }
    if (inodes_.size() >= kMaxInodes) inodes_.clear();
    inodes_[KeyOf(*waiter.use.name)].ticket = ticket;
    lookups_[ticket] = {now, std::move(waiter)};
  }

  void Finish(const FileReader::Found& found) {
    auto node = lookups_.extract(found.ticket);
    if (!node) return;
    Lookup& lookup = node.mapped();
    if (lookup.overdue && !found.content) return;
    const auto inode = inodes_.find(KeyOf(*lookup.leader.use.name));
    if (inode != inodes_.end() && found.content) inode->second.found = found;
    Apply(found, std::move(lookup.leader));
    for (Waiter& follower : lookup.followers) {
      if (Covers(found, follower.use.mapped_at)) {
        Apply(found, std::move(follower));
      } else if (!lookup.overdue) {
        Start(std::move(follower));
      }
    }
  }

  void Apply(const FileReader::Found& found, Waiter waiter) {
    // Deleting a file changes its stamp, so the same bytes may come back as other Content.
    const std::shared_ptr<Binary> binary = waiter.binary.lock();
    const Identity* identity = binary ? binary->identity.get() : nullptr;
    const bool usable =
        found.content &&
        (identity == nullptr || (found.content->identity && *identity == *found.content->identity));
    const std::shared_ptr<Content> refetched = std::move(waiter.refetched);
    if (refetched && refetched->state == Image::State::kRequested && !refetched->rules_claimed) {
      if (usable) {
        refetched->state = Image::State::kAbsent;
      } else if (found.deferred) {
        tables_.Defer(refetched, MonotonicNow());
      } else {
        tables_.Postpone(refetched, refetched->identity ? kPauseAfterMiss : kPauseAfterFailure,
                         MonotonicNow());
      }
    }
    if (!binary) return;

    binary->state = Binary::State::kSettled;
    if (usable) {
      if (identity == nullptr) {
        binary->identity = found.content->identity ? found.content->identity : not_elf_;
      }
      binary->image = found.content;
      if (waiter.for_unwinding && LacksRules(*binary)) Refetch(*binary, std::move(waiter));
    } else if (found.gone && identity == nullptr) {
      binary->image = nullptr;
      if (!binary->file->path.starts_with("/memfd:")) binary->identity = file_changed_;
    } else if (!binary->image) {
      const auto stand_in = std::make_shared<Content>();  // So that a later sample asks again.
      if (found.deferred) {
        tables_.Defer(stand_in, MonotonicNow());
      } else {
        tables_.Postpone(stand_in, kPauseAfterFailure, MonotonicNow());
      }
      binary->image = stand_in;
    }
  }

  void Tick(Nanos now) {
    next_tick_ = now + kTickInterval;
    reader_->Tick();
    tables_.Tick(now);
    for (auto entry = lookups_.begin(); entry != lookups_.end();) {
      Lookup& lookup = entry->second;
      if (now - lookup.began < patience_) break;
      if (!std::exchange(lookup.overdue, true)) {
        Apply({}, lookup.leader);
        for (const Waiter& follower : lookup.followers) Apply({}, follower);
        progress_ = true;
      }
      entry = now - lookup.began > kLateAnswersFor ? lookups_.erase(entry) : std::next(entry);
    }
  }

  const std::shared_ptr<FileReader> reader_;
  const Nanos patience_;
  const std::shared_ptr<const Identity> file_changed_ =
      std::make_shared<const Identity>(Identity{IdOrigin::kFileChanged});
  const std::shared_ptr<const Identity> not_elf_ =
      std::make_shared<const Identity>(Identity{IdOrigin::kNotElf});
  TableCache tables_;
  std::map<uint64_t, Lookup> lookups_;  // By ticket, so oldest first.
  boost::unordered_flat_map<InodeKey, Inode, WordsHash> inodes_;
  uint64_t tickets_ = 0;
  Nanos next_tick_ = 0;
  bool progress_ = false;
};

}  // namespace

Result<std::unique_ptr<Inspector>> Inspector::Create(Worker& worker, Options options) {
  PROFD_ASSIGN(Wakeup stop, Wakeup::Create());
  return std::make_unique<FileInspector>(
      std::make_shared<FileReader>(worker, options, std::move(stop)), options);
}

}  // namespace profd

#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <functional>
#include <memory>

#include "daemon/config/config.h"
#include "daemon/record/buffer/buffer_usage.h"
#include "daemon/record/buffer/live_encoder.h"
#include "lib/base/real_time.h"
#include "lib/recording/timeline.h"
#include "lib/recording/usage_meter.h"

namespace profd {

// The recent past, as segments in memory. The SegmentSource methods are for any thread, and the
// rest for the recording thread.
class RollingBuffer final : public SegmentSource {
 public:
  using BlockHook = std::function<void(const std::shared_ptr<const SegmentHeader>&,
                                       const std::shared_ptr<const Block>&, bool last)>;
  RollingBuffer(const BufferConfig& config, BlockHook on_block);
  void Reconfigure(const BufferConfig& config) { config_ = config; }

  // Samples from `header.begin` on go to a new segment. Call it once before adding anything.
  void StartSegment(SegmentHeader header);
  const SegmentHeader& header() const { return *open_.back()->writer().sealed().header; }

  // False if the sample's time has been sealed.
  bool Add(const LiveSample& sample);
  void Add(const LiveExecs& execs);
  void Add(const LiveWorkloads& workloads);
  void Add(const Hole& hole);
  void Add(const Vitals& vitals);
  void Add(const TextPoke& poke);
  void Add(const WaitSampling& sampling);
  void AddPass(Nanos time);
  // A wait may begin after it has ended. One that goes on is put into each new segment again.
  void BeginWait(std::shared_ptr<const LiveWait> wait);
  void EndWait(const LiveWait& wait);
  void EndProcess(const Process& process);
  // Gives the stored processes the traits that have been read since they were added.
  void CompleteDetails(Nanos now);
  // Gives the stored cgroups the names of their containers.
  void NameContainers(const AskForContainer& ask);

  // What each user but root has added since the last call.
  UsageByUser TakeUsage();

  // Seals, starts and evicts segments as they fall due. No sample before `settled` is still to
  // come, and none after `now` has been added.
  void Advance(Nanos settled, Nanos now);

  // Makes everything before `until` visible, sealed or not.
  void Publish(Nanos until);

  // Seals the rest, up to `until`. Nothing may be added afterwards.
  void Close(Nanos until);

  BufferUsage usage() const;  // Of what is visible.

  std::vector<BootSpan> Boots() const override;
  std::vector<SegmentRef> Find(const std::string& boot_id, Nanos begin, Nanos end) const override;
  std::vector<SegmentRef> FindByWallTime(const std::string& boot_id, Nanos wall_begin,
                                         Nanos wall_end) const override;

 private:
  struct Held {
    Segment segment;
    uint64_t bytes = 0;
    uint64_t samples = 0;
  };

  SegmentWriter& newest() { return open_.back()->writer(); }
  uint64_t SegmentLimit() const;
  Nanos EndOf(size_t open_index) const;
  LiveEncoder* EncoderFor(Nanos time);
  void SealOldest(Nanos until, bool last);
  void Show(SegmentWriter& writer, Nanos until);
  void Evict(Nanos now);
  std::vector<SegmentRef> Overlapping(const std::string& boot_id, Nanos begin, Nanos end,
                                      bool wall) const;

  BufferConfig config_;
  BlockHook on_block_;
  // More than one only while the older still waits for its last samples.
  std::deque<std::unique_ptr<LiveEncoder>> open_;
  Nanos published_ = 0;
  boost::unordered_flat_map<int32_t, std::shared_ptr<const LiveWait>> waits_;  // Those that go on.
  std::optional<WaitSampling> wait_sampling_;
  Nanos last_pass_ = 0;         // It may be later than the rings have been drained to.
  uint64_t carried_bytes_ = 0;  // What carried waits took of the newest segment's indexes.

  // Guards changes to held_ against other threads' reading; held only to copy references.
  mutable InheritingMutex mutex_;
  std::deque<Held> held_;
  uint64_t held_bytes_ = 0;
};

}  // namespace profd

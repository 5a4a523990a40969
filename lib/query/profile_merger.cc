#include "lib/query/profile_merger.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/query/messages.h"
#include "lib/query/profile_message.h"

namespace profd {

Status ProfileMerger::Add(const std::string& host, const v1::SummarizeResponse& response) {
  PROFD_ASSIGN(Profile source, ReadProfileMessage(response.profile()));
  Profile& merged = merged_.profile();
  const Nanos wall_begin = NanosOf(response.coverage().start());
  const Nanos wall_end = NanosOf(response.coverage().end());
  merged.wall_begin = merged.hosts.empty() ? wall_begin : std::min(merged.wall_begin, wall_begin);
  merged.wall_end = std::max(merged.wall_end, wall_end);
  merged.samples += source.samples;
  for (Profile::Task& task : source.tasks) task.host = merged.hosts.size();
  merged.hosts.push_back({Printable(host), source.hosts.front().labels});

  std::vector<uint16_t> events;
  for (const Profile::Event& event : source.events) events.push_back(MergeEvent(event));
  RowCopier copier(source, merged_);
  for (Profile::Row row : source.rows) {
    EventTotal& total = totals_[events[row.event]];
    total.weight += static_cast<double>(row.weight);
    total.samples += static_cast<double>(row.weight) / source.events[row.event].sample_weight;
    row.event = events[row.event];
    copier.Copy(row);
    if (merged_.ShrinkIfFull()) copier.ForgetIndexes();
  }
  return {};
}

uint16_t ProfileMerger::MergeEvent(const Profile::Event& event) {
  std::vector<Profile::Event>& events = merged_.profile().events;
  auto known = std::ranges::find(events, event.name, &Profile::Event::name);
  if (known == events.end()) {
    known = events.insert(known, event);
    totals_.emplace_back();
  }
  // Where hosts sample at different frequencies, counts are at the highest, so no row rounds to 0.
  known->sample_weight = std::min(known->sample_weight, event.sample_weight);
  return static_cast<uint16_t>(known - events.begin());
}

Profile ProfileMerger::Finish() {
  Profile merged = std::move(merged_.profile());
  merged.merged = true;
  for (size_t i = 0; i < merged.events.size(); ++i) {
    if (merged.events[i].clock || totals_[i].samples == 0) continue;
    merged.events[i].sample_weight = totals_[i].weight / totals_[i].samples;
  }
  return merged;
}

}  // namespace profd

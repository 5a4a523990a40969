#include "daemon/record/rings/event_set.h"

namespace profd {

Status EventSet::Open(int cpu) {
  PROFD_ASSIGN(std::unique_ptr<CpuRing> ring, source_.Open(plan_, cpu));
  if (ring) rings_[cpu] = std::move(ring);
  return {};
}

CpuRing* EventSet::Find(int cpu) const {
  const auto found = rings_.find(cpu);
  return found == rings_.end() ? nullptr : found->second.get();
}

void EventSet::Switch(int cpu, bool enabled) {
  if (CpuRing* ring = Find(cpu)) ring->SetEnabled(enabled);
}

uint64_t EventSet::TimeEnabled(int cpu) const {
  const CpuRing* ring = Find(cpu);
  return ring != nullptr ? ring->TimeEnabled() : 0;
}

Nanos EventSet::LastRecordTime(int cpu) const {
  CpuRing* ring = Find(cpu);
  return ring != nullptr ? ring->stream().last_time() : 0;
}

void EventSet::AppendStreams(std::vector<RecordStream*>& streams) const {
  for (const auto& [cpu, ring] : rings_) streams.push_back(&ring->stream());
}

std::vector<int> EventSet::cpus() const {
  std::vector<int> cpus;
  for (const auto& [cpu, ring] : rings_) cpus.push_back(cpu);
  return cpus;
}

uint64_t EventSet::ring_bytes() const {
  uint64_t bytes = 0;
  for (const auto& [cpu, ring] : rings_) bytes += ring->bytes();
  return bytes;
}

}  // namespace profd

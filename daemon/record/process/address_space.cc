#include "daemon/record/process/address_space.h"

#include <algorithm>

namespace profd {
namespace {

constexpr size_t kLongestRun = 128;
constexpr size_t kMostCounted = 12;

template <typename T>
T& Unshare(std::shared_ptr<T>& shared) {
  if (!shared) shared = std::make_shared<T>();
  if (shared.use_count() > 1) shared = std::make_shared<T>(*shared);
  return *shared;
}

// Without branches, which a search for each frame of each sample would mispredict. The last few
// are counted instead of halved, so that no load waits for another.
template <typename Items>
[[gnu::always_inline]] inline auto FirstEndingAfter(Items& items, uint64_t address) {
  auto first = items.begin();
  size_t count = items.size();
  for (; count > kMostCounted; count -= count / 2) {
    first += count / 2 & -size_t{first[count / 2 - 1].end <= address};
  }
  size_t before = 0;
  for (size_t i = 0; i < count; ++i) before += first[i].end <= address;
  return first + before;
}

}  // namespace

void AddressSpace::Map(Mapping mapping) {
  if (mapping.start >= mapping.end) return;
  Unmap(mapping.start, mapping.end);
  Index& index = Unshare(index_);
  if (index.empty()) index.emplace_back();
  const auto entry = std::min(FirstEndingAfter(index, mapping.start), index.end() - 1);
  Run& run = Unshare(entry->run);
  const auto position = FirstEndingAfter(run, mapping.start);
  run.insert(position, std::move(mapping));
  ++size_;
  entry->end = run.back().end;
  if (run.size() <= kLongestRun) return;

  const auto middle = run.begin() + kLongestRun / 2;
  Entry lower{(middle - 1)->end, std::make_shared<Run>(run.begin(), middle)};
  run.erase(run.begin(), middle);
  index.insert(entry, std::move(lower));
}

void AddressSpace::Unmap(uint64_t start, uint64_t end) {
  while (index_) {
    const auto shared_entry = FirstEndingAfter(*index_, start);
    if (shared_entry == index_->end()) return;
    if (FirstEndingAfter(*shared_entry->run, start)->start >= end) return;

    const auto position = shared_entry - index_->begin();
    Index& index = Unshare(index_);
    const auto entry = index.begin() + position;
    Run& run = Unshare(entry->run);
    size_ -= run.size();
    auto victim = FirstEndingAfter(run, start);
    const Mapping old = std::move(*victim);
    victim = run.erase(victim);
    if (old.end > end) {
      victim = run.insert(victim, {end, old.end, old.file_offset + (end - old.start), old.binary});
    }
    if (old.start < start) run.insert(victim, {old.start, start, old.file_offset, old.binary});
    size_ += run.size();
    if (run.empty()) {
      index.erase(entry);
    } else {
      entry->end = run.back().end;
    }
  }
}

const Mapping* AddressSpace::Find(uint64_t address) const {
  if (!index_) return nullptr;
  const auto entry = FirstEndingAfter(*index_, address);
  if (entry == index_->end()) return nullptr;
  const Mapping& mapping = *FirstEndingAfter(*entry->run, address);
  return mapping.start <= address ? &mapping : nullptr;
}

std::vector<Mapping> AddressSpace::ToVector() const {
  std::vector<Mapping> mappings;
  if (!index_) return mappings;
  for (const Entry& entry : *index_) {
    mappings.insert(mappings.end(), entry.run->begin(), entry.run->end());
  }
  return mappings;
}

}  // namespace profd

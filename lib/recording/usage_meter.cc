#include "lib/recording/usage_meter.h"

#include <algorithm>

namespace profd {
namespace {

constexpr size_t kBytesPerSample = 4;
constexpr size_t kBytesPerNode = 2;
// With less, a block's size is mostly its fixed part.
constexpr uint64_t kLeastToScaleBy = 16384;

}  // namespace

void UsageMeter::AddSample(uint32_t thread, size_t depth, size_t new_nodes, bool is_wait) {
  const size_t bytes = kBytesPerSample + new_nodes * kBytesPerNode;
  estimated_ += bytes;
  if (thread >= users_.size() || users_[thread] == 0) return;
  UserUsage& usage = usage_[users_[thread]];
  ++usage.samples;
  usage.waits += is_wait;
  usage.frames += depth;
  usage.bytes += scale_ * static_cast<double>(bytes);
}

void UsageMeter::AddEntry(uint32_t user, size_t bytes) {
  estimated_ += bytes;
  if (user != 0) usage_[user].bytes += scale_ * static_cast<double>(bytes);
}

void UsageMeter::AddBlock(size_t bytes) {
  sealed_ += bytes;
  if (estimated_ < kLeastToScaleBy) return;
  scale_ = std::clamp(static_cast<double>(sealed_) / static_cast<double>(estimated_), 0.5, 3.0);
  estimated_ = sealed_ = 0;
}

void UsageMeter::Take(UsageByUser& usage) {
  for (const auto& [user, added] : usage_) {
    UserUsage& sum = usage[user];
    sum = {sum.samples + added.samples, sum.frames + added.frames, sum.bytes + added.bytes,
           sum.waits + added.waits};
  }
  usage_.clear();
}

}  // namespace profd

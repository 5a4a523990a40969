#pragma once

#include <optional>

#include "lib/base/sha256.h"
#include "lib/base/sink.h"
#include "profd/v1/snapshot.pb.h"

namespace profd::client {

// Passes a snapshot's chunks to a sink, and checks them against the summary that ends the stream.
class Receiver {
 public:
  explicit Receiver(Sink& sink) : sink_(sink) {}

  Status Accept(const v1::SnapshotResponse& response);
  Result<v1::SnapshotSummary> Finish();

 private:
  Sink& sink_;
  Sha256 checksum_;
  uint64_t bytes_ = 0;
  std::optional<v1::SnapshotSummary> summary_;
};

}  // namespace profd::client

#include "client/receiver.h"

#include <fmt/core.h>

#include "lib/base/text.h"

namespace profd::client {

Status Receiver::Accept(const v1::SnapshotResponse& response) {
  if (response.has_header()) sink_.ExpectSize(response.header().expected_bytes());
  if (response.has_summary()) summary_ = response.summary();
  if (!response.has_chunk()) return {};
  checksum_.Add(response.chunk());
  bytes_ += response.chunk().size();
  return sink_.Write(response.chunk());
}

Result<v1::SnapshotSummary> Receiver::Finish() {
  if (!summary_) return Error{Code::kDataLoss, "the download ended before its summary; try again"};
  if (summary_->bytes() != bytes_) {
    return Error{Code::kDataLoss, fmt::format("{} bytes arrived where profd sent {}; try again",
                                              bytes_, summary_->bytes())};
  }
  if (summary_->sha256() != ToHex(checksum_.Finish())) {
    return Error{Code::kDataLoss, "the download does not match its checksum; try again"};
  }
  return *summary_;
}

}  // namespace profd::client

#include "daemon/serve/grpc/captures.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "daemon/keep/captures/capture_service.h"
#include "daemon/serve/grpc/open_window.h"
#include "daemon/serve/grpc/snapshot.h"
#include "lib/base/text.h"
#include "lib/query/convert.h"

namespace profd {
namespace {

constexpr uint32_t kDefaultPageSize = 100;
constexpr uint32_t kLargestPageSize = 1000;
constexpr size_t kLargestPageBytes = 2 * kMiB;  // Clients refuse messages over 4 MiB.

v1::Capture ToMessage(const Capture& capture) {
  const CaptureDetails& details = capture.details;
  v1::Capture out;
  out.set_id(capture.id);
  out.set_trigger(Printable(capture.trigger_name()));
  *out.mutable_start() = ToTimestamp(capture.wall_begin());
  *out.mutable_end() = ToTimestamp(capture.wall_end());
  *out.mutable_labels() = ToProto(details.labels);
  out.set_note(Printable(details.note));
  // The API's enums are the stored ones after an "unspecified".
  out.set_cause(static_cast<v1::Capture::Cause>(static_cast<int>(details.cause) + 1));
  out.set_state(static_cast<v1::Capture::State>(static_cast<int>(capture.state) + 1));
  out.set_reason(Printable(details.reason));
  out.set_finding(Printable(capture.finding));
  out.set_error(Printable(capture.error));
  *out.mutable_created() = ToTimestamp(capture.created.wall);
  out.set_creator(Printable(details.creator));
  out.set_samples(capture.samples);
  out.set_bytes(capture.bytes);
  *out.mutable_filter() = ToProto(details.filter);
  if (capture.state == CaptureState::kComplete) {
    *out.mutable_coverage() = ToCoverage(
        {capture.boot_id, capture.begin, capture.end, capture.wall_offset},
        {.held_begin = capture.held_begin, .held_end = capture.held_end, .holes = capture.holes});
  }
  if (capture.command.state != CommandState::kNone) {
    v1::CaptureCommand& command = *out.mutable_command();
    command.set_state(static_cast<v1::CaptureCommand::State>(capture.command.state));
    command.set_attempts(capture.command.attempts);
    command.set_detail(Printable(capture.command.message));
  }
  return out;
}

// A page token: where a capture stands in the list, even after it has been removed.
std::string PositionOf(const Capture& capture) {
  return fmt::format("{:019}.{}", capture.created.wall, capture.id);
}

bool IsPosition(std::string_view token) {
  const auto parts = Split(token, '.');
  return parts.size() == 2 && ParseInteger<Nanos>(parts[0]) && IsCaptureId(parts[1]);
}

}  // namespace

Result<v1::CreateCaptureResponse> CreateCapture(Backend& backend, Call& call,
                                                const v1::CreateCaptureRequest& request) {
  CaptureRequest wanted{.now = {MonotonicNow(), WallNow()},
                        .cancelled = [&] { return call.cancelled(); }};
  CaptureDetails& details = wanted.details;
  PROFD_ASSIGN(wanted.window, FromProto(request.window()));
  PROFD_ASSIGN(details.filter, FromProto(request.filter()));
  details.filter.measure = details.filter.DefaultMeasure();  // It keeps both, and counts these.
  PROFD_ASSIGN(details.labels, FromProto(request.labels()));
  details.note = request.note();
  details.creator = call.caller().name;
  details.idempotency_key = request.idempotency_key();
  details.trigger = request.alert();
  if (!request.alert().empty()) details.cause = CaptureCause::kAlert;

  const auto create = [&] { return backend.captures.Create(wanted); };
  PROFD_ASSIGN(CreatedCapture created, backend.exports.Compute<CreatedCapture>(call, create));
  Capture& capture = created.capture;
  if (!created.existed) Audit(call.caller().name, "kept capture " + capture.id);

  // Without a free place to wait in, the answer is the pending capture, which is on disk.
  if (capture.state == CaptureState::kPending && !request.no_wait()) {
    if (const auto waiter = AdmitWaiter(backend); waiter.ok()) {
      PROFD_ASSIGN(capture, backend.captures.Await(capture.id, wanted.cancelled));
    }
  }
  if (capture.state == CaptureState::kFailed) {
    return Error{Code::kFailedPrecondition, "capture " + capture.id + " failed: " + capture.error};
  }
  v1::CreateCaptureResponse response;
  *response.mutable_capture() = ToMessage(capture);
  response.set_existed(created.existed);
  return response;
}

Result<v1::ListCapturesResponse> ListCaptures(Backend& backend, Call& /*call*/,
                                              const v1::ListCapturesRequest& request) {
  const std::string& token = request.page_token();
  if (!token.empty() && !IsPosition(token)) {
    return Error{Code::kInvalidArgument, "page_token is not the next_page_token of an answer"};
  }
  PROFD_ASSIGN(const Labels labels, FromProto(request.labels()));
  const int page_size =
      static_cast<int>(request.page_size() == 0 ? kDefaultPageSize
                                                : std::min(request.page_size(), kLargestPageSize));

  v1::ListCapturesResponse response;
  size_t bytes = 0;
  std::string last;
  const std::vector<Capture> captures = backend.captures.List();
  for (const Capture& capture : captures | std::views::reverse) {
    if ((!token.empty() && PositionOf(capture) >= token) ||
        (!request.trigger().empty() && request.trigger() != capture.trigger_name()) ||
        !std::ranges::includes(capture.details.labels, labels)) {
      continue;
    }
    if (response.captures_size() == page_size || bytes > kLargestPageBytes) {
      response.set_next_page_token(last);
      break;
    }
    bytes += (*response.add_captures() = ToMessage(capture)).ByteSizeLong();
    last = PositionOf(capture);
  }
  return response;
}

Status DownloadCapture(Backend& backend, Call& call, const v1::DownloadCaptureRequest& request) {
  // To Snapshot, an empty ID would mean the live recording.
  PROFD_ASSIGN(const OpenCapture open, backend.captures.Open(request.id()));
  v1::SnapshotRequest snapshot;
  snapshot.set_capture_id(open.capture.id);
  snapshot.set_format(request.format());
  *snapshot.mutable_filter() = request.filter();
  *snapshot.mutable_derive_build_ids() = request.derive_build_ids();
  return Snapshot(backend, call, snapshot);
}

Result<v1::DeleteCaptureResponse> DeleteCapture(Backend& backend, Call& call,
                                                const v1::DeleteCaptureRequest& request) {
  PROFD_ASSIGN(const Capture capture, backend.captures.Remove(request.id()));
  Audit(call.caller().name, "deleted capture " + capture.id);
  return v1::DeleteCaptureResponse();
}

}  // namespace profd

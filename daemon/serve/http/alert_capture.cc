#include "daemon/serve/http/alert_capture.h"

#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <optional>

#include "daemon/keep/captures/capture.h"
#include "profd/v1/capture.pb.h"
#include "profd/v1/status.pb.h"

namespace profd {
namespace {

using google::protobuf::util::TimeUtil;

struct Span {
  Nanos wall_begin = 0;
  Nanos wall_end = 0;
  int boot = 0;
};

// A window lies in one boot: the one with the most of it. A host that an alert's cause brought
// down has that in its previous boot.
std::optional<Span> HeldAround(Nanos wall_time, const AlertsConfig& config,
                               const v1::GetStatusResponse& status) {
  const Span wanted{wall_time - std::min(config.before, wall_time), wall_time + config.after};
  if (status.boots().empty()) return wanted;  // The daemon has only just started.
  std::optional<Span> best;
  for (const v1::Boot& boot : status.boots()) {
    const Nanos oldest = TimeUtil::TimestampToNanoseconds(boot.oldest());
    const Nanos newest =
        boot.index() == 0 ? kNever : TimeUtil::TimestampToNanoseconds(boot.newest());
    const Span held{std::max(wanted.wall_begin, oldest), std::min(wanted.wall_end, newest),
                    boot.index()};
    if (held.wall_end - held.wall_begin > (best ? best->wall_end - best->wall_begin : 0))
      best = held;
  }
  return best;
}

v1::CreateCaptureRequest RequestFor(const Alert& alert, const Span& span) {
  v1::CreateCaptureRequest request;
  *request.mutable_window()->mutable_since() = TimeUtil::NanosecondsToTimestamp(span.wall_begin);
  *request.mutable_window()->mutable_until() = TimeUtil::NanosecondsToTimestamp(span.wall_end);
  request.mutable_window()->set_boot(span.boot);
  for (const auto& [name, value] : alert.labels) {
    if (request.labels().size() < kMaxCaptureLabels) (*request.mutable_labels())[name] = value;
  }
  request.set_alert(alert.name);
  request.set_note(alert.summary);
  request.set_idempotency_key(alert.key);
  request.set_no_wait(true);
  return request;
}

}  // namespace

Result<AlertCapture> CaptureAlert(const Alert& alert, const AlertsConfig& config,
                                  const v1::GetStatusResponse& status, const HttpBackend& host,
                                  const std::string& creator) {
  const auto create = [&](const v1::CreateCaptureRequest& request) -> Result<AlertCapture> {
    PROFD_ASSIGN(const v1::CreateCaptureResponse response, host.create_capture(request, creator));
    return AlertCapture{response.capture().id(), response.existed()};
  };
  const Nanos wall_now = TimeUtil::TimestampToNanoseconds(status.now());
  // A start in the future means that the sender's clock is ahead.
  if (const auto span = HeldAround(std::min(alert.wall_start, wall_now), config, status)) {
    Result<AlertCapture> capture = create(RequestFor(alert, *span));
    if (capture.ok() || capture.error().code != Code::kOutOfRange) return capture;
  }
  const Span present{wall_now - std::min(config.before, wall_now), wall_now + config.after};
  const std::optional<Span> held = HeldAround(wall_now, config, status);
  v1::CreateCaptureRequest request = RequestFor(alert, held && held->boot == 0 ? *held : present);
  request.set_note(alert.summary + (alert.summary.empty() ? "" : " ") + "(The alert began at " +
                   TimeUtil::ToString(TimeUtil::NanosecondsToTimestamp(alert.wall_start)) +
                   ", which is not held. This is the time at which it arrived.)");
  return create(request);
}

}  // namespace profd

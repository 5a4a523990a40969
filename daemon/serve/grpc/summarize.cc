#include "daemon/serve/grpc/summarize.h"

#include <fmt/core.h>

#include <optional>

#include "daemon/serve/grpc/open_window.h"
#include "lib/base/units.h"
#include "lib/query/convert.h"
#include "lib/query/summaries.h"

namespace profd {
namespace {

using SummarizeResponse = v1::SummarizeResponse;

Result<Recording> OpenBaselineAt(Backend& backend, const Call& call, const Window& window,
                                 Nanos wall_begin) {
  // People round the times that they type.
  constexpr Nanos kFutureForgiven = 10 * kMillisecond;
  PROFD_TRY(CheckBaselineStart(window, wall_begin));
  const Nanos length = window.end - window.begin;
  if (wall_begin + length > WallNow() + kFutureForgiven) {
    return Error{Code::kOutOfRange,
                 fmt::format("it would be {}, and so end in the future; choose an earlier time",
                             FormatWallSpan(wall_begin, wall_begin + length))};
  }
  return OpenLive(backend, call, WindowAsLongAs(window, wall_begin), {});
}

Result<Recording> OpenBaseline(Backend& backend, const Call& call, const Window& window,
                               const v1::DiffOptions& options) {
  if (options.has_baseline()) {
    PROFD_ASSIGN(const Nanos wall_begin, FromProto(options.baseline(), "diff.baseline"));
    return OpenBaselineAt(backend, call, window, wall_begin);
  }
  Result<Window> baseline =
      backend.timeline.Open(window.boot_id, 2 * window.begin - window.end, window.begin);
  if (!baseline.ok()) {
    return Error{baseline.error().code,
                 baseline.error().message + ". Use a shorter window, or give --baseline"};
  }
  return LiveRecording(backend, call, *std::move(baseline), {});
}

Result<SummarizeResponse> Answer(Backend& backend, Call& call, const v1::SummarizeRequest& request,
                                 const std::string& subject,
                                 const std::function<Result<SummarizeResponse>()>& summarize) {
  PROFD_ASSIGN(SummarizeResponse response,
               backend.exports.Compute<SummarizeResponse>(call, summarize));
  const std::string_view kind = request.has_diff()      ? "diff"
                                : request.has_profile() ? "profile"
                                : request.has_threads() ? "thread dump"
                                                        : "top";
  Audit(call.caller().name, fmt::format("took a {} of {}", kind, subject));
  return response;
}

}  // namespace

Result<SummarizeResponse> Summarize(Backend& backend, Call& call,
                                    const v1::SummarizeRequest& request) {
  PROFD_TRY(CheckSummaryOptions(request));
  if (!request.capture_id().empty()) {
    PROFD_ASSIGN(const KeptRecording capture, OpenKept(backend, call, request.capture_id()));
    return Answer(backend, call, request, "capture " + capture.whole.capture_id,
                  [&] { return capture.Summarize(request); });
  }

  if (request.has_top() || request.kind_case() == v1::SummarizeRequest::KIND_NOT_SET) {
    PROFD_ASSIGN(const auto boots, OpenEachBoot(backend, call, request.window(), request.filter()));
    return Answer(backend, call, request, Describe(boots),
                  [&] { return SummarizeBoots(request, boots); });
  }
  PROFD_ASSIGN(const Recording live, OpenLive(backend, call, request.window(), request.filter()));
  std::optional<Recording> baseline;
  if (request.has_diff()) {
    Result<Recording> opened = OpenBaseline(backend, call, live.window, request.diff());
    if (!opened.ok()) return opened.error().Within("baseline");
    opened->filter = live.filter;
    baseline = *std::move(opened);
  }
  return Answer(backend, call, request, Describe(live.window),
                [&] { return Summarize(request, live, baseline ? &*baseline : nullptr); });
}

}  // namespace profd

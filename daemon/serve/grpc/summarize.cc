#include "daemon/serve/grpc/summarize.h"

#include <fmt/core.h>

#include <optional>

#include "daemon/keep/symbols/symbol_store.h"
#include "daemon/serve/grpc/open_window.h"
#include "lib/base/units.h"
#include "lib/query/convert.h"
#include "lib/query/summaries.h"

namespace profd {
namespace {

Result<Window> OpenBaselineAt(Backend& backend, const Call& call, const Window& window,
                              Nanos wall_begin) {
  // People round the times that they type.
  constexpr Nanos kOverlapForgiven = 10 * kMillisecond;
  const Nanos length = window.end - window.begin;
  const Nanos window_wall_begin = window.begin + window.wall_offset;
  if (std::abs(wall_begin - window_wall_begin) < length - kOverlapForgiven) {
    return Error{
        Code::kInvalidArgument,
        fmt::format("it starts at {} and is {} long like the window, which starts at {}, so they "
                    "would overlap; let it start no later than {}",
                    FormatWallTime(wall_begin), FormatDuration(length),
                    FormatWallTime(window_wall_begin), FormatWallTime(window_wall_begin - length))};
  }
  if (wall_begin + length > WallNow() + kOverlapForgiven) {
    return Error{Code::kOutOfRange,
                 fmt::format("it would be {}, and so end in the future; choose an earlier time",
                             FormatWallSpan(wall_begin, wall_begin + length))};
  }
  v1::Window request;
  *request.mutable_since() = ToTimestamp(wall_begin);
  *request.mutable_until() = ToTimestamp(wall_begin + length);
  Filter unused;
  return OpenWindow(backend, call, request, unused);
}

Result<Window> OpenBaseline(Backend& backend, const Call& call, const Window& window,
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
  baseline->cancelled = window.cancelled;
  return baseline;
}

}  // namespace

Result<v1::SummarizeResponse> Summarize(Backend& backend, Call& call,
                                        const v1::SummarizeRequest& request) {
  PROFD_TRY(CheckSummaryOptions(request));
  PROFD_ASSIGN(Filter filter, FromProto(request.filter()));
  PROFD_ASSIGN(const Window window, OpenWindow(backend, call, request.window(), filter));
  std::optional<Window> baseline;
  if (request.has_diff()) {
    Result<Window> opened = OpenBaseline(backend, call, window, request.diff());
    if (!opened.ok()) return opened.error().Within("baseline");
    baseline = *std::move(opened);
  }

  v1::SummarizeResponse response;
  PROFD_TRY(backend.exports.Run(call, [&](Call& /*supervised*/) -> Status {
    const auto symbolizer = backend.symbols.NewSymbolizer(window.boot_id);
    const NamedWindow source{window, *symbolizer};
    if (baseline) {
      const auto names = backend.symbols.NewSymbolizer(baseline->boot_id);
      PROFD_ASSIGN(response, SummarizeDiff({*baseline, *names}, source, filter, request.diff()));
    } else if (request.has_profile()) {
      PROFD_ASSIGN(response, SummarizeProfile(source, filter, request.profile(),
                                              backend.config.Get()->labels));
    } else {
      PROFD_ASSIGN(response, SummarizeTop(source, filter, request.top()));
    }
    return {};
  }));
  *response.mutable_now() = ToTimestamp(WallNow());
  const std::string_view kind = baseline ? "diff" : request.has_profile() ? "profile" : "top";
  Audit(call.caller().name, fmt::format("took a {} of {}", kind, Describe(window)));
  return response;
}

}  // namespace profd

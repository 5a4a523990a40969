#include "daemon/serve/grpc/explain.h"

#include "daemon/serve/grpc/open_window.h"
#include "lib/explain/explain.h"
#include "lib/query/convert.h"

namespace profd {

Result<v1::ExplainResponse> AnswerExplain(Backend& backend, Call& call,
                                          const v1::ExplainRequest& request) {
  if (!request.capture_id().empty()) {
    PROFD_ASSIGN(const KeptRecording capture, OpenKept(backend, call, request.capture_id()));
    const auto explain = [&] { return Explain(capture, request); };
    PROFD_ASSIGN(auto response, backend.exports.Compute<v1::ExplainResponse>(call, explain));
    Audit(call.caller().name, "had capture " + capture.whole.capture_id + " explained");
    return response;
  }
  v1::Window window = request.window();
  if (!window.has_last() && !window.has_since() && !window.has_until() && !window.has_command()) {
    *window.mutable_last() = ToDuration(kDefaultExplained);
  }
  PROFD_ASSIGN(const std::vector<Recording> boots,
               OpenEachBoot(backend, call, window, request.filter()));
  const Window& first = boots.front().window;
  const Result<Window> with_lead_in =
      backend.timeline.Open(first.boot_id, first.begin - kLeadIn, first.end);
  const auto explain = [&] {
    return Explain(boots, with_lead_in.ok() ? &*with_lead_in : nullptr, request.limit());
  };
  PROFD_ASSIGN(auto response, backend.exports.Compute<v1::ExplainResponse>(call, explain));
  Audit(call.caller().name, "had " + Describe(boots) + " explained");
  return response;
}

}  // namespace profd

#include "daemon/serve/grpc/browse.h"

#include "daemon/serve/grpc/open_window.h"
#include "lib/browse/browse.h"

namespace profd {

Result<v1::Sheet> AnswerBrowse(Backend& backend, Call& call, const v1::BrowseRequest& request) {
  std::vector<Recording> parts;
  if (request.capture_id().empty()) {
    PROFD_ASSIGN(parts, OpenEachBoot(backend, call, request.window(), request.filter()));
  } else {
    PROFD_ASSIGN(const KeptRecording capture, OpenKept(backend, call, request.capture_id()));
    PROFD_ASSIGN(parts.emplace_back(), capture.Select(request.window(), request.filter()));
  }
  PROFD_ASSIGN(v1::Sheet sheet,
               backend.exports.Compute<v1::Sheet>(call, [&] { return Browse(parts, request); }));
  const std::string& capture_id = parts.front().capture_id;
  Audit(call.caller().name,
        "browsed " + (capture_id.empty() ? Describe(parts) : "capture " + capture_id));
  return sheet;
}

}  // namespace profd

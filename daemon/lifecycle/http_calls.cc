#include "daemon/lifecycle/http_calls.h"

#include <fmt/core.h>

#include "daemon/keep/symbols/symbol_store.h"
#include "daemon/record/pipeline/recorder.h"
#include "daemon/serve/grpc/captures.h"
#include "daemon/serve/grpc/open_window.h"
#include "daemon/serve/grpc/status.h"
#include "lib/output/snapshot.h"
#include "lib/query/convert.h"

namespace profd {
namespace {

Result<Recording> OpenScraped(Backend& backend, const Call& call, const ProfileRequest& request) {
  PROFD_ASSIGN(Filter filter, FromProto(request.filter));
  PROFD_TRY(backend.recorder.Flush(request.end));
  PROFD_ASSIGN(Window window,
               backend.timeline.Open(backend.timeline.boot_id(), request.begin, request.end));
  Recording recording = LiveRecording(backend, call, std::move(window), std::move(filter));
  if (!recording.filter.inlined) {
    // Reading lines can take longer than scrapes are apart.
    recording.new_symbolizer = [&backend] { return backend.symbols.NewSymbolizerWithoutLines(); };
  }
  return recording;
}

Result<v1::SnapshotSummary> WriteProfile(Backend& backend, ExportPool& pool,
                                         const ProfileRequest& request, Sink& sink) {
  std::atomic<bool> abandoned = false;
  const std::stop_callback follow(request.abandoned, [&] { abandoned = true; });
  InternalCall call(request.caller, abandoned);
  PROFD_ASSIGN(const Recording recording, OpenScraped(backend, call, request));
  v1::SnapshotRequest as_pprof;
  as_pprof.set_format(v1::FORMAT_PPROF);
  const auto write_pprof = [&] { return WriteSnapshot(recording, as_pprof, sink); };
  PROFD_ASSIGN(auto summary, pool.Compute<v1::SnapshotSummary>(call, write_pprof));
  Audit(request.caller, fmt::format("took a profile of {}: {} samples, {} bytes, sha256 {}",
                                    Describe(recording.window), summary.samples(), summary.bytes(),
                                    summary.sha256()));
  return summary;
}

}  // namespace

HttpBackend HttpCallsOn(Backend& backend, const std::atomic<bool>& stopping) {
  HttpBackend calls;
  calls.get_status = [&backend, &stopping] {
    InternalCall call("HTTP", stopping);
    return GetStatus(backend, call, {});
  };
  calls.create_capture = [&backend, &stopping](const v1::CreateCaptureRequest& request,
                                               const std::string& creator) {
    InternalCall call(creator, stopping);
    return CreateCapture(backend, call, request);
  };
  // With a pool of their own, scrapes take no slot and no turn from the API's queries.
  calls.write_profile = [&backend,
                         pool = std::make_shared<ExportPool>(backend.config, backend.trimmer, 1)](
                            const ProfileRequest& request, Sink& sink) {
    return WriteProfile(backend, *pool, request, sink);
  };
  return calls;
}

}  // namespace profd

#include "client/commands.h"
#include "client/download.h"
#include "client/selection.h"
#include "lib/base/text.h"

namespace profd::client {
namespace {

Result<int> RunGet(Session& session, const Arguments& arguments) {
  if (arguments.operands.size() != 1) return UsageError("get takes one ID from `profctl list`");
  if (session.targets.size() > 1) return UsageError("a capture is on one host; give one --host");
  PROFD_ASSIGN(const Destination destination, ChooseDestination(arguments, /*many_hosts=*/false));
  v1::DownloadCaptureRequest request;
  request.set_id(Printable(Trim(arguments.operands.front())));
  request.set_format(destination.format);
  PROFD_ASSIGN(*request.mutable_filter(), ParseFilter(arguments));
  Downloader downloader(session, destination, request.id());
  const auto outcomes = ForEachHost(session, [&](Connection& connection, HostOutcome& outcome) {
    return downloader.Save(connection, outcome, [&](Sink& sink, const Downloader::Retry* retry) {
      if (retry != nullptr) {
        request.mutable_derive_build_ids()->Assign(retry->derive_build_ids.begin(),
                                                   retry->derive_build_ids.end());
      }
      return connection.DownloadCapture(request, sink);
    });
  });
  return downloader.Conclude(outcomes, arguments.Has("--strict"));
}

}  // namespace

Command GetCommand() {
  return {.name = "get",
          .summary = "Download a capture, in any format",
          .operands = "ID",
          .groups = {OutputOptions(), MeasureOptions(), FilterOptions()},
          .examples = R"(  profctl get ID && perf report
  profctl get ID -o incident.tar.zst
  profctl get ID --unit api --format folded -o -)",
          .run = RunGet};
}

}  // namespace profd::client

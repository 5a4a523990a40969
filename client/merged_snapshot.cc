#include "client/merged_snapshot.h"

#include <fmt/core.h>

#include <mutex>

#include "client/coverage.h"
#include "client/download.h"
#include "lib/base/text.h"
#include "lib/output/folded.h"
#include "lib/output/pprof.h"
#include "lib/query/profile_merger.h"
#include "lib/query/resampling.h"

namespace profd::client {
namespace {

v1::SummarizeRequest ProfileRequestFor(const v1::SnapshotRequest& snapshot) {
  v1::SummarizeRequest request;
  *request.mutable_window() = snapshot.window();
  *request.mutable_filter() = snapshot.filter();
  request.mutable_profile()->set_all_events(snapshot.format() == v1::FORMAT_PPROF);
  request.mutable_profile()->set_addresses(snapshot.format() == v1::FORMAT_PPROF);
  return request;
}

}  // namespace

Result<int> SaveMergedSnapshot(Session& session, const v1::SnapshotRequest& snapshot,
                               const Destination& destination, bool strict) {
  PROFD_ASSIGN(const auto file, destination.Open(session.signals, ""));
  const v1::SummarizeRequest request = ProfileRequestFor(snapshot);
  std::mutex mutex;
  ProfileMerger merger;
  std::vector<std::string> remarks;
  if (const std::string filter = snapshot.filter().ShortDebugString(); !filter.empty()) {
    remarks.push_back("filter: " + filter);
  }
  uint64_t hosts = 0;
  uint64_t samples = 0;
  const auto outcomes =
      ForEachHost(session, [&](Connection& connection, HostOutcome& outcome) -> Status {
        PROFD_ASSIGN(v1::SummarizeResponse response, connection.Summarize(request));
        for (const auto& [key, value] : snapshot.labels()) {
          (*response.mutable_profile()->mutable_labels())[key] = value;
        }
        const std::lock_guard lock(mutex);
        PROFD_TRY(merger.Add(outcome.host, response));
        ++hosts;
        samples += response.profile().samples();
        outcome.complete = response.coverage().complete();
        WarnOfGaps(session.console, outcome.prefix, response.coverage(), response.warnings());
        for (const std::string& line : DescribeHoles(response.coverage().holes())) {
          remarks.push_back(Printable(outcome.prefix + line));
        }
        // Those of a host without samples name what did not pass the filter.
        if (response.profile().samples() > 0) {
          for (const std::string& warning : response.warnings()) {
            remarks.push_back(Printable(outcome.prefix + warning));
          }
        }
        response.clear_profile();
        outcome.json.AddFieldsOf(response);
        return {};
      });

  JsonObject json;
  if (hosts > 0) {
    Profile profile = merger.Finish();
    profile.remarks = std::move(remarks);
    PROFD_TRY(snapshot.format() == v1::FORMAT_PPROF ? WritePprof(profile, *file)
                                                    : WriteFolded(profile, *file));
    PROFD_TRY(Deliver(session.console, *file,
                      fmt::format("{} of {}", Counted(samples, "sample"), Counted(hosts, "host")),
                      json));
    if (const auto warning = ResamplingWarning(profile)) session.console.Warn(*warning);
  }
  if (session.json) {
    json.Add("samples", std::to_string(samples)).Add("hosts", HostsJson(outcomes));
    if (destination.path == kStandardOutput) {
      session.console.PrintAside(json.ToString());
    } else {
      PROFD_TRY(session.console.Print(json.ToString()));
    }
  }
  return ExitStatusOf(outcomes, strict);
}

}  // namespace profd::client

#include "daemon/serve/http/scrapes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <condition_variable>
#include <set>

#include "daemon/serve/http/scrape_query.h"
#include "lib/base/bounded_sink.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/recording/hole.h"
#include "profd/v1/snapshot.pb.h"

namespace profd {
namespace {

constexpr size_t kLargestProfile = 32 * kMiB;

Status SleepUntil(Nanos end, const std::stop_token& abandoned) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(
      lock, abandoned, std::chrono::nanoseconds(end - MonotonicNow()), [] { return false; });
  if (!abandoned.stop_requested()) return {};
  return Error{Code::kCancelled, "the client closed its side before the window ended"};
}

std::string CausesOfHoles(const v1::Coverage& coverage) {
  std::set<std::string_view> causes;
  for (const v1::Hole& hole : coverage.holes()) {
    causes.insert(NameOf(static_cast<HoleCause>(hole.cause() - 1)));
  }
  return fmt::to_string(fmt::join(causes, ", "));
}

}  // namespace

HttpResponse Scrapes::Answer(const HttpRequest& request) {
  Result<HttpResponse> response = TakeProfile(request);
  if (response.ok()) return *std::move(response);
  const Error& error = response.error();
  return AsPprofError(
      {error.code == Code::kInvalidArgument ? 400U : 503U, Printable(error.message) + "\n"});
}

Result<HttpResponse> Scrapes::TakeProfile(const HttpRequest& request) {
  PROFD_ASSIGN(const ScrapeQuery query, ParseScrapeQuery(request.query));
  const std::string client =
      fmt::format("{} {} {}", request.peer, query.length, query.filter.SerializeAsString());
  const Nanos now = MonotonicNow();
  const ProfileRequest wanted{windows_.Begin(client, now, query.length), now + query.length,
                              query.filter, "scraper " + request.peer, request.abandoned};
  PROFD_TRY(SleepUntil(wanted.end, request.abandoned));

  HttpResponse response{.content_type = "application/octet-stream",
                        .headers = {{"Cache-Control", "no-store"}}};
  BoundedSink sink(response.body, kLargestProfile,
                   {Code::kInvalidArgument,
                    fmt::format("the profile is over {}; ask for fewer seconds, or add a filter",
                                FormatSize(kLargestProfile))});
  PROFD_ASSIGN(const v1::SnapshotSummary summary, backend_.write_profile(wanted, sink));
  windows_.NoteAnswered(client, wanted.end, MonotonicNow());
  if (!summary.coverage().complete()) {
    ++incomplete_total_;
    response.headers.emplace_back("Profd-Holes", CausesOfHoles(summary.coverage()));
  }
  return response;
}

HttpResponse AsPprofError(HttpResponse response) {
  response.headers.emplace_back("X-Go-Pprof", "1");
  return response;
}

}  // namespace profd

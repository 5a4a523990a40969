#include "client/sources.h"

#include <fmt/core.h>

#include <filesystem>
#include <numeric>

#include "client/bundle_source.h"
#include "client/selection.h"
#include "lib/base/proto_time.h"
#include "lib/base/text.h"

namespace profd::client {
namespace {

bool ReadsKept(const Arguments& arguments) {
  return arguments.Has("--capture") || arguments.Has("--input");
}

Status CheckCombination(const Session& session, const Arguments& arguments) {
  // As from an unset shell variable, which must not quietly choose the daemon.
  for (const char* option : {"--capture", "--input", "--baseline-input"}) {
    if (arguments.Has(option) && Trim(arguments.Text(option)).empty()) {
      return UsageError(fmt::format("{} is empty", option));
    }
  }
  if (ReadsKept(arguments)) {
    PROFD_TRY(arguments.Refuse({"--after", "--boot", "--keep"},
                               "is for the live recording, and not for a capture or a bundle"));
  }
  if (arguments.Has("--capture") && session.many_hosts) {
    return UsageError("a capture is on one host; give one --host");
  }
  if (!arguments.Has("--input")) return {};
  PROFD_TRY(arguments.Refuse({"--capture", "--host", "--hosts-file"},
                             "cannot go with -i, which reads a file"));
  const std::string input = arguments.Text("--input");
  if (input == "-" && arguments.Text("--baseline-input") == "-") {
    return UsageError("standard input can be only one of the two bundles");
  }
  if (std::error_code unused;
      std::filesystem::equivalent(input, arguments.Text("--output"), unused)) {
    return UsageError("-o would replace the bundle that -i reads; name another file");
  }
  return {};
}

Nanos WallMiddleOf(const Window& window) {
  return std::midpoint(window.held_begin(), window.held_end()) + window.wall_offset;
}

// Turns a time of day into the one that is nearest to `wall_time`.
Status PutOnDay(Arguments& arguments, const std::string& option, Nanos wall_time) {
  if (!IsTimeOfDay(arguments.Text(option))) return {};
  PROFD_ASSIGN(const Nanos time, arguments.WallTime(option, wall_time + kDay / 2));
  arguments.options[option] = {fmt::format("@{}.{:09}", time / kSecond, time % kSecond)};
  return {};
}

}  // namespace

OptionGroup SourceOptions() {
  return {"Source, if not the live recording; the window is then all of it, or --last of it",
          {{"--capture", "ID", "A capture on the daemon, by its ID or the start of that"},
           {"-i,--input", "FILE", "A bundle, or - for standard input; needs no daemon"}}};
}

Option BaselineInputOption() {
  return {"--baseline-input", "FILE", "A bundle to compare with, such as the last release's"};
}

Result<Sources> Sources::Choose(Session& session, const Arguments& arguments) {
  PROFD_TRY(CheckCombination(session, arguments));
  Sources sources(session);
  sources.capture_id_ = Printable(Trim(arguments.Text("--capture")));
  if (arguments.Has("--input")) {
    PROFD_ASSIGN(sources.bundle_, BundleSource::Open(arguments.Text("--input")));
  }
  if (arguments.Has("--baseline-input")) {
    PROFD_ASSIGN(sources.baseline_, BundleSource::Open(arguments.Text("--baseline-input")));
  }
  PROFD_TRY(sources.ParseTimes(arguments));
  if (!ReadsKept(arguments) && !arguments.Has("--no-wait")) {
    AnnounceWait(session.console, sources.window_);
  }
  return sources;
}

Status Sources::ParseTimes(Arguments arguments) {
  if (baseline_) PROFD_TRY(PutOnDay(arguments, "--baseline", WallMiddleOf(baseline_->window())));
  std::optional<Nanos> middle;
  for (const char* option : {"--since", "--until", "--around", "--baseline"}) {
    if (!ReadsKept(arguments) || !IsTimeOfDay(arguments.Text(option))) continue;
    if (!middle) {
      PROFD_ASSIGN(middle, WallMiddle());
    }
    PROFD_TRY(PutOnDay(arguments, option, *middle));
  }
  PROFD_ASSIGN(window_, ParseWindow(arguments, WallNow(), session_->many_hosts));
  if (ReadsKept(arguments) && !arguments.Has("--last")) window_.clear_last();
  if (arguments.Has("--baseline")) {
    PROFD_ASSIGN(const Nanos start, arguments.WallTime("--baseline", WallNow()));
    baseline_start_ = std::max<Nanos>(start, 0);
  }
  return {};
}

Result<Nanos> Sources::WallMiddle() const {
  if (bundle_) return WallMiddleOf(bundle_->window());
  Connection connection(session_->targets.front(), session_->timeout);
  PROFD_ASSIGN(const auto listed, connection.ListCaptures({}, kMostListedCaptures));
  for (const v1::Capture& capture : listed.captures()) {
    if (capture.id().starts_with(capture_id_)) {
      return std::midpoint(NanosOf(capture.start()), NanosOf(capture.end()));
    }
  }
  return WallNow();  // The daemon will say that there is no such capture.
}

std::vector<HostOutcome> Sources::ForEach(
    const std::function<Status(Source&, HostOutcome&)>& work) const {
  if (!bundle_) return ForEachHost(*session_, work);
  std::vector<HostOutcome> outcomes(1);
  HostOutcome& outcome = outcomes.front();
  outcome.host = bundle_->name();
  outcome.status = work(*bundle_, outcome);
  if (!outcome.status.ok()) session_->console.Fail(outcome.status.error().message);
  return outcomes;
}

Result<v1::SummarizeResponse> Sources::Summarize(Source& source,
                                                 const v1::SummarizeRequest& request) const {
  return baseline_ ? baseline_->DiffOf(source, request) : source.Summarize(request);
}

}  // namespace profd::client

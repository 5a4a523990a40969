#include "client/sources.h"

#include <fmt/core.h>

#include <filesystem>
#include <numeric>

#include <algorithm>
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

WallRange RangeOf(const Window& window) {
  // The wall clock may have jumped ahead meanwhile, as after a suspend.
  return {window.held_begin() + std::min(window.segments.front().wall_offset, window.wall_offset),
          window.held_end() + window.wall_offset};
}

std::string Typed(Nanos wall_time) {
  return fmt::format("@{}.{:09}", wall_time / kSecond, wall_time % kSecond);
}

// Turns a time of day into the one that is nearest to the range.
Status PutOnDay(Arguments& arguments, const std::string& option, const WallRange& range) {
  if (!IsTimeOfDay(arguments.Text(option))) return {};
  PROFD_ASSIGN(const Nanos time,
               arguments.WallTime(option, std::midpoint(range.begin, range.end) + kDay / 2));
  arguments.options[option] = {Typed(time)};
  return {};
}

}  // namespace

OptionGroup SourceOptions() {
  return {"Source (default: the live recording)",
          {{"--capture", "ID",
            "A capture on the daemon. The window is then all of it, and --last counts back from "
            "its end"},
           {"-i,--input", "FILE",
            "The same for a bundle, or - for standard input. It needs no daemon"}}};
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
  if (baseline_) PROFD_TRY(PutOnDay(arguments, "--baseline", RangeOf(baseline_->window())));
  const std::initializer_list<std::string> times = {"--since", "--until", "--around", "--baseline"};
  if (ReadsKept(arguments) &&
      std::ranges::any_of(times, [&](const auto& name) { return arguments.Has(name); })) {
    PROFD_ASSIGN(const WallRange range, KeptRange());
    for (const std::string& option : times) PROFD_TRY(PutOnDay(arguments, option, range));
    if (arguments.Has("--until") && !arguments.Has("--last") && !arguments.Has("--around")) {
      arguments.options.try_emplace("--since", std::vector{Typed(range.begin)});
    }
  }
  PROFD_ASSIGN(window_, ParseWindow(arguments, WallNow(), session_->many_hosts));
  if (ReadsKept(arguments) && !arguments.Has("--last")) window_.clear_last();
  if (arguments.Has("--baseline")) {
    PROFD_ASSIGN(const Nanos start, arguments.WallTime("--baseline", WallNow()));
    baseline_start_ = std::max<Nanos>(start, 0);
  }
  return {};
}

Result<WallRange> Sources::KeptRange() const {
  if (bundle_) return RangeOf(bundle_->window());
  PROFD_ASSIGN(const auto listed, Connect({})->ListCaptures({}, kMostListedCaptures));
  for (const v1::Capture& capture : listed.captures()) {
    if (!capture.id().starts_with(capture_id_)) continue;
    return WallRange{NanosOf(capture.coverage().held_start()),
                     NanosOf(capture.coverage().held_end())};
  }
  return WallRange();  // The daemon will say that there is no such capture.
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

std::unique_ptr<Source> Sources::Open(std::stop_token stop) const {
  if (bundle_) return bundle_->StoppedBy(std::move(stop));
  return Connect(std::move(stop));
}

std::unique_ptr<Connection> Sources::Connect(std::stop_token stop) const {
  return std::make_unique<Connection>(session_->targets.front(), session_->timeout,
                                      std::move(stop));
}

Result<Holdings> Sources::ReadHoldings(const std::stop_token& stop) const {
  if (!kept_as().empty()) {
    PROFD_ASSIGN(const WallRange range, KeptRange());
    if (range.end == 0) return Error{Code::kNotFound, kept_as() + " is no longer on the daemon"};
    return Holdings{range};
  }
  PROFD_ASSIGN(const v1::GetStatusResponse status, Connect(stop)->GetStatus());
  const Nanos now = NanosOf(status.now());
  Holdings held{{now - kSecond, now}};
  int32_t first_boot = 0;
  for (const v1::Boot& boot : status.boots()) first_boot = std::min(first_boot, boot.index());
  for (const v1::Boot& boot : status.boots()) {
    held.range.begin = std::min(held.range.begin, NanosOf(boot.oldest()));
    if (boot.index() > first_boot) held.reboots.push_back(NanosOf(boot.oldest()));
  }
  return held;
}

std::string Sources::kept_as() const {
  if (bundle_) return bundle_->name();
  return capture_id_.empty() ? "" : "capture " + capture_id_;
}

Result<v1::SummarizeResponse> Sources::Summarize(Source& source,
                                                 const v1::SummarizeRequest& request) const {
  return baseline_ ? baseline_->DiffOf(source, request) : source.Summarize(request);
}

}  // namespace profd::client

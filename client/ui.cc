#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/rand.h>

#include <boost/asio/io_context.hpp>

#include "client/browser.h"
#include "client/commands.h"
#include "client/exit_status.h"
#include "client/selection.h"
#include "client/ui_router.h"
#include "lib/base/host_port.h"
#include "lib/base/proto_time.h"
#include "lib/base/text.h"
#include "lib/http/server.h"
#include "lib/recording/filter.h"

namespace profd::client {
namespace {

// A browser has up to six requests open, and may take a large file through a slow tunnel.
constexpr HttpLimits kLimits{.body_bytes = 64 * kKiB, .timeout = 10 * kMinute, .handlers = 8};

Result<HostPort> ListenAddress(const Arguments& arguments) {
  std::string typed(Trim(arguments.Text("--listen", "0")));
  if (ParseInteger<uint16_t>(typed)) typed.insert(0, ":");
  if (typed.starts_with(':') && typed.rfind(':') == 0) typed.insert(0, "127.0.0.1");
  Result<HostPort> place = ParseHostPort(typed);
  if (!place.ok()) {
    return UsageError(fmt::format(
        "--listen: \"{}\" is not a port or a loopback address with one, such as 8080 or [::1]:8080",
        arguments.Text("--listen")));
  }
  if (place->IsLoopback()) return place;
  return UsageError(fmt::format(
      "--listen: {} is not a loopback address, and the page has no TLS. From another machine, use "
      "`profctl ui --host`, or a tunnel such as `ssh -L 8080:127.0.0.1:8080`",
      place->host));
}

Result<std::string> NewToken() {
  std::array<unsigned char, 16> bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1)
    return Error{Code::kInternal, "cannot get random bytes for a token"};
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

// The options as the page's state, in the fragment of its address.
Result<std::string> OpeningView(const Arguments& arguments, const v1::Window& window,
                                Nanos held_end) {
  PROFD_ASSIGN(const v1::Filter filter, ParseFilter(arguments));
  std::vector<std::string> parts;
  if (std::ranges::any_of(std::array{"--last", "--since", "--until", "--around"},
                          [&](const char* option) { return arguments.Has(option); })) {
    const Nanos end = window.has_until() ? NanosOf(window.until()) : held_end;
    const Nanos begin = window.has_since() ? NanosOf(window.since()) : end - NanosOf(window.last());
    parts.push_back(
        fmt::format("visible={},{}", std::max<Nanos>(begin, 0) / kMillisecond, end / kMillisecond));
  }
  if (filter.measure() != v1::MEASURE_UNSPECIFIED)
    parts.emplace_back(filter.measure() == v1::MEASURE_WALL ? "view=wall" : "view=waits");
  const auto add = [&](std::string_view option, std::string_view name,
                       const auto& values) -> Status {
    if (values.size() > 1) return UsageError(fmt::format("the page takes one value of {}", option));
    for (const auto& value : values)
      parts.push_back(fmt::format("{}={}", name, PercentEncoded(fmt::format("{}", value))));
    return {};
  };
  PROFD_TRY(add("--unit", "unit", filter.units()));
  PROFD_TRY(add("--container", "container", filter.containers()));
  PROFD_TRY(add("--pod", "pod", filter.pods()));
  PROFD_TRY(add("--pid", "pid", filter.pids()));
  PROFD_TRY(add("--tid", "tid", filter.tids()));
  PROFD_TRY(add("--event", "event", filter.events()));
  return parts.empty() ? "" : fmt::format("#{}", fmt::join(parts, "&"));
}

// A missing capture, a refusal and a daemon that is too old are better told here than in the page.
// Returns whether it has only waits, as when it was kept with --reason.
Result<bool> TrySource(const Sources& sources) {
  v1::BrowseRequest request;
  request.set_capture_id(sources.capture_id());
  SetNanos(request.mutable_window()->mutable_last(), kMillisecond);
  const Result<v1::Sheet> sheet = sources.Open({})->Browse(request);
  if (sheet.ok()) return IsThreadTime(sheet->event());
  const Code code = sheet.error().code;
  const bool only_that_moment =
      code == Code::kOutOfRange || code == Code::kDataLoss || code == Code::kResourceExhausted;
  if (only_that_moment) return false;
  return sheet.error();
}

Result<int> RunUi(Session& session, Arguments arguments) {
  arguments.options.try_emplace("--no-wait");  // The page fills in as time passes.
  if (session.many_hosts && !arguments.Has("--input"))
    return UsageError("the page shows one host; give one --host");
  PROFD_ASSIGN(HostPort place, ListenAddress(arguments));
  PROFD_ASSIGN(const Sources sources, Sources::Choose(session, arguments));
  PROFD_ASSIGN(const bool only_waits, TrySource(sources));
  if (only_waits && !arguments.Has("--wall")) arguments.options.try_emplace("--waits");
  PROFD_ASSIGN(const Holdings held, sources.ReadHoldings({}));
  PROFD_ASSIGN(const std::string view, OpeningView(arguments, sources.window(), held.range.end));

  PROFD_ASSIGN(const std::string token, NewToken());
  UiRouter router(token, UiAnswers(sources), session.console);
  boost::asio::io_context loop;
  const auto server = HttpServer::Start(loop,
                                        {.listen = place.ToString(),
                                         .limits = kLimits,
                                         .listen_advice = "change --listen, or leave it out",
                                         .body_advice = "select fewer processes"},
                                        router);
  // Its own code would give the exit status of an unreachable daemon.
  if (!server.ok()) return Error{Code::kInternal, server.error().message};
  place.port = (*server)->port();
  const auto address_with = [&](const std::string& secret) {
    return fmt::format("http://{}/?token={}{}", place.ToString(), secret, view);
  };
  const std::string address = address_with(token);
  PROFD_TRY(session.console.Print(session.json ? JsonObject().Add("address", address).ToString()
                                               : address + "\n"));

  const auto browser = arguments.Has("--no-browser") ? std::nullopt : FindBrowser();
  if (browser) {
    // Every user can read a browser's arguments.
    PROFD_ASSIGN(const std::string once, NewToken());
    router.AllowOnce(once);
    StartBrowser(*browser, address_with(once), session.console);
  } else {
    session.console.Note(fmt::format(
        "Open that address in a browser. From another machine, first run: ssh -L {}:{} THIS_HOST",
        place.port, place.ToString()));
  }
  session.console.Note("Whoever has the address can read the recording. Press Ctrl-C to stop.");
  loop.run();
  return kExitDone;
}

}  // namespace

Command UiCommand() {
  OptionGroup window = WindowOptions();
  window.title = "Window to open on (default: all that is held)";
  std::erase_if(window.options, [](const Option& option) {
    return option.name == "--after" || option.name == "--boot";
  });
  window.options.front().help = "This long, up to now: 90s, 1h30m, 7d";
  return {.name = "ui",
          .summary = "Browse the whole history in a browser",
          .groups = {SourceOptions(),
                     std::move(window),
                     {"Filter to open with",
                      {{"--unit", "UNIT", "This systemd unit"},
                       {"--container", "NAME", "This container, by name or ID; * is any text"},
                       {"--pod", "NAMESPACE/NAME", "This Kubernetes pod; * is any text"},
                       {"--pid", "PID", "This process"},
                       {"--tid", "TID", "This thread"},
                       {"--event", "NAME", "This of the sampled events"}}},
                     MeasureOptions(),
                     {"Server",
                      {{"--listen", "ADDRESS",
                        "A port, or a loopback address with one [any free port]"},
                       {"--no-browser", "", "Only print the address"}}}},
          .examples = R"(  profctl ui
  profctl ui --around 03:12 --span 10m --waits --unit api
  profctl ui --host web1:7443
  profctl ui -i incident.tar.zst
  ssh -t -L 8080:127.0.0.1:8080 web1 sudo profctl ui --listen 8080)",
          .run = RunUi};
}

}  // namespace profd::client

#include "daemon/lifecycle/control_loop.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/signalfd.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>

#include "daemon/lifecycle/control_signals.h"
#include "daemon/lifecycle/http_calls.h"
#include "daemon/lifecycle/instance_lock.h"
#include "daemon/lifecycle/reload.h"
#include "daemon/lifecycle/service_manager.h"
#include "daemon/lifecycle/stages.h"
#include "daemon/serve/grpc/server.h"
#include "daemon/serve/http/endpoints.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/base/version.h"

namespace profd {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

constexpr Nanos kLongestTick = 5 * kSecond;

class ControlLoop {
 public:
  explicit ControlLoop(const ConfigSource& source) : source_(source) {}

  Status Start(const Config& config) {
    const sigset_t wanted = ControlSignals();
    const int descriptor = signalfd(-1, &wanted, SFD_CLOEXEC);
    if (descriptor < 0) return SystemError("cannot create a signalfd");
    signals_.assign(descriptor);
    PROFD_ASSIGN(lock_, InstanceLock::Take(config.server.socket, config.state_dir));
    PROFD_ASSIGN(stages_, Stages::Start(config));
    PROFD_ASSIGN(server_, ApiServer::Start(loop_, backend()));
    PROFD_ASSIGN(http_, HttpEndpoints::Start(loop_, config, HttpCallsOn(backend(), stopping_)));
    backend().trimmer.Request();
    Log(LogLevel::kInfo, "profd {} is {}; listening on {}", Version(), Activity(),
        config.server.socket);
    NotifyReady(Activity());
    return {};
  }

  void Run() {
    AwaitSignal();
    Tick();
    loop_.run();
    // This cancels the webhook's calls. Timers and signals heed it too, since the server's
    // destructor runs the loop once more.
    stopping_ = true;
    NotifyStopping();
  }

 private:
  Backend& backend() { return stages_->backend(); }

  std::string Activity() {
    const auto config = backend().config.Get();
    return fmt::format("recording {} at {} Hz", fmt::join(config->sampling.events, ", "),
                       config->sampling.frequency);
  }

  void AwaitSignal() {
    const auto into = asio::buffer(&signal_, sizeof signal_);
    signals_.async_read_some(into, [this](const error_code& error, size_t /*bytes*/) {
      if (error || stopping_) return;
      const auto signal = static_cast<int>(signal_.ssi_signo);
      if (signal == SIGHUP) {
        Reload();
        return AwaitSignal();
      }
      Log(LogLevel::kInfo, "stopping on {}", signal == SIGINT ? "SIGINT" : "SIGTERM");
      loop_.stop();
    });
  }

  void Tick() {
    watchdog_.Check(backend().recorder.last_progress());
    server_->Refresh();
    timer_.expires_after(std::chrono::nanoseconds(std::min(kLongestTick, watchdog_.interval())));
    timer_.async_wait([this](const error_code& error) {
      if (!error && !stopping_) Tick();
    });
  }

  void Reload() {
    NotifyReloading();
    const Result<ReloadPlan> plan = ApplyNewSettings();
    std::string problem;
    if (!plan.ok()) {
      const auto lines = Split(plan.error().message, '\n');
      for (const std::string_view line : lines) LogLine(LogLevel::kError, line);
      LogLine(LogLevel::kError, "the reload was refused; the old settings stay in effect");
      problem = fmt::format("the last reload was refused, and the old settings stay in effect: {}",
                            fmt::join(lines, "; "));
    } else {
      Log(LogLevel::kInfo, "reloaded the settings; changed: {}",
          plan->applied.empty() ? "none" : fmt::to_string(fmt::join(plan->applied, ", ")));
      if (!plan->deferred.empty()) {
        problem = fmt::format("restart profd to apply {}", fmt::join(plan->deferred, ", "));
        LogLine(LogLevel::kWarning, problem);
      }
    }
    backend().service.Update([&](ServiceFacts& facts) {
      ++(plan.ok() ? facts.reloads_total : facts.reload_failures_total);
      facts.reload_problem = problem;
    });
    NotifyReady(problem.empty() ? Activity() : Activity() + "; " + problem);
  }

  // All of them or none.
  Result<ReloadPlan> ApplyNewSettings() {
    PROFD_ASSIGN(const Config loaded, LoadConfig(source_));
    ReloadPlan plan = PlanReload(*backend().config.Get(), loaded);
    PROFD_ASSIGN(const auto apply_to_server, server_->Prepare(plan.config.server));
    PROFD_TRY(stages_->Reconfigure(plan.config));
    apply_to_server();
    http_->Reconfigure(plan.config);
    return plan;
  }

  const ConfigSource& source_;
  asio::io_context loop_;
  signalfd_siginfo signal_{};
  asio::posix::stream_descriptor signals_{loop_};
  asio::steady_timer timer_{loop_};
  Watchdog watchdog_;
  std::atomic<bool> stopping_ = false;
  std::unique_ptr<InstanceLock> lock_;
  std::unique_ptr<Stages> stages_;
  std::unique_ptr<ApiServer> server_;
  std::unique_ptr<HttpEndpoints> http_;
};

}  // namespace

Status RunDaemon(const ConfigSource& source, const Config& config) {
  ControlLoop loop(source);
  PROFD_TRY(loop.Start(config));
  loop.Run();
  return {};
}

}  // namespace profd

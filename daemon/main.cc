// profd: the daemon's command line.
#include <CLI/CLI.hpp>
#include <iostream>
#include <map>

#include "daemon/lifecycle/control_loop.h"
#include "daemon/lifecycle/process_setup.h"
#include "daemon/serve/tls/credentials.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/base/version.h"

namespace profd {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;

constexpr char kFooter[] = R"(profd stays in the foreground and logs to stderr. SIGTERM stops it.
SIGHUP reloads the settings and keeps the recording.

Examples:
  profd --set sampling.frequency=999 --set buffer.max_age=5m
  profd --socket /tmp/p/profd.sock --state-dir /tmp/p/state
  profd --config new.toml --check-config)";

struct Options {
  ConfigSource source;
  bool check_config = false;
  bool print_config = false;
  LogLevel log_level = LogLevel::kInfo;
};

// Gives an exit status if there is nothing more to do.
std::optional<int> ParseOptions(int argc, char** argv, Options& options) {
  const std::map<std::string, LogLevel> levels = {{"debug", LogLevel::kDebug},
                                                  {"info", LogLevel::kInfo},
                                                  {"warning", LogLevel::kWarning},
                                                  {"error", LogLevel::kError}};
  std::string socket;
  std::string state_dir;
  std::string level = "info";
  CLI::App app("A flight recorder for a Linux host's CPUs. Read it with profctl.", "profd");
  app.footer(kFooter);
  app.add_option(
         "--config", options.source.file,
         "Read this file, then conf.d/*.toml beside it (default: " + options.source.file + ")")
      ->option_text("FILE");
  app.add_option("--set", options.source.overrides, "Override a setting; needs no TOML quoting")
      ->option_text("KEY=VALUE")
      ->allow_extra_args(false);
  app.add_option("--socket", socket, "Listen here (default: " + ServerConfig().socket + ")")
      ->option_text("PATH");
  app.add_option("--state-dir", state_dir,
                 "Keep history, captures and symbols here (default: " + Config().state_dir + ")")
      ->option_text("DIR");
  app.add_option("--log-level", level, "debug, info (the default), warning or error")
      ->option_text("LEVEL")
      ->check(CLI::IsMember(levels));
  app.add_flag("--check-config", options.check_config, "Check the settings and exit");
  app.add_flag("--print-config", options.print_config, "Print every setting as TOML and exit");
  app.set_version_flag("--version", "profd " + std::string(Version()),
                       "Print the version and exit");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  options.source.file_required = app.count("--config") > 0;
  if (app.count("--socket") > 0) options.source.overrides.push_back("server.socket=" + socket);
  if (app.count("--state-dir") > 0) options.source.overrides.push_back("state_dir=" + state_dir);
  options.log_level = levels.at(level);
  return std::nullopt;
}

Status Check(const Config& config) {
  if (!config.server.listen.empty()) {
    PROFD_TRY(TlsCredentials::Check(TlsFiles::ForGrpc(config.server.tls)));
  }
  if (config.http.listen.empty() || config.http.tls.cert.empty()) return {};
  return TlsCredentials::Check(TlsFiles::ForHttp(config.http.tls));
}

// --check-config and --print-config.
int ShowConfig(const Options& options) {
  const Result<Config> config = LoadConfig(options.source);
  Status status = config.ok() ? Status() : config.error();
  if (status.ok() && options.check_config) status = Check(*config);
  if (!status.ok()) {
    for (const std::string_view line : Split(status.error().message, '\n')) {
      std::cerr << Printable(line) << '\n';
    }
    return kFailed;
  }
  std::cout << (options.print_config ? PrintConfig(*config) : "The settings are valid.\n");
  return std::cout.flush() ? 0 : kFailed;
}

int Serve(const Options& options) {
  SetUpProcess();
  const LogScope log(options.log_level);
  const Result<Config> config = LoadConfig(options.source);
  const Status status = config.ok() ? RunDaemon(options.source, *config) : config.error();
  if (status.ok()) return 0;
  for (const std::string_view line : Split(status.error().message, '\n')) {
    LogLine(LogLevel::kError, line);
  }
  return kFailed;
}

}  // namespace
}  // namespace profd

int main(int argc, char** argv) {
  profd::Options options;
  if (const auto status = profd::ParseOptions(argc, argv, options)) return *status;
  return options.check_config || options.print_config ? profd::ShowConfig(options)
                                                      : profd::Serve(options);
}

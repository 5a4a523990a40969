#include "support/daemon.h"

#include <unistd.h>

#include <csignal>
#include <iostream>

#include "lib/base/text.h"
#include "support/check.h"

namespace profd::test {
namespace {

Argv DefaultSettings() {
  Argv settings = {"sampling.frequency=999", "sampling.max_cpu_percent=0"};
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  // The default rings hold 30 ms at this rate, which an instrumented daemon often overruns.
  settings.push_back("sampling.ring_memory=" + std::to_string(50 * sysconf(_SC_NPROCESSORS_ONLN)) +
                     "MiB");
#endif
  return settings;
}

}  // namespace

Daemon::Daemon(const Argv& settings, Argv environment) : environment_(std::move(environment)) {
  dir_.Write("profd.toml", "");
  Start(settings);
}

Daemon::~Daemon() {
  if (!process_) return;
  process_->Signal(SIGCONT);
  const Outcome outcome = Stop(SIGTERM);
  EXPECT_EQ(outcome.status, 0) << "profd did not stop cleanly";
  if (testing::Test::HasFailure() || std::uncaught_exceptions() > 0) {
    std::cerr << "profd's log:\n" << outcome.err;
  }
}

void Daemon::Start(const Argv& settings) {
  Argv argv = {BuildPath("bin/profd"), "--config", config_file(), "--socket", socket(),
               "--state-dir",          state_dir()};
  for (const std::string& setting : DefaultSettings() + settings) {
    argv = argv + Argv{"--set", setting};
  }
  process_ = std::make_unique<Child>(Argv{"env"} + environment_ + argv);
  if (!Eventually([&] { return !process_->Running() || Ctl({"status"}).status == 0; }) ||
      !process_->Running()) {
    throw std::runtime_error("profd did not start:\n" + process_->err());
  }
}

void Daemon::AwaitInstrumentedStart() const {
#ifdef __SANITIZE_THREAD__
  ASSERT_TRUE(Eventually(
      [&] { return StatusNumber(R"(.symbols | select(.pending == "0").files // 0)") > 1; }));
#endif
}

Outcome Daemon::Stop(int signal) {
  process_->Signal(signal);
  Outcome outcome = process_->Wait(60 * kSecond);
  process_.reset();
  return outcome;
}

Argv Daemon::Profctl(const Argv& arguments) const {
  return Argv{"env", "HOME=" + dir_.path(), BuildPath("bin/profctl"), "--socket", socket()} +
         arguments;
}

std::string Daemon::Snapshot(const Argv& arguments, const std::string& file) const {
  OutputOf(Profctl(Argv{"snapshot", "-o", dir_ / file} + arguments), dir_.path());
  return dir_ / file;
}

std::string Daemon::StatusText(const std::string& expression) const {
  const std::string json = dir_.Write("status.json", OutputOf(Profctl({"status", "--json"})));
  return std::string(Trim(OutputOf({"jq", "-r", expression, json})));
}

double Daemon::StatusNumber(const std::string& expression) const {
  return std::stod(StatusText(expression));
}

}  // namespace profd::test

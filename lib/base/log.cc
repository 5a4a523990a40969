#include "lib/base/log.h"

#include <spdlog/async.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "lib/base/text.h"

namespace profd {
namespace {

constexpr size_t kQueuedLines = 512;
constexpr const char* kJournalLogger = "journal";

struct Level {
  spdlog::level::level_enum spdlog;
  int syslog;
};
constexpr Level kLevels[] = {{spdlog::level::debug, 7},
                             {spdlog::level::info, 6},
                             {spdlog::level::warn, 4},
                             {spdlog::level::err, 3}};

const LogSink*& ThreadSink() {
  thread_local const LogSink* sink = nullptr;
  return sink;
}

bool StderrIsJournal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat status{};
  return stream != nullptr && fstat(STDERR_FILENO, &status) == 0 &&
         stream == fmt::format("{}:{}", status.st_dev, status.st_ino);
}

}  // namespace

LogScope::LogScope(LogLevel least) {
  const bool journal = StderrIsJournal();
  spdlog::init_thread_pool(kQueuedLines, 1);
  auto logger =
      spdlog::create_async_nb<spdlog::sinks::stderr_sink_mt>(journal ? kJournalLogger : "profd");
  logger->set_pattern(journal ? "%v" : "%Y-%m-%d %H:%M:%S.%e %z %l: %v");
  logger->set_level(kLevels[static_cast<int>(least)].spdlog);
  spdlog::set_default_logger(std::move(logger));
}

LogScope::~LogScope() { spdlog::shutdown(); }

void DivertThreadLog(const LogSink* sink) { ThreadSink() = sink; }

void LogLine(LogLevel level, std::string_view line) {
  if (const LogSink* sink = ThreadSink()) return (*sink)(level, line);
  const auto logger = spdlog::default_logger();
  if (!logger) return;
  const Level& mapped = kLevels[static_cast<int>(level)];
  const std::string prefix =
      logger->name() == kJournalLogger ? fmt::format("<{}>", mapped.syslog) : "";
  logger->log(mapped.spdlog, prefix + Printable(line));
}

}  // namespace profd

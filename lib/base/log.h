#pragma once

#include <fmt/core.h>

#include <functional>
#include <string_view>

namespace profd {

enum class LogLevel { kDebug, kInfo, kWarning, kError };

// Logs to stderr from a thread of its own, so a blocked stderr drops lines and stalls nobody.
// Under systemd, lines carry journald levels. Lives as long as main().
class LogScope {
 public:
  explicit LogScope(LogLevel least);
  LogScope(const LogScope&) = delete;
  ~LogScope();
};

// Gives the calling thread's lines to `sink`, for a thread that must not take the logger's locks.
// Null ends that.
using LogSink = std::function<void(LogLevel, std::string_view)>;
void DivertThreadLog(const LogSink* sink);

// Control characters are escaped, so names from profiled processes are safe to pass.
void LogLine(LogLevel level, std::string_view line);

template <typename... Args>
void Log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  LogLine(level, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace profd

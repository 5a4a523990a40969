#pragma once

#include "lib/base/result.h"

namespace profd::client {

inline constexpr int kExitDone = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitUnreachable = 3;
inline constexpr int kExitIncomplete = 4;
inline constexpr int kExitSomeHostsFailed = 5;

// With -- CMD, as in env(1).
inline constexpr int kExitLauncherFailed = 125;
inline constexpr int kExitCannotRun = 126;
inline constexpr int kExitNoSuchProgram = 127;

inline int ExitStatusOf(const Error& error) {
  // A local file that is denied says nothing about the daemon.
  if (error.system_errno != 0) return kExitFailed;
  if (error.code == Code::kInvalidArgument) return kExitUsage;
  const bool unreachable =
      error.code == Code::kUnavailable || error.code == Code::kPermissionDenied;
  return unreachable ? kExitUnreachable : kExitFailed;
}

}  // namespace profd::client

// `profd-worker --fetch-debuginfo BUILD_ID` downloads a debug file with elfutils' client library,
// which takes its servers and its cache from the environment. It runs as nobody, and parses no
// file.
#pragma once

namespace profd {

inline constexpr const char* kFetchFlag = "--fetch-debuginfo";

// Returns the exit status: 0, or an errno. That is ENOENT if no server has the file, and ELIBACC if
// the library is not installed.
int FetchDebugFileMain(const char* build_id);

}  // namespace profd

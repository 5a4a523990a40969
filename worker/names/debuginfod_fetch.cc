#include "worker/names/debuginfod_fetch.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "worker/sandbox/sandbox.h"

namespace profd {

int FetchDebugFileMain(const char* build_id) {
  constexpr unsigned kLongestSeconds = 300;
  // Not linked, since it brings an HTTP client that most hosts never use. In a namespace of its
  // own, since it needs the host's versions of the libraries that a release bundles. And as root,
  // since the release's own glibc may lie in a private folder.
  void* library = dlmopen(LM_ID_NEWLM, "libdebuginfod.so.1", RTLD_NOW);
  if (library == nullptr) return ELIBACC;
  if (!worker::DropPrivileges().ok()) return EPERM;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  alarm(kLongestSeconds);
  // The library holds only an announced length to this.
  if (const char* most_bytes = std::getenv("DEBUGINFOD_MAXSIZE")) {
    const rlim_t bytes = std::strtoull(most_bytes, nullptr, 10);
    const rlimit limit{bytes, bytes};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  const auto begin =
      reinterpret_cast<decltype(&debuginfod_begin)>(dlsym(library, "debuginfod_begin"));
  const auto find = reinterpret_cast<decltype(&debuginfod_find_debuginfo)>(
      dlsym(library, "debuginfod_find_debuginfo"));
  debuginfod_client* client = begin != nullptr && find != nullptr ? begin() : nullptr;
  if (client == nullptr) return ELIBACC;
  const int file = find(client, reinterpret_cast<const unsigned char*>(build_id), 0, nullptr);
  return file >= 0 ? 0 : -file;
}

}  // namespace profd

#include "daemon/lifecycle/reload.h"

#include "daemon/config/loader.h"

namespace profd {

ReloadPlan PlanReload(const Config& running, const Config& loaded) {
  Config next = loaded;
  next.state_dir = running.state_dir;
  next.server.socket = running.server.socket;
  if (loaded.http.listen != running.http.listen || loaded.http.tls.cert != running.http.tls.cert ||
      loaded.http.tls.key != running.http.tls.key) {
    next.http = running.http;
    // A new token was meant for the new listener, and might cross the old one in the clear.
    if (loaded.http.token_file.empty()) next.http.token_file.clear();
    if (loaded.http.read_token_file.empty()) next.http.read_token_file.clear();
  }
  return {next, ChangedKeys(running, next), ChangedKeys(next, loaded)};
}

}  // namespace profd

#include "client/session.h"

namespace profd::client {

std::vector<OptionGroup> SessionOptions() {
  return {{"Options",
           {{"--json", "", "Print the result as JSON"},
            {"-q,--quiet", "", "No summary or progress; warnings still show"}}},
          {"Connection",
           {{"--socket", "PATH", "The local daemon [$PROFD_SOCKET, /run/profd/profd.sock]"},
            {"--host", "HOST:PORT", "A daemon reached with mutual TLS", true},
            {"--hosts-file", "FILE", "One HOST:PORT a line; - is standard input", true},
            {"--cert", "FILE", "The client's certificate [$PROFD_CERT]"},
            {"--key", "FILE", "Its key [$PROFD_KEY]"},
            {"--ca", "FILE", "The authority that signed the hosts' [$PROFD_CA]"},
            {"--timeout", "D", "Limit for each request, after its window has ended"},
            {"--parallel", "N", "Hosts asked at once [16]"}}}};
}

Status Session::Configure(const Arguments& arguments) {
  json = arguments.Has("--json");
  if (arguments.Has("--quiet")) console.BeQuiet();
  PROFD_ASSIGN(parallel, arguments.Integer("--parallel", 16, 1, 256));
  if (arguments.Has("--timeout")) {
    PROFD_ASSIGN(timeout, arguments.Duration("--timeout", 0));
    if (timeout == 0) return UsageError("--timeout must be longer than 0");
  }
  PROFD_ASSIGN(targets, ChooseTargets(arguments));
  many_hosts =
      arguments.Has("--hosts-file") || arguments.All("--host").size() > 1 || targets.size() > 1;
  return {};
}

}  // namespace profd::client

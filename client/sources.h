// What a query reads, as its options say: the session's daemons, a capture or a bundle.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "client/fleet.h"

namespace profd::client {

class BundleSource;

struct WallRange {
  Nanos begin = 0;
  Nanos end = 0;
};

struct Holdings {
  WallRange range;  // Of the live recording, up to the daemon's present.
  std::vector<Nanos> reboots;
};

OptionGroup SourceOptions();
Option BaselineInputOption();

class Sources {
 public:
  // Reads the bundles that are named.
  static Result<Sources> Choose(Session& session, const Arguments& arguments);

  // These go into each request. The ID is empty unless the source is a capture.
  const v1::Window& window() const { return window_; }
  const std::string& capture_id() const { return capture_id_; }
  const std::optional<Nanos>& baseline_start() const { return baseline_start_; }

  // As ForEachHost.
  std::vector<HostOutcome> ForEach(const std::function<Status(Source&, HostOutcome&)>& work) const;

  // These four are for the first host, and thread-safe. Work ends early when the token stops.
  std::unique_ptr<Source> Open(std::stop_token stop) const;
  std::unique_ptr<Connection> Connect(std::stop_token stop) const;
  Result<Holdings> ReadHoldings(const std::stop_token& stop) const;
  std::string kept_as() const;  // "capture ID", the bundle's name, or empty if it is live.

  // The source's own answer, or its diff against --baseline-input.
  Result<v1::SummarizeResponse> Summarize(Source& source,
                                          const v1::SummarizeRequest& request) const;

 private:
  explicit Sources(Session& session) : session_(&session) {}

  Status ParseTimes(Arguments arguments);
  Result<WallRange> KeptRange() const;

  Session* session_;
  std::string capture_id_;
  std::shared_ptr<BundleSource> bundle_;
  std::shared_ptr<BundleSource> baseline_;
  v1::Window window_;
  std::optional<Nanos> baseline_start_;
};

}  // namespace profd::client

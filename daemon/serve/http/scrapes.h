// GET /debug/pprof/profile, for a request that has shown its token.
#pragma once

#include <atomic>
#include <cstdint>

#include "daemon/serve/http/backend.h"
#include "daemon/serve/http/scrape_windows.h"
#include "lib/http/message.h"

namespace profd {

inline constexpr size_t kMostScrapes = 8;

// Thread-safe.
class Scrapes {
 public:
  explicit Scrapes(const HttpBackend& backend) : backend_(backend) {}

  // Waits for the window's end, as Go's server does.
  HttpResponse Answer(const HttpRequest& request);

  uint64_t incomplete_total() const { return incomplete_total_; }

 private:
  Result<HttpResponse> TakeProfile(const HttpRequest& request);

  const HttpBackend& backend_;
  ScrapeWindows windows_;
  std::atomic<uint64_t> incomplete_total_ = 0;
};

// The same answer, marked so that `go tool pprof` shows its text.
HttpResponse AsPprofError(HttpResponse response);

}  // namespace profd

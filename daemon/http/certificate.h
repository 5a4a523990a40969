#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "base/result.h"
#include "config/config.h"

struct ssl_ctx_st;

namespace profd {

// A server's certificate and key, which follow their files. Thread-safe.
class RotatingCertificate {
 public:
  using Context = std::shared_ptr<ssl_ctx_st>;

  static Result<std::unique_ptr<RotatingCertificate>> Load(const HttpConfig::Tls& files);

  // Reads the files. While they hold no matching pair, as in mid-rotation, it gives the last one.
  Context Current();

 private:
  explicit RotatingCertificate(const HttpConfig::Tls& files) : files_(files) {}
  Status Refresh();

  const HttpConfig::Tls files_;
  std::mutex mutex_;
  std::string content_;  // Of both files, when `context_` was made.
  Context context_;
  std::string last_error_;
};

}  // namespace profd

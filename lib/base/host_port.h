#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lib/base/result.h"

namespace profd {

struct HostPort {
  std::string host;  // A name or an address, without brackets.
  uint16_t port = 0;

  std::string ToString() const;
  bool IsLoopback() const;
};

// "web1:7443", "10.0.0.1:7443" or "[::1]:7443".
Result<HostPort> ParseHostPort(std::string_view text);

// For any part of an address.
std::string PercentEncoded(std::string_view text);

}  // namespace profd

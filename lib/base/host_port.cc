#include "lib/base/host_port.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "lib/base/text.h"

namespace profd {

std::string HostPort::ToString() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

bool HostPort::IsLoopback() const {
  in_addr v4{};
  in6_addr v6{};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  if (inet_pton(AF_INET6, host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return host == "localhost";
}

Result<HostPort> ParseHostPort(std::string_view text) {
  text = Trim(text);
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const auto port = ParseInteger<uint16_t>(text.substr(colon + 1));
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const bool ipv6 = bracketed && host.find(':') != std::string_view::npos;
  const bool well_formed = std::ranges::all_of(host, [&](unsigned char c) {
    return std::isalnum(c) || c == '.' || c == '-' || c == '_' || (ipv6 && (c == ':' || c == '%'));
  });
  if (colon == std::string_view::npos || !port || host.empty() || !well_formed) {
    return Error{Code::kInvalidArgument,
                 fmt::format("\"{}\" is not HOST:PORT, such as web1:7443, 0.0.0.0:7443 or "
                             "[::1]:7443",
                             Printable(text))};
  }
  return HostPort{std::string(host), *port};
}

std::string PercentEncoded(std::string_view text) {
  std::string encoded;
  for (const unsigned char c : text) {
    encoded += std::isalnum(c) ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return encoded;
}

}  // namespace profd

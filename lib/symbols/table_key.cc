#include "lib/symbols/table_key.h"

#include <fmt/core.h>

#include "lib/base/sha256.h"
#include "lib/base/text.h"

namespace profd {
namespace {

constexpr size_t kMaxPart = 64;

std::string Plain(std::string_view text) {
  std::string plain;
  for (const char c : text.substr(0, kMaxPart)) {
    const bool digit = c >= '0' && c <= '9';
    const bool letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    if (digit || letter || c == '_') plain += c;
  }
  return plain;
}

}  // namespace

std::string BinaryKey(const Identity& identity) {
  const std::string key = "elf-" + ToHex(identity.build_id.substr(0, kMaxPart));
  if (identity.digest.empty()) return key;
  return fmt::format("{}-{}-{}", key, ToHex(identity.digest.substr(0, kDigestBytes)),
                     identity.owner);
}

std::string LinesKey(const Identity& identity) { return "lines-" + BinaryKey(identity); }

std::string KernelKey(std::string_view boot_id) { return "kernel-" + Plain(boot_id); }

std::string ModuleKey(std::string_view boot_id, std::string_view bracketed_name, uint64_t start,
                      std::string_view build_id) {
  return fmt::format("module-{}-{:x}-{}{}{}", Plain(boot_id), start, Plain(bracketed_name),
                     build_id.empty() ? "" : "-", ToHex(build_id.substr(0, kMaxPart / 2)));
}

std::string JitKey(std::string_view boot_id, const ProcessKey& process) {
  return fmt::format("{}{}-{}", JitKeyPrefix(boot_id), process.pid, process.started);
}

bool IsKernelKey(std::string_view key) {
  return key.starts_with("kernel-") || key.starts_with("module-");
}

std::optional<Identity> ParseBinaryKey(std::string_view key) {
  const auto parts = Split(key, '-');
  if (parts.size() != 2 && parts.size() != 4) return std::nullopt;
  Identity identity{.build_id = FromHex(parts[1]).value_or("")};
  if (parts.size() == 4) {
    identity.digest = FromHex(parts[2]).value_or("");
    identity.owner = ParseInteger<uint32_t>(parts[3]).value_or(0);
  }
  return BinaryKey(identity) == key ? std::optional(identity) : std::nullopt;
}

std::optional<ProcessKey> ParseJitKey(std::string_view key) {
  const auto parts = Split(key, '-');
  if (parts.size() != 4 || parts[0] != "jit") return std::nullopt;
  const auto pid = ParseInteger<int32_t>(parts[2]);
  const auto started = ParseInteger<Nanos>(parts[3]);
  return pid && started ? std::optional(ProcessKey{*pid, *started}) : std::nullopt;
}

std::string BinaryKeyPrefix(std::string_view build_id) {
  return "elf-" + ToHex(build_id.substr(0, kPerfBuildIdBytes));
}

std::string JitKeyPrefix(std::string_view boot_id) { return "jit-" + Plain(boot_id) + "-"; }

std::string PidPrefixOf(std::string_view jit_key) {
  return std::string(jit_key.substr(0, jit_key.rfind('-') + 1));
}

std::string DeriveBuildId(std::string_view subject) {
  Sha256 hash;
  hash.Add(subject);
  return hash.Finish().substr(0, kPerfBuildIdBytes);
}

}  // namespace profd

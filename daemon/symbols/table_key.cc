#include "symbols/table_key.h"

#include <fmt/core.h>

#include "base/text.h"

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

std::string BinaryKey(std::string_view build_id) {
  return "elf-" + ToHex(build_id.substr(0, kMaxPart));
}

std::string KernelKey(std::string_view boot_id) { return "kernel-" + Plain(boot_id); }

std::string ModuleKey(std::string_view boot_id, std::string_view bracketed_name, uint64_t start,
                      std::string_view build_id) {
  return fmt::format("module-{}-{:x}-{}{}{}", Plain(boot_id), start, Plain(bracketed_name),
                     build_id.empty() ? "" : "-", ToHex(build_id.substr(0, kMaxPart / 2)));
}

std::string JitKey(std::string_view boot_id, const ProcessKey& process) {
  return fmt::format("jit-{}-{}-{}", Plain(boot_id), process.pid, process.started);
}

bool IsKernelKey(std::string_view key) {
  return key.starts_with("kernel-") || key.starts_with("module-");
}

}  // namespace profd

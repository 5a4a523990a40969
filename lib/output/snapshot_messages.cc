#include "lib/output/snapshot_messages.h"

#include <fmt/core.h>

#include "lib/base/text.h"
#include "lib/symbols/table_key.h"

namespace profd {

Result<ExportFormat> FromProto(v1::Format format) {
  switch (format) {
    case v1::FORMAT_UNSPECIFIED:
    case v1::FORMAT_PERF:
      return ExportFormat::kPerf;
    case v1::FORMAT_PERF_PIPE:
      return ExportFormat::kPerfPipe;
    case v1::FORMAT_PPROF:
      return ExportFormat::kPprof;
    case v1::FORMAT_FOLDED:
      return ExportFormat::kFolded;
    case v1::FORMAT_HTML:
      return ExportFormat::kHtml;
    case v1::FORMAT_BUNDLE:
      return ExportFormat::kBundle;
    default:
      return Error{Code::kInvalidArgument, fmt::format("this profd knows no format {}; upgrade it",
                                                       static_cast<int>(format))};
  }
}

v1::Binary ToProto(const ShownBinary& shown) {
  const auto& [binary, build_id] = shown;
  static_assert(v1::BinaryKind_MAX == static_cast<int>(BinaryKind::kKernelSymbol),
                "the API numbers the kinds alike");
  v1::Binary message;
  message.set_kind(static_cast<v1::BinaryKind>(binary.file.kind));
  message.set_path(Printable(binary.file.path));
  if (message.path() != binary.file.path) message.set_raw_path(binary.file.path);
  const Identity& identity = binary.identity;
  message.set_build_id(ToHex(build_id));
  const bool has_none = identity.origin == IdOrigin::kContentHash;
  message.set_derived_build_id(has_none || build_id != identity.build_id);
  if (message.derived_build_id() && !has_none) message.set_own_build_id(ToHex(identity.build_id));
  message.set_digest(ToHex(identity.digest));
  if (HasFileOffsets(binary.file.kind) && !build_id.empty()) {
    message.set_symbols_key(BinaryKey(identity));
  }
  return message;
}

}  // namespace profd

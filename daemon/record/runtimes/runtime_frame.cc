#include "daemon/record/runtimes/runtime_frame.h"

#include <atomic>

namespace profd {

RuntimeFunction NewRuntimeFunction(BinaryKind kind, std::string name, std::string source) {
  // The encoder tells mappings apart by their ranges.
  static std::atomic<uint64_t> serials = 0;
  auto file = std::make_shared<const FileName>(
      FileName{.kind = kind, .path = std::move(name), .source = std::move(source)});
  return std::make_shared<const Mapping>(Mapping{
      .start = ++serials,
      .binary = std::make_shared<Binary>(Binary{std::move(file), 0, Binary::State::kSettled})});
}

size_t BytesOf(const RuntimeFunction& function) {
  constexpr size_t kOverhead = 128;
  const FileName& file = *function->binary->file;
  return kOverhead + sizeof(Mapping) + sizeof(Binary) + sizeof file + file.path.size() +
         file.source.size();
}

}  // namespace profd

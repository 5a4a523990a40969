#include "lib/query/stack_namer.h"

#include <ranges>

#include "lib/base/text.h"

namespace profd {

Named StackNamer::NodeOf(uint32_t stack, uint32_t process, Nanos time) {
  const auto of_frame = [&](const Frame& frame, bool return_address) {
    const StoredProcess& owner = dictionary_.processes[process];
    return expands() ? ExpansionOf(frame, return_address, owner, time)
                     : FunctionOf(frame, return_address, owner, time);
  };
  const auto join = [&](Named callers, const Named& own) {
    uint32_t node = callers.index;
    for (const uint32_t function : expands() ? expansions_[own.index] : std::span(&own.index, 1)) {
      node = accumulator_.InternNode(node, function);
    }
    return Named{node, callers.flaws |= own.flaws};
  };
  return stacks_.Of(stack, process, time, of_frame, join);
}

uint32_t StackNamer::BinaryOf(const Frame& frame, const StoredProcess& process) {
  if (binaries_[frame.binary] != kUnresolved) return binaries_[frame.binary];
  const StoredBinary& stored = dictionary_.binaries[frame.binary];
  Profile::Binary binary{Printable(BinaryLabel(stored)),
                         IsRuntimeFunction(stored.file.kind) ? "" : Printable(stored.file.path),
                         ToHex(stored.identity.build_id), InKernel(stored.file.kind)};
  const Placement* placement = process.FindPlacement(frame.module);
  if (placement != nullptr && HasFileOffsets(stored.file.kind)) {
    binary.start = placement->start;
    binary.file_offset = placement->file_offset;
  }
  return binaries_[frame.binary] = accumulator_.InternBinary(std::move(binary));
}

Named StackNamer::FunctionOf(const Frame& frame, bool return_address, const StoredProcess& process,
                             Nanos time) {
  if (const auto known = functions_.Find(frame, return_address)) return {*known};
  const FrameName name = symbolizer_.Name(dictionary_, frame, process, return_address, time);
  const uint32_t function =
      accumulator_.InternFunction({Printable(name.text), BinaryOf(frame, process)});
  functions_.Keep(frame, name, function);
  return {function, JitFlaws::Of(name.verdict), name.from, name.until};
}

// Its `index` is in `expansions_`.
Named StackNamer::ExpansionOf(const Frame& frame, bool return_address, const StoredProcess& process,
                              Nanos time) {
  const FileName& file = dictionary_.binaries[frame.binary].file;
  const bool of_runtime = IsRuntimeFunction(file.kind);
  const std::string runtime_file = Printable(file.source);
  const SourceFrame only{"", runtime_file, of_runtime ? static_cast<uint32_t>(frame.offset) : 0};
  std::span<const SourceFrame> sources = symbolizer_.lines().Of(dictionary_, frame, return_address);
  if (sources.empty()) sources = {&only, 1};
  if (!detail_.inlined) sources = sources.last(1);

  const FrameName name = symbolizer_.Name(dictionary_, frame, process, return_address, time);
  std::vector<uint32_t> functions;
  for (const SourceFrame& source : sources | std::views::reverse) {
    const bool inlined = !functions.empty();
    Profile::Function function{inlined ? std::string(source.function) : Printable(name.text),
                               BinaryOf(frame, process)};
    if (detail_.lines) {
      function.file = source.file;
      function.line = source.line;
    }
    if (detail_.addresses && !of_runtime) {
      function.address = InstructionOf(frame, return_address);
      function.inlined = inlined;
    }
    functions.push_back(accumulator_.InternFunction(std::move(function)));
  }
  const auto [known, added] =
      expansion_numbers_.try_emplace(std::move(functions), expansions_.size());
  if (added) expansions_.emplace_back(known->first);
  return {known->second, JitFlaws::Of(name.verdict), name.from, name.until};
}

}  // namespace profd

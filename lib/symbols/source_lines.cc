#include "lib/symbols/source_lines.h"

#include <fmt/format.h>

#include <algorithm>

#include "lib/base/keep_largest.h"
#include "lib/base/text.h"
#include "lib/symbols/stack_memo.h"
#include "lib/symbols/table_key.h"

namespace profd {
namespace {

constexpr size_t kMostInstructions = 300'000;
constexpr size_t kMostBinaries = 256;

bool MayHaveLines(const StoredBinary& binary) {
  return binary.file.kind == BinaryKind::kFile && !binary.identity.build_id.empty();
}

class InstructionFinder final : public SampleVisitor {
 public:
  Status OnSegment(const SegmentHeader& /*header*/, const Dictionary& dictionary) override {
    dictionary_ = &dictionary;
    stacks_.emplace(dictionary);
    of_binary_.assign(dictionary.binaries.size(), nullptr);
    return {};
  }

  Status OnSamples(std::span<const Sample> samples) override {
    for (const Sample& sample : samples) {
      const uint32_t process = dictionary_->threads[sample.thread].process;
      const auto of_frame = [&](const Frame& frame, bool return_address) {
        Add(frame, return_address, dictionary_->processes[process]);
        return Seen{0};
      };
      stacks_->Of(sample.stack, process, 0, of_frame, [](Seen, Seen) { return Seen{0}; });
    }
    return {};
  }

  std::map<std::string, LineRequest> requests;
  bool too_many = false;

 private:
  struct Seen {
    uint32_t index = kUnresolved;
    Nanos from = 0;
    Nanos until = kNever;
  };

  void Add(const Frame& frame, bool return_address, const StoredProcess& process) {
    const StoredBinary& binary = dictionary_->binaries[frame.binary];
    if (!MayHaveLines(binary)) return;
    if (instructions_ == kMostInstructions) {
      too_many = true;
      return;
    }
    LineRequest*& request = of_binary_[frame.binary];
    if (request == nullptr) request = &requests[LinesKey(binary.identity)];
    const Placement* placement = process.FindPlacement(frame.module);
    const bool lives = process.ended == kNever && request->process != process.key;
    if (request->offsets.empty() || lives) {
      *request = {binary, process.key, process.parent_pid,
                  placement != nullptr ? *placement : Placement(), std::move(request->offsets)};
    }
    instructions_ += request->offsets.insert(InstructionOf(frame, return_address)).second;
  }

  const Dictionary* dictionary_ = nullptr;
  std::optional<StackMemo<Seen>> stacks_;
  std::vector<LineRequest*> of_binary_;
  size_t instructions_ = 0;
};

}  // namespace

Status SourceLines::Load(const Window& window, const Filter& filter, TableSource& source) {
  InstructionFinder finder;
  PROFD_TRY(ReadSamples(window, filter, finder));
  std::vector<LineRequest> requests;
  for (auto& [key, request] : finder.requests) {
    std::set<uint64_t>& asked = asked_[key];
    std::erase_if(request.offsets, [&](uint64_t offset) { return !asked.insert(offset).second; });
    if (!request.offsets.empty()) requests.push_back(std::move(request));
  }
  // The binaries that ran the most code come first, since time may run out.
  const size_t dropped = KeepLargest(
      requests, kMostBinaries, [](const LineRequest& request) { return request.offsets.size(); });
  too_many_ |= finder.too_many || dropped > 0;

  PROFD_ASSIGN(const std::vector<FoundTable> found, source.FindLines(requests, window.cancelled));
  for (size_t i = 0; i < requests.size(); ++i) {
    LineTable& table = tables_[LinesKey(requests[i].binary.identity)];
    if (found[i].table) PROFD_TRY(table.Add(*found[i].table, requests[i].offsets));
    if (found[i].late || table.empty()) {
      (found[i].late ? late_ : lacking_).insert(Printable(BinaryLabel(requests[i].binary)));
    }
  }
  return {};
}

std::span<const SourceFrame> SourceLines::Of(const Dictionary& dictionary, const Frame& frame,
                                             bool return_address) const {
  const StoredBinary& binary = dictionary.binaries[frame.binary];
  if (!MayHaveLines(binary)) return {};
  const auto table = tables_.find(LinesKey(binary.identity));
  if (table == tables_.end()) return {};
  return table->second.At(InstructionOf(frame, return_address));
}

std::vector<std::string> SourceLines::Warnings(bool asked) const {
  std::vector<std::string> warnings;
  if (asked && !lacking_.empty()) {
    warnings.push_back(fmt::format(
        "there are no source lines or inlined functions for {}: no debug information was found; "
        "build with -g, install the debug package, or set symbols.debuginfod",
        ListOfLabels(lacking_)));
  }
  if (!late_.empty()) {
    warnings.push_back(
        fmt::format("source lines are missing for {}: the debug information could not be fetched "
                    "or read within the limits of time and memory; see profd's log",
                    ListOfLabels(late_)));
  }
  if (too_many_) {
    warnings.push_back(fmt::format(
        "source lines are looked up for at most {} instructions in {} binaries, so some are "
        "missing; use a shorter window or a filter",
        kMostInstructions, kMostBinaries));
  }
  return warnings;
}

}  // namespace profd

#include "lib/output/excerpt.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>

#include "lib/recording/segment_writer.h"
#include "lib/recording/workload_collector.h"
#include "lib/symbols/function_filter.h"
#include "lib/symbols/table_builder.h"

namespace profd {
namespace {

constexpr uint32_t kNotCopied = UINT32_MAX;

// Copies the entries that samples refer to from one dictionary to another, each at its first use.
class DictionaryCopier {
 public:
  DictionaryCopier(const Window& window, const Dictionary& from, DictionaryWriter& to,
                   UsedTables& used)
      : window_(window),
        from_(from),
        to_(to),
        used_(used),
        processes_(from.processes.size(), kNotCopied),
        threads_(from.threads.size(), kNotCopied) {}

  uint32_t CopyCgroup(uint32_t index) {
    const uint32_t copy = to_.InternCgroup(from_.cgroups[index]);
    to_.NameContainer(copy, from_.cgroups[index].container);
    return copy;
  }

  uint32_t CopyThread(uint32_t index) {
    if (threads_[index] == kNotCopied) {
      StoredThread thread = from_.threads[index];
      thread.process = CopyProcess(thread.process);
      thread.cgroup = CopyCgroup(thread.cgroup);
      threads_[index] = to_.InternThread(thread);
    }
    return threads_[index];
  }

  uint32_t CopyStack(uint32_t process, uint32_t node) {
    const auto [entry, added] = stacks_.try_emplace(Pair(process, node));
    if (!added) return entry->second;
    const StoredProcess& owner = from_.processes[process];
    std::vector<FrameKey> frames;
    from_.ForEachFrame(node, [&](uint32_t index) {
      const Frame& frame = from_.frames[index];
      const auto [module, jit_addresses] = CopyModule(process, frame.module);
      frames.push_back({module, frame.offset});
      if (jit_addresses != nullptr) jit_addresses->insert(from_.AddressOf(frame, owner));
    });
    return entry->second = to_.InternStack(frames);
  }

 private:
  struct Module {
    uint32_t index = 0;
    std::set<uint64_t>* jit_addresses = nullptr;
  };

  static uint64_t Pair(uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; }

  uint32_t CopyProcess(uint32_t index) {
    if (processes_[index] != kNotCopied) return processes_[index];
    const StoredProcess& process = from_.processes[index];
    processes_[index] = to_.InternProcess(process);
    if (process.ended < window_.end) to_.EndProcess(process.key, process.ended);
    for (const Placement& placement : process.placements) {
      if (IsJitDump(BinaryOf(placement.module).file.path)) Place(index, placement);
    }
    return processes_[index];
  }

  Module CopyModule(uint32_t process, uint32_t module) {
    if (const auto known = modules_.find(Pair(process, module)); known != modules_.end()) {
      return known->second;
    }
    const StoredProcess& owner = from_.processes[process];
    const StoredBinary& binary = BinaryOf(module);
    const Placement* placement = owner.FindPlacement(module);
    std::set<uint64_t>& addresses = used_[TableKeyOf(window_.boot_id, binary, owner)];
    return modules_[Pair(process, module)] = {
               placement != nullptr ? Place(process, *placement)
                                    : to_.InternSharedModule(to_.InternBinary(binary)),
               NameDependsOnProcess(binary) ? &addresses : nullptr};
  }

  uint32_t Place(uint32_t process, const Placement& placement) {
    return to_.InternMapping(processes_[process], to_.InternBinary(BinaryOf(placement.module)),
                             placement.start, placement.end, placement.file_offset);
  }

  const StoredBinary& BinaryOf(uint32_t module) const {
    return from_.binaries[from_.modules[module]];
  }

  const Window& window_;
  const Dictionary& from_;
  DictionaryWriter& to_;
  UsedTables& used_;
  std::vector<uint32_t> processes_;
  std::vector<uint32_t> threads_;
  // By process, since each has its own placements.
  boost::unordered_flat_map<uint64_t, Module> modules_;
  boost::unordered_flat_map<uint64_t, uint32_t> stacks_;
};

// Its blocks end where the original's do, so that their holes are joined no further.
class ExcerptWriter final : public SampleVisitor {
 public:
  ExcerptWriter(const Window& window, const Filter& filter, const Segment& original, Nanos end,
                UsedTables& used)
      : window_(window),
        filter_(filter),
        original_(original),
        unsealed_(original.blocks),
        end_(end),
        used_(used),
        writer_(*original.header) {}

  Status OnSegment(const SegmentHeader& /*header*/, const Dictionary& dictionary) override {
    dictionary_ = &dictionary;
    copier_.emplace(window_, dictionary, writer_.dictionary(), used_);
    const std::vector<Nanos>& passes = dictionary.waits.passes;
    for (const Nanos pass : passes) {
      if (pass >= window_.begin && pass < end_) writer_.waits().AddPass(pass);
    }
    copied_waits_.assign(dictionary.waits.spans.size(), false);
    return ReadWorkloadVitals(original_, dictionary, window_.begin, end_,
                              [&](const WorkloadVitals& all) {
                                CopyWorkloadVitals(SelectVitals(all, filter_, dictionary));
                              });
  }

  Status OnSamples(std::span<const Sample> samples) override {
    for (Sample sample : samples) {
      PROFD_TRY(SealBlocksUntil(sample.time));
      if (writer_.staged_samples() >= kMostSamplesInExcerptBlock &&
          sample.time > writer_.sealed().end()) {
        writer_.Seal(sample.time);
      }
      const uint32_t process = dictionary_->threads[sample.thread].process;
      const bool running = sample.reason == WaitReason::kRunning;
      if (!running && copied_waits_[sample.span]) continue;
      sample.thread = copier_->CopyThread(sample.thread);
      sample.stack = copier_->CopyStack(process, sample.stack);
      running ? writer_.Add(sample) : CopyWait(sample);
    }
    return {};
  }

  void OnTextPoke(const TextPoke& poke) override { writer_.Add(poke); }

  void OnExecs(const ExecCount& execs) override {
    ExecCount copy = execs;
    copy.parent = copier_->CopyThread(execs.parent);
    writer_.Add(std::move(copy));
  }

  // Later blocks may still have notes about the window.
  Result<Segment> Finish() {
    PROFD_TRY(SealBlocksUntil(end_ - 1));
    for (const auto& block : unsealed_) PROFD_TRY(CopyNotes(*block));
    writer_.Seal(end_);
    return writer_.sealed();
  }

 private:
  // The whole of it, at its first sample. It keeps what the names told of it, so that no holder
  // that they did not confirm leaves the host.
  void CopyWait(const Sample& sample) {
    copied_waits_[sample.span] = true;
    const WaitTable& waits = dictionary_->waits;
    const WaitSpan& span = waits.spans[sample.span];
    Wait copy{sample.thread, sample.stack,
              sample.has_holder ? copier_->CopyThread(span.holder) : kNoHolder, span.kind,
              span.since};
    copy.kind.holder_is_guess = false;
    if (sample.reason != span.kind.reason) copy.kind = {sample.reason};
    const int32_t tid = dictionary_->threads[span.thread].tid;
    writer_.waits().Add({sample.time, tid, copy});
    if (span.end_pass < waits.passes.size())
      writer_.waits().Add({waits.passes[span.end_pass], tid});
  }

  void CopyWorkloadVitals(WorkloadVitals vitals) {
    if (vitals.cgroups.empty() && vitals.processes.empty()) return;
    for (WorkloadVitals::BusyCgroup& busy : vitals.cgroups) {
      busy.cgroup = copier_->CopyCgroup(busy.cgroup);
    }
    for (WorkloadVitals::ResizedProcess& process : vitals.processes) {
      process.thread = copier_->CopyThread(process.thread);
    }
    writer_.Add(std::move(vitals));
  }

  Status SealBlocksUntil(Nanos time) {
    for (; !unsealed_.empty() && unsealed_.front()->end <= time; unsealed_ = unsealed_.subspan(1)) {
      PROFD_TRY(CopyNotes(*unsealed_.front()));
      writer_.Seal(unsealed_.front()->end);
    }
    return {};
  }

  Status CopyNotes(const Block& block) {
    PROFD_ASSIGN(const auto outline, DecodeWaitOutline(block));
    if (block.begin < end_)
      writer_.waits().Set(outline ? std::optional(outline->sampling) : std::nullopt);
    PROFD_ASSIGN(const Notes notes, DecodeNotes(block));
    for (const Hole& hole : notes.holes) {
      if (const auto part = ClipHole(hole, window_.begin, window_.end)) writer_.Add(*part);
    }
    for (const Vitals& vitals : notes.vitals) {
      if (vitals.time > window_.begin && vitals.time <= window_.end) writer_.Add(vitals);
    }
    return {};
  }

  const Window& window_;
  const Filter& filter_;
  const Segment& original_;
  std::span<const std::shared_ptr<const Block>> unsealed_;
  Nanos end_;
  UsedTables& used_;
  SegmentWriter writer_;
  const Dictionary* dictionary_ = nullptr;
  std::optional<DictionaryCopier> copier_;
  std::vector<bool> copied_waits_;  // By span.
};

}  // namespace

Result<std::optional<Segment>> MakeExcerpt(const Window& window, const SegmentRef& ref,
                                           const Filter& filter, Symbolizer& symbolizer,
                                           UsedTables& used) {
  PROFD_ASSIGN(const std::optional<Segment> original, LoadSegment(ref));
  if (!original) return std::nullopt;
  const Nanos end = std::min({window.end, ref.end, original->end()});
  const Window part{window.boot_id,          window.begin,    end, window.wall_offset,
                    {PinSegment(*original)}, window.cancelled};
  ExcerptWriter writer(window, filter, *original, end, used);
  const Filter both = filter.Measuring(Measure::kEverything);
  FunctionFilter passing(both, symbolizer, writer);
  PROFD_TRY(ReadSamples(part, both, passing));
  PROFD_ASSIGN(Segment excerpt, writer.Finish());
  return excerpt;
}

Result<std::string> MakeJitExcerpt(const SymbolTable& table, const std::set<uint64_t>& addresses) {
  SymbolList list{table.header().source, table.header().machine, table.segments()};
  list.jit = table.details().jit;
  const bool dated = table.details().generations > 0;
  PROFD_TRY(table.ForEach([&](const SymbolTable::Symbol& symbol) {
    // A return address may lie just past its function.
    const auto next = addresses.lower_bound(symbol.address);
    if (next == addresses.end() || *next - symbol.address > symbol.size) return Status();
    list.symbols.push_back(
        {symbol.address, symbol.address + symbol.size, list.Keep(std::string(symbol.name))});
    if (dated) list.generations.push_back(symbol.generation);
    return Status();
  }));
  // Only a table with generations tells that names were dropped from it.
  if (dated && list.symbols.empty()) {
    list.symbols.emplace_back();
    list.generations.emplace_back();
  }
  return EncodeTable(list);
}

}  // namespace profd

#include "lib/output/perf_body.h"

#include <algorithm>

#include "lib/base/bytes.h"
#include "lib/base/prefetch.h"
#include "lib/base/units.h"

namespace profd {
namespace {

constexpr size_t kMostCgroups = 65536;
constexpr size_t kFetchedAtOnce = 32;
constexpr uint64_t kPageBytes = 4096;
// Anyone can run any number of files. Past this, one is known only by a hash, and is not listed.
constexpr size_t kMostBinaryBytes = 32 * kMiB;
constexpr uint32_t kUnlisted = 1U << 31;

}  // namespace

PerfBody::PerfBody(const Window& window, const WindowFacts& facts, const Filter& filter,
                   PerfBuildIds& build_ids, PerfJit& jit, PerfRuntimes& runtimes,
                   const std::vector<EventInfo>& events, PerfRecordWriter& out)
    : window_(window),
      filter_(filter),
      build_ids_(build_ids),
      jit_(jit),
      runtimes_(runtimes),
      events_(events),
      out_(out),
      tasks_(out, window.begin) {
  for (const Hole& hole : facts.holes) {
    const bool lost =
        hole.cause == HoleCause::kLostSamples || hole.cause == HoleCause::kLostTracking;
    if (lost && hole.count > 0) Schedule(hole.begin, [this, hole] { out_.Lost(hole); });
    if (hole.cause == HoleCause::kThrottled) {
      Schedule(hole.begin, [this, hole] { out_.Throttle(hole.cpu, true); });
      Schedule(hole.end, [this, hole] { out_.Throttle(hole.cpu, false); });
    }
  }
}

void PerfBody::Schedule(Nanos time, std::function<void()> write) {
  if (time >= std::max(window_.begin, last_sample_) && time < window_.end) {
    due_.emplace(time, std::move(write));
  }
}

void PerfBody::ScheduleLife(const StoredProcess& stored) {
  // The dictionary may be gone by then.
  const StoredProcess process{stored.key,  stored.origin, stored.parent_pid,
                              stored.born, stored.ended,  stored.name};
  if (process.origin != ProcessOrigin::kFound && process.born > 0) {
    Schedule(process.born, [this, process] { tasks_.Fork(process); });
  }
  if (process.origin == ProcessOrigin::kExec) {
    Schedule(process.key.started, [this, process] { tasks_.Exec(process); });
  }
  Schedule(process.ended, [this, process] { tasks_.Exit(process); });
}

void PerfBody::OnTextPoke(const TextPoke& poke) {
  Schedule(poke.time, [this, poke] { out_.Poke(poke); });
}

void PerfBody::WriteDue(Nanos time) {
  for (; !due_.empty() && due_.begin()->first <= time; due_.erase(due_.begin())) {
    out_.AdvanceTo(due_.begin()->first);
    due_.begin()->second();
  }
}

Status PerfBody::OnSegment(const SegmentHeader& header, const Dictionary& dictionary) {
  dictionary_ = &dictionary;
  event_numbers_.clear();
  for (const EventInfo& event : header.events) {
    event_numbers_.push_back(std::ranges::find(events_, event.name, &EventInfo::name) -
                             events_.begin());
  }
  runs_.Index(dictionary);
  placed_ = {};
  threads_.assign(dictionary.threads.size(), {});
  placement_versions_.assign(dictionary.processes.size(), {});
  kernel_versions_.assign(dictionary.binaries.size(), 0);
  function_addresses_.assign(dictionary.modules.size(), 0);
  module_kinds_.clear();
  module_is_jit_.clear();
  for (const uint32_t binary : dictionary.modules) {
    module_kinds_.push_back(dictionary.binaries[binary].file.kind);
    module_is_jit_.push_back(NameDependsOnProcess(dictionary.binaries[binary]));
  }
  std::vector<bool> scheduled(dictionary.processes.size());
  for (const StoredThread& thread : dictionary.threads) {
    const bool read = thread.waiting ? filter_.ReadsWaits() : filter_.ReadsRunning();
    if (thread.only_parent || !read || scheduled[thread.process] ||
        !filter_.Matches(thread, dictionary)) {
      continue;
    }
    scheduled[thread.process] = true;
    ScheduleLife(dictionary.processes[thread.process]);
  }
  return {};
}

Status PerfBody::OnSamples(std::span<const Sample> samples) {
  for (size_t i = 0; i < samples.size(); ++i) {
    if (i % kFetchedAtOnce == 0)
      Fetch(samples.subspan(i, std::min(kFetchedAtOnce, samples.size() - i)));
    const Sample& sample = samples[i];
    // Only a segment that was repaired or damaged since the facts were read has another event.
    if (event_numbers_[sample.event] == events_.size()) continue;
    WriteDue(sample.time);
    Write(sample);
    if (samples_++ == 0) first_sample_ = sample.time;
    last_sample_ = sample.time;
    PROFD_TRY(out_.EndRound(false));
  }
  return {};
}

// Stacks differ in their inner frames, which are in no cache. Climbing them side by side lets the
// misses overlap.
void PerfBody::Fetch(std::span<const Sample> samples) const {
  constexpr int kLevels = 6;
  runs_.Fetch(samples);
  if (out_.only_counts()) return;
  std::array<uint32_t, kFetchedAtOnce> nodes{};
  std::ranges::transform(samples, nodes.begin(), &Sample::stack);
  for (int level = 0; level < kLevels; ++level) {
    for (uint32_t& node : nodes) {
      Prefetch(&dictionary_->frames[dictionary_->nodes[node].frame]);
      node = dictionary_->nodes[node].parent;
    }
  }
}

Status PerfBody::Finish() {
  WriteDue(kNever);
  return out_.EndRound(true);
}

void PerfBody::Write(const Sample& sample) {
  const Dictionary& dictionary = *dictionary_;
  const StoredThread& thread = dictionary.threads[sample.thread];
  const ThreadView& view = threads_[sample.thread];
  ReaderTasks::Process& reader =
      view.version == tasks_.version() ? *view.process : Introduce(sample);
  out_.AdvanceTo(sample.time);

  std::array<size_t, 2> depths{};
  JitFlaws flaws;
  for (uint32_t node = sample.stack; node != 0; node = runs_.at(node).caller) {
    const ModuleRuns::Run& run = runs_.at(node);
    if (IsRuntimeFunction(module_kinds_[run.module])) {
      std::vector<uint64_t>& chain = chains_[false];
      chain.resize(std::exchange(depths[false], depths[false] + run.frames));
      chain.resize(depths[false], PlaceRuntimeFunction(run.module, reader));
      continue;
    }
    const Placed& placed = PlacedAt(thread.process, run.module);
    const bool known = placed.process == thread.process && placed.module == run.module &&
                       placed.version == reader.mappings_version;
    const uint64_t bias = known ? placed.bias : Describe(node, thread.process, reader);
    if (module_is_jit_[run.module]) flaws |= OverlayJitCode(node, bias, sample, reader);
    const bool kernel = InKernel(module_kinds_[run.module]);
    std::vector<uint64_t>& chain = chains_[kernel];
    const size_t first = std::exchange(depths[kernel], depths[kernel] + run.frames);
    if (chain.size() < depths[kernel]) chain.resize(depths[kernel]);
    if (out_.only_counts()) continue;
    uint32_t inner = node;
    for (uint64_t& address : std::span(chain).subspan(first, run.frames)) {
      const auto [parent, frame] = dictionary.nodes[inner];
      address = dictionary.frames[frame].offset + bias;
      inner = parent;
    }
  }
  jit_tally_.Add(dictionary, dictionary.processes[thread.process], flaws);
  out_.Sample({sample.time,
               sample.period,
               dictionary.cgroups[thread.cgroup].id,
               {dictionary.processes[thread.process].key.pid, thread.tid},
               sample.cpu,
               event_numbers_[sample.event]},
              std::span(chains_[true]).first(depths[true]),
              std::span(chains_[false]).first(depths[false]));
}

// Tells the reader what it lacks for the run that begins at the node. Returns what turns the run's
// offsets into addresses.
uint64_t PerfBody::Describe(uint32_t node, uint32_t process, ReaderTasks::Process& reader) {
  const Dictionary& dictionary = *dictionary_;
  const ModuleRuns::Run& run = runs_.at(node);
  const BinaryKind kind = module_kinds_[run.module];
  if (kind != BinaryKind::kUnknown && !InKernel(kind)) {
    const uint64_t bias = PlaceModule(run.module, process, reader);
    PlacedAt(process, run.module) = {process, run.module, reader.mappings_version, bias};
    return bias;
  }
  const uint32_t binary = dictionary.modules[run.module];
  if (InKernel(kind) && kernel_versions_[binary] != kernel_version_) PlaceKernelCode(binary);
  if (InKernel(kind) && (kind != BinaryKind::kKernel || kernel_.empty())) return 0;
  // The reader may still have something at these addresses that has since been unmapped.
  for (; node != run.caller; node = dictionary.nodes[node].parent) {
    const uint64_t address = dictionary.frames[dictionary.nodes[node].frame].offset;
    const uint64_t page = address / kPageBytes * kPageBytes;
    if (kind == BinaryKind::kKernel) {
      RemoveKernelCode(kernel_.Erase(address, address + 1));
    } else {
      tasks_.Map(reader, {}, UINT32_MAX, {0, page, page + kPageBytes, page});
    }
  }
  return 0;
}

ReaderTasks::Process& PerfBody::Introduce(const Sample& sample) {
  const StoredThread& thread = dictionary_->threads[sample.thread];
  const StoredProcess& process = dictionary_->processes[thread.process];
  ReaderTasks::Process& reader = tasks_.Introduce(thread, process, sample.time);
  out_.AdvanceTo(sample.time);

  const StoredCgroup& cgroup = dictionary_->cgroups[thread.cgroup];
  if (cgroups_.size() > kMostCgroups) cgroups_.clear();
  if (!cgroup.path.empty() && cgroups_.insert(cgroup.id).second) out_.Cgroup(cgroup);

  // No frame lies in a jitdump, but `perf inject --jit` finds the file by its mapping.
  if (threads_[sample.thread].process == nullptr) {
    for (const Placement& placement : process.placements) {
      const StoredBinary& binary = dictionary_->binaries[dictionary_->modules[placement.module]];
      if (IsJitDump(binary.file.path)) Map(reader, binary, placement, false);
    }
  }
  threads_[sample.thread] = {tasks_.version(), &reader};
  return reader;
}

// Returns what turns the offsets of the module's frames into addresses.
uint64_t PerfBody::PlaceModule(uint32_t module, uint32_t process_index,
                               ReaderTasks::Process& reader) {
  const StoredProcess& process = dictionary_->processes[process_index];
  const Placement* placement = process.FindPlacement(module);
  if (placement == nullptr) return 0;
  std::vector<uint64_t>& versions = placement_versions_[process_index];
  if (versions.empty()) versions.resize(process.placements.size());
  uint64_t& version = versions[placement - process.placements.data()];
  if (version != reader.mappings_version) {
    Map(reader, dictionary_->binaries[dictionary_->modules[module]], *placement, true);
    version = reader.mappings_version;
  }
  return HasFileOffsets(module_kinds_[module]) ? placement->start - placement->file_offset : 0;
}

void PerfBody::Map(ReaderTasks::Process& reader, const StoredBinary& binary,
                   const Placement& placement, bool sampled) {
  StoredBinary shown = binary;
  shown.identity.build_id = build_ids_.Of(binary);
  tasks_.Map(reader, shown, Intern(binary, sampled), placement);
}

// Returns the address that stands for it.
uint64_t PerfBody::PlaceRuntimeFunction(uint32_t module, ReaderTasks::Process& reader) {
  const FileName& function = dictionary_->binaries[dictionary_->modules[module]].file;
  uint64_t& address = function_addresses_[module];
  if (address == 0) address = runtimes_.AddressOf(function);
  const PerfRuntimes::File& file = runtimes_.FileOf(function.kind);
  tasks_.Map(reader, file.binary, kUnlisted, file.placement);
  return address;
}

// For the run that begins at the node, whose own mapping the reader has.
JitFlaws PerfBody::OverlayJitCode(uint32_t node, uint64_t bias, const Sample& sample,
                                  ReaderTasks::Process& reader) {
  const Dictionary& dictionary = *dictionary_;
  const StoredProcess& process = dictionary.processes[dictionary.threads[sample.thread].process];
  const ModuleRuns::Run& run = runs_.at(node);
  const Placement* own = process.FindPlacement(run.module);
  JitFlaws flaws;
  for (; own != nullptr && node != run.caller; node = dictionary.nodes[node].parent) {
    const uint64_t address = dictionary.frames[dictionary.nodes[node].frame].offset + bias;
    auto [verdict, overlay, range] = jit_.At(process, address, sample.time);
    flaws |= JitFlaws::Of(verdict);
    if (overlay == nullptr) continue;
    const uint64_t start = std::max(range.start, own->start);
    range = {0, start, std::min(range.end, own->end), range.file_offset + (start - range.start)};
    if (range.start < range.end && tasks_.Overlay(reader, *overlay, range)) Intern(*overlay, true);
  }
  return flaws;
}

void PerfBody::PlaceKernelCode(uint32_t index) {
  const StoredBinary& binary = dictionary_->binaries[index];
  const uint32_t number = Intern(binary, true);
  if (binary.file.kind != BinaryKind::kKernel &&
      !kernel_.Has(binary.start, binary.end, 0, number)) {
    RemoveKernelCode(kernel_.Put(binary.start, binary.end, 0, number));
    if (binary.file.kind == BinaryKind::kKernelSymbol) {
      out_.KernelSymbol(binary.file.path, binary.start, binary.end, false);
    } else if (std::ranges::none_of(binaries_, [&](const Known& known) {
                 return &known != &binaries_[number] &&
                        known.binary.file.kind != BinaryKind::kKernel &&
                        known.binary.start < binary.end && binary.start < known.binary.end;
               })) {
      early_modules_.push_back(binary);
    } else {
      out_.KernelMap(binary.file.path, binary.start, binary.end, 0);
    }
  }
  kernel_versions_[index] = kernel_version_;
}

// perf does not replace kernel mappings, but this record removes whichever is at an address.
void PerfBody::RemoveKernelCode(const std::vector<uint64_t>& starts) {
  for (const uint64_t start : starts) out_.KernelSymbol("", start, start + 1, true);
  kernel_version_ += starts.size();
}

uint32_t PerfBody::Intern(const StoredBinary& binary, bool sampled) {
  std::string key;
  PutString(key, binary.file.path);
  PutString(key, binary.identity.build_id);
  PutString(key, binary.identity.digest);
  for (const uint64_t number : {uint64_t{static_cast<uint8_t>(binary.file.kind)},
                                uint64_t{static_cast<uint8_t>(binary.identity.origin)},
                                binary.start, binary.end, uint64_t{binary.identity.owner},
                                binary.identity.build_id.empty() ? binary.file.inode : 0}) {
    PutVarint(key, number);
  }
  auto found = binary_numbers_.find(key);
  if (found == binary_numbers_.end()) {
    if (binary_bytes_ > kMostBinaryBytes && !InKernel(binary.file.kind)) {
      return static_cast<uint32_t>(std::hash<std::string>()(key)) | kUnlisted;
    }
    binary_bytes_ += sizeof(Known) + 2 * key.size();
    found = binary_numbers_.emplace(std::move(key), binaries_.size()).first;
    binaries_.push_back({binary});
  }
  binaries_[found->second].sampled |= sampled;
  return found->second;
}

std::vector<ShownBinary> PerfBody::SampledBinaries() const {
  std::vector<ShownBinary> sampled;
  for (const Known& known : binaries_) {
    if (known.sampled) sampled.push_back({known.binary, build_ids_.Of(known.binary)});
  }
  return sampled;
}

}  // namespace profd

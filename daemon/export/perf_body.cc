#include "export/perf_body.h"

#include <algorithm>

#include "base/bytes.h"

namespace profd {
namespace {

constexpr size_t kMostCgroups = 65536;
constexpr uint64_t kPageBytes = 4096;

// A sample that could not wait for its file's identity borrows it from the samples that came later.
StoredBinary Identified(StoredBinary binary, const Dictionary& dictionary) {
  const FileName& file = binary.file;
  if (!HasFileOffsets(file.kind) || binary.identity.origin != IdOrigin::kNone) return binary;
  const Identity* found = nullptr;
  for (const auto& [other, identity, start, end] : dictionary.binaries) {
    if (identity.origin == IdOrigin::kNone || other.inode != file.inode ||
        other.major != file.major || other.minor != file.minor || other.path != file.path) {
      continue;
    }
    if (found != nullptr && *found != identity) return binary;
    found = &identity;
  }
  if (found != nullptr) binary.identity = *found;
  return binary;
}

}  // namespace

PerfBody::PerfBody(const Window& window, const WindowFacts& facts, const Filter& filter,
                   const PerfDataOptions& options, const std::vector<EventInfo>& events,
                   PerfRecordWriter& out)
    : window_(window),
      filter_(filter),
      options_(options),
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
  threads_.assign(dictionary.threads.size(), {});
  placement_versions_.assign(dictionary.processes.size(), {});
  kernel_versions_.assign(dictionary.binaries.size(), 0);
  module_kinds_.clear();
  for (const uint32_t binary : dictionary.modules) {
    module_kinds_.push_back(dictionary.binaries[binary].file.kind);
  }
  std::vector<bool> scheduled(dictionary.processes.size());
  for (const StoredThread& thread : dictionary.threads) {
    if (scheduled[thread.process] || !filter_.Matches(thread, dictionary)) continue;
    scheduled[thread.process] = true;
    ScheduleLife(dictionary.processes[thread.process]);
  }
  return {};
}

Status PerfBody::OnSamples(std::span<const Sample> samples) {
  for (const Sample& sample : samples) {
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

  kernel_chain_.clear();
  user_chain_.clear();
  uint32_t module = UINT32_MAX;
  uint64_t bias = 0;
  std::vector<uint64_t>* chain = nullptr;
  dictionary.ForEachFrame(sample.stack, [&](uint32_t index) {
    const Frame& frame = dictionary.frames[index];
    if (frame.module != module) {
      module = frame.module;
      const BinaryKind kind = module_kinds_[module];
      chain = InKernel(kind) ? &kernel_chain_ : &user_chain_;
      bias = 0;
      if (InKernel(kind)) {
        if (kernel_versions_[frame.binary] != kernel_version_) PlaceKernelCode(frame.binary);
      } else if (kind == BinaryKind::kUnknown) {
        // The reader may still have something there, from before an exec or an unmapping.
        const uint64_t page = frame.offset / kPageBytes * kPageBytes;
        tasks_.Map(reader, {}, UINT32_MAX, {0, page, page + kPageBytes, page});
      } else {
        bias = PlaceModule(module, thread.process, reader);
      }
    }
    if (chain == &kernel_chain_ && !kernel_.empty() &&
        module_kinds_[module] == BinaryKind::kKernel) {
      // The reader may still have code there that has since been unloaded.
      RemoveKernelCode(kernel_.Erase(frame.offset, frame.offset + 1));
    }
    chain->push_back(frame.offset + bias);
  });
  out_.Sample({sample.time,
               sample.period,
               dictionary.cgroups[thread.cgroup].id,
               {dictionary.processes[thread.process].key.pid, thread.tid},
               sample.cpu,
               event_numbers_[sample.event]},
              kernel_chain_, user_chain_);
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
      if (binary.file.path.ends_with(".dump"))
        tasks_.Map(reader, binary, Intern(binary), placement);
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
    StoredBinary binary =
        Identified(dictionary_->binaries[dictionary_->modules[module]], *dictionary_);
    Placement shown = *placement;
    const bool generated =
        binary.file.kind == BinaryKind::kAnonymous || binary.file.path.starts_with("/memfd:");
    if (generated && options_.substitute) {
      if (const auto other = options_.substitute(process, binary, *placement)) {
        binary = {{BinaryKind::kFile, other->path}, {IdOrigin::kBuildIdNote, other->build_id}};
        shown = {module, other->start, other->end, other->file_offset};
      }
    }
    const uint32_t number = Intern(binary);
    binaries_[number].sampled = true;
    tasks_.Map(reader, binary, number, shown);
    version = reader.mappings_version;
  }
  return HasFileOffsets(module_kinds_[module]) ? placement->start - placement->file_offset : 0;
}

void PerfBody::PlaceKernelCode(uint32_t index) {
  const StoredBinary& binary = dictionary_->binaries[index];
  const uint32_t number = Intern(binary);
  binaries_[number].sampled = true;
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

uint32_t PerfBody::Intern(const StoredBinary& binary) {
  std::string key;
  PutString(key, binary.file.path);
  PutString(key, binary.identity.build_id);
  for (const uint64_t number :
       {uint64_t{static_cast<uint8_t>(binary.file.kind)},
        uint64_t{static_cast<uint8_t>(binary.identity.origin)}, binary.start, binary.end,
        binary.identity.build_id.empty() ? binary.file.inode : 0}) {
    PutVarint(key, number);
  }
  const auto [found, added] = binary_numbers_.try_emplace(std::move(key), binaries_.size());
  if (added) binaries_.push_back({binary});
  return found->second;
}

std::vector<StoredBinary> PerfBody::SampledBinaries() const {
  std::vector<StoredBinary> sampled;
  for (const Known& known : binaries_) {
    if (known.sampled) sampled.push_back(known.binary);
  }
  return sampled;
}

}  // namespace profd

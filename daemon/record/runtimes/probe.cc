#include "daemon/record/runtimes/probe.h"

#include <bpf/bpf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "lib/base/units.h"

PROFD_EMBED_BPF(probe)

namespace profd {
namespace {

// A round's deepest stacks take a quarter of it.
uint32_t RingBytes() {
  const uint64_t cpus = std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L);
  return std::clamp(std::bit_ceil(cpus) * 256 * kKiB, kMiB, 16 * kMiB);
}

}  // namespace

Result<std::shared_ptr<RuntimeProbe>> RuntimeProbe::Open() {
  const auto probe = std::make_shared<RuntimeProbe>();
  PROFD_ASSIGN(probe->object_, OpenBpfObject(EmbeddedBpf()));
  bpf_map__set_max_entries(bpf_object__find_map_by_name(probe->object_.get(), "python_ring"),
                           RingBytes());
  PROFD_TRY(LoadBpfObject(*probe->object_));

  void* sent = mmap(nullptr, kSentSlots * sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED,
                    probe->MapNamed("sent"), 0);
  if (sent == MAP_FAILED) return SystemError("mapping the BPF programs' variables");
  probe->sent_ = {static_cast<uint64_t*>(sent), kSentSlots};
  const auto deliver = [](void* self, void* record, size_t size) {
    (*static_cast<RuntimeProbe*>(self)->output_)({static_cast<const char*>(record), size});
    return 0;
  };
  probe->ring_.reset(
      ring_buffer__new(probe->MapNamed("python_ring"), deliver, probe.get(), nullptr));
  if (!probe->ring_) return SystemError("mapping the BPF programs' ring");
  return probe;
}

RuntimeProbe::~RuntimeProbe() {
  if (!sent_.empty()) munmap(sent_.data(), sent_.size_bytes());
}

int RuntimeProbe::MapNamed(const char* name) const {
  return bpf_object__find_map_fd_by_name(object_.get(), name);
}

int RuntimeProbe::program() const {
  return bpf_program__fd(bpf_object__find_program_by_name(object_.get(), "OnSample"));
}

Status RuntimeProbe::ShareMapsWith(bpf_object& unloaded) const {
  for (const char* name : {"runtimes", "sent", "python_ring"}) {
    if (bpf_map__reuse_fd(bpf_object__find_map_by_name(&unloaded, name), MapNamed(name)) != 0) {
      return SystemError("sharing a BPF map");
    }
  }
  return {};
}

Status RuntimeProbe::Publish(int32_t pid, const RuntimeProcess& process) {
  if (bpf_map_update_elem(MapNamed("runtimes"), &pid, &process, BPF_ANY) == 0) return {};
  return SystemError("cannot tell the BPF programs of it");
}

void RuntimeProbe::Withdraw(int32_t pid) { bpf_map_delete_elem(MapNamed("runtimes"), &pid); }

void RuntimeProbe::Drain(const Output& output) {
  output_ = &output;
  ring_buffer__consume(ring_.get());
}

}  // namespace profd

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>
#include <algorithm>

#include <array>

#include "daemon/record/runtimes/probe.h"
#include "daemon/record/waits/direct_map.h"
#include "daemon/record/waits/wait_source.h"
#include "lib/base/unique_fd.h"
#include "lib/base/units.h"

PROFD_EMBED_BPF(sampler)

namespace profd {
namespace {

constexpr size_t kIteratorBuffer = 32 * kKiB;  // The kernel's own.
constexpr size_t kFilesAtOnce = 2048;

void Unmap(SamplerControl* control) { munmap(control, sizeof *control); }

Result<UniqueFd> StartIterator(const bpf_link& link) {
  UniqueFd iterator(bpf_iter_create(bpf_link__fd(&link)));
  if (!iterator.valid()) return SystemError("starting a BPF iterator");
  return iterator;
}

class BpfSource final : public WaitSource {
 public:
  Status Open(const RuntimeProbe* runtimes) {
    PROFD_ASSIGN(object_, OpenBpfObject(EmbeddedBpf()));
    if (runtimes != nullptr) PROFD_TRY(runtimes->ShareMapsWith(*object_));
    PROFD_TRY(LoadBpfObject(*object_));
    void* shared = mmap(nullptr, sizeof *control_, PROT_READ | PROT_WRITE, MAP_SHARED,
                        bpf_object__find_map_fd_by_name(object_.get(), ".data"), 0);
    if (shared == MAP_FAILED) return SystemError("mapping the BPF programs' variables");
    control_.reset(static_cast<SamplerControl*>(shared));
    PROFD_TRY(FindDirectMap(bpf_program__fd(Program("ProbeDirectMap")), *control_));
    for (const auto& [link, name] : {std::pair(&pass_, "SampleWaits"), {&search_, "SearchFiles"}}) {
      link->reset(bpf_program__attach_iter(Program(name), nullptr));
      if (!*link) return BpfRefusal("the kernel refused a BPF iterator", errno);
    }
    return {};
  }

  Status Pass(Nanos now, Effort effort, const Output& output) override {
    control_->pass_time = now;
    control_->stack_bytes = effort.stack_bytes;
    control_->chain_frames = effort.frame_pointers ? kMostChainFrames : 1;
    for (const uint32_t tid : retakes_) control_->retake[tid / 8 % kRetakeBytes] |= 1U << tid % 8;
    const bool retaking = !std::exchange(retakes_, {}).empty();
    Status status = Iterate(output);
    if (retaking) std::ranges::fill(control_->retake, 0);
    return status;
  }

  void Retake(int32_t tid) override { retakes_.push_back(tid); }

  bool wants_search() const override { return searching_.valid() || control_->wants_search != 0; }

  Status SearchSome() override {
    if (!searching_.valid()) {
      PROFD_ASSIGN(searching_, StartIterator(*search_));
      control_->wants_search = 0;
      ++control_->search_number;
    }
    PROFD_ASSIGN(const auto bytes, ReadSome(searching_, kFilesAtOnce));
    if (bytes) return {};
    searching_.Reset();
    control_->searches_ended = control_->search_number;
    return {};
  }

 private:
  bpf_program* Program(const char* name) const {
    return bpf_object__find_program_by_name(object_.get(), name);
  }

  // Nothing at its end.
  Result<std::optional<std::string_view>> ReadSome(const UniqueFd& iterator, size_t most) {
    const ssize_t size = read(iterator.get(), buffer_.data(), most);
    if (size == 0) return std::nullopt;
    // EAGAIN is the kernel's pause after a million tasks.
    if (size < 0 && errno != EAGAIN && errno != EINTR) return SystemError("reading a BPF iterator");
    return std::optional(std::string_view(buffer_.data(), std::max<ssize_t>(size, 0)));
  }

  Status Iterate(const Output& output) {
    PROFD_ASSIGN(const UniqueFd iterator, StartIterator(*pass_));
    while (true) {
      PROFD_ASSIGN(const auto bytes, ReadSome(iterator, kIteratorBuffer));
      if (!bytes) return {};
      output(*bytes);
    }
  }

  BpfObject object_;
  Owned<SamplerControl, Unmap> control_;
  Owned<bpf_link, bpf_link__destroy> pass_;
  Owned<bpf_link, bpf_link__destroy> search_;
  UniqueFd searching_;
  std::vector<uint32_t> retakes_;
  std::array<char, kIteratorBuffer> buffer_{};
};

}  // namespace

Result<std::unique_ptr<WaitSource>> OpenWaitSource(const RuntimeProbe* runtimes) {
  auto source = std::make_unique<BpfSource>();
  PROFD_TRY(source->Open(runtimes));
  return source;
}

}  // namespace profd

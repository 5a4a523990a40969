#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/mman.h>

#include <array>

#include "daemon/record/waits/direct_map.h"
#include "daemon/record/waits/wait_source.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/base/unique_fd.h"
#include "lib/base/units.h"

// The build makes this object of bpf/sampler.bpf.c, and puts its folder on the assembler's path.
asm(R"(.pushsection .rodata
.balign 8
profd_sampler_begin: .incbin "sampler.bpf.o"
profd_sampler_end:
.popsection)");
extern "C" const char profd_sampler_begin[];
extern "C" const char profd_sampler_end[];

namespace profd {
namespace {

constexpr char kKernelTypes[] = "/sys/kernel/btf/vmlinux";
constexpr size_t kIteratorBuffer = 32 * kKiB;  // The kernel's own.
constexpr size_t kFilesAtOnce = 2048;

template <auto kFree>
struct FreeWith {
  void operator()(auto* owned) const { kFree(owned); }
};
template <typename T, auto kFree>
using Owned = std::unique_ptr<T, FreeWith<kFree>>;

void Unmap(SamplerControl* control) { munmap(control, sizeof *control); }

int LogForLibbpf(libbpf_print_level level, const char* format, va_list arguments) {
  char* text = nullptr;
  if (level != LIBBPF_WARN || vasprintf(&text, format, arguments) < 0) return 0;
  const Owned<char, free> owned(text);
  for (const std::string_view line : Split(text, '\n')) LogLine(LogLevel::kDebug, line);
  return 0;
}

Error Refusal(std::string_view action, int number) {
  Error error = SystemError(action, number);
  error.message += number == EPERM ? "; profd needs the bpf system call, CAP_SYS_ADMIN, and a "
                                     "kernel that is not locked down for confidentiality"
                                   : "; it needs Linux 5.15 or later, with BPF tracing. "
                                     "profd --log-level debug shows the details";
  return error;
}

Result<UniqueFd> StartIterator(const bpf_link& link) {
  UniqueFd iterator(bpf_iter_create(bpf_link__fd(&link)));
  if (!iterator.valid()) return SystemError("starting a BPF iterator");
  return iterator;
}

class BpfSource final : public WaitSource {
 public:
  Status Open() {
    libbpf_set_print(LogForLibbpf);
    const bpf_object_open_opts options{.sz = sizeof options, .object_name = "profd"};
    object_.reset(bpf_object__open_mem(profd_sampler_begin, profd_sampler_end - profd_sampler_begin,
                                       &options));
    if (!object_) return SystemError("opening the BPF programs");
    if (const int failure = bpf_object__load(object_.get()); failure < 0) {
      return Refusal("the kernel refused the BPF programs", -failure);
    }
    void* shared = mmap(nullptr, sizeof *control_, PROT_READ | PROT_WRITE, MAP_SHARED,
                        bpf_object__find_map_fd_by_name(object_.get(), ".data"), 0);
    if (shared == MAP_FAILED) return SystemError("mapping the BPF programs' variables");
    control_.reset(static_cast<SamplerControl*>(shared));
    PROFD_TRY(FindDirectMap(bpf_program__fd(Program("ProbeDirectMap")), *control_));
    for (const auto& [link, name] : {std::pair(&pass_, "SampleWaits"), {&search_, "SearchFiles"}}) {
      link->reset(bpf_program__attach_iter(Program(name), nullptr));
      if (!*link) return Refusal("the kernel refused a BPF iterator", errno);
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

  Owned<bpf_object, bpf_object__close> object_;
  Owned<SamplerControl, Unmap> control_;
  Owned<bpf_link, bpf_link__destroy> pass_;
  Owned<bpf_link, bpf_link__destroy> search_;
  UniqueFd searching_;
  std::vector<uint32_t> retakes_;
  std::array<char, kIteratorBuffer> buffer_{};
};

}  // namespace

Result<std::unique_ptr<WaitSource>> OpenWaitSource() {
#ifndef __x86_64__
  return Error{Code::kUnimplemented, "the wait sampler runs only on x86-64"};
#endif
  if (access(kKernelTypes, R_OK) != 0) {
    Error error = SystemError(kKernelTypes);
    error.message += "; the kernel must be built with CONFIG_DEBUG_INFO_BTF";
    return error;
  }
  auto source = std::make_unique<BpfSource>();
  PROFD_TRY(source->Open());
  return source;
}

}  // namespace profd

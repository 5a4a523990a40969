#include "daemon/record/rings/perf_event.h"

#include <fmt/core.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "daemon/record/rings/parser.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

namespace profd {
namespace {

Error ExplainRefusal(int number, int cpu) {
  Error error = SystemError(fmt::format("cannot open a perf event on CPU {}", cpu), number);
  if (number == EACCES || number == EPERM) {
    error.message += fmt::format(
        ". Recording every process takes privileges: run profd as root, or with CAP_SYS_ADMIN "
        "(kernel.perf_event_paranoid is {}). In a container, also let its seccomp profile allow "
        "perf_event_open",
        Trim(ReadFile("/proc/sys/kernel/perf_event_paranoid").value_or("unknown")));
  } else if (number == ENOSYS) {
    error.message += ". Use a kernel with CONFIG_PERF_EVENTS, and no sandbox that hides the call";
  } else if (number == EMFILE) {
    error.message += ". Raise the limit on open files (LimitNOFILE), or sample fewer events";
  }
  return error;
}

}  // namespace

perf_event_attr BaseAttr(uint32_t type, uint64_t config, const KernelFeatures& features) {
  perf_event_attr attr{};
  attr.size = PERF_ATTR_SIZE_VER5;  // Every supported kernel knows this much.
  attr.type = type;
  attr.config = config;
  attr.disabled = 1;
  attr.sample_id_all = 1;
  attr.use_clockid = 1;
  attr.clockid = CLOCK_MONOTONIC;
  attr.read_format =
      PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING | PERF_FORMAT_ID;
  if (features.lost_count) attr.read_format |= PERF_FORMAT_LOST;
  return attr;
}

perf_event_attr DummyAttr(const KernelFeatures& features) {
  perf_event_attr attr = BaseAttr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY, features);
  attr.sample_period = 1;  // A frequency would add work to every tick.
  attr.sample_type = kTrackingSampleType;
  return attr;
}

Result<KernelFeatures> ProbeKernel(const std::function<Status(const perf_event_attr&)>& try_open) {
  const perf_event_attr plain = DummyAttr({});
  PROFD_TRY(try_open(plain));
  perf_event_attr text_poke = plain;
  text_poke.text_poke = 1;
  perf_event_attr cgroup = plain;
  cgroup.cgroup = 1;
  cgroup.sample_type |= PERF_SAMPLE_CGROUP;
  perf_event_attr ksymbol = plain;
  ksymbol.ksymbol = 1;
  return KernelFeatures{.lost_count = try_open(DummyAttr({.lost_count = true})).ok(),
                        .text_poke = try_open(text_poke).ok(),
                        .cgroup = try_open(cgroup).ok(),
                        .ksymbol = try_open(ksymbol).ok()};
}

Result<KernelFeatures> ProbeKernel(const SystemRoots& roots) {
  const auto try_open = [](const perf_event_attr& attr) -> Status {
    PROFD_TRY(PerfEvent::Open(attr, std::max(sched_getcpu(), 0)));
    return {};
  };
  PROFD_ASSIGN(KernelFeatures features, ProbeKernel(try_open));
  features.max_frames =
      ReadNumber(roots.proc + "/sys/kernel/perf_event_max_stack").value_or(features.max_frames);
  return features;
}

Result<PerfEvent> PerfEvent::Open(const perf_event_attr& attr, int cpu) {
  PerfEvent event;
  perf_event_attr copy = attr;  // The kernel may write to it.
  event.fd_.Reset(
      static_cast<int>(syscall(SYS_perf_event_open, &copy, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC)));
  if (!event.fd_.valid()) return ExplainRefusal(errno, cpu);
  return event;
}

void PerfEvent::Enable() const { ioctl(fd(), PERF_EVENT_IOC_ENABLE, 0); }
void PerfEvent::Disable() const { ioctl(fd(), PERF_EVENT_IOC_DISABLE, 0); }

void PerfEvent::Attach(int program) const { ioctl(fd(), PERF_EVENT_IOC_SET_BPF, program); }

PerfEvent::Counts PerfEvent::Read() const {
  Counts counts;
  return read(fd(), &counts, sizeof counts) > 0 ? counts : Counts{};
}

Status PerfEvent::WriteInto(const PerfEvent& ring_owner) const {
  if (ioctl(fd(), PERF_EVENT_IOC_SET_OUTPUT, ring_owner.fd()) == 0) return {};
  return SystemError("cannot share a perf ring between events");
}

Result<RingMemory> RingMemory::Map(const PerfEvent& event, size_t data_bytes) {
  const size_t bytes = getpagesize() + data_bytes;
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, event.fd(), 0);
  if (memory == MAP_FAILED) {
    Error error = SystemError(fmt::format("cannot map a perf ring of {} KiB", data_bytes / kKiB));
    error.message +=
        ". Lower sampling.ring_memory, give profd CAP_IPC_LOCK, or raise "
        "kernel.perf_event_mlock_kb";
    return error;
  }
  return RingMemory(static_cast<char*>(memory), bytes);
}

Ring RingMemory::Reader() const {
  const size_t page = getpagesize();
  return {reinterpret_cast<perf_event_mmap_page*>(memory_.get()),
          {memory_.get() + page, bytes() - page}};
}

void RingMemory::Unmap::operator()(char* memory) const { munmap(memory, bytes); }

}  // namespace profd

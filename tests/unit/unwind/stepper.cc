#include "unit/unwind/stepper.h"

#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "daemon/record/binaries/image.h"
#include "daemon/record/process/proc_reader.h"
#include "daemon/record/unwind/unwinder.h"
#include "lib/base/bytes.h"
#include "lib/base/file.h"
#include "lib/base/machine.h"
#include "lib/base/text.h"
#include "support/check.h"
#include "worker/elf/jobs.h"
#include "worker/elf/plt_code.h"

namespace profd::test {
namespace {

class Tracee {
 public:
  Tracee(const std::string& program, const std::string& mode) : pid_(fork()) {
    if (pid_ == 0) {
      ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
      execl(program.c_str(), program.c_str(), mode.c_str(), nullptr);
      _exit(127);
    }
    if (pid_ < 0) throw std::runtime_error("cannot fork");
    AwaitTrap();
    ptrace(PTRACE_SETOPTIONS, pid_, nullptr, PTRACE_O_EXITKILL);
    Resume(PTRACE_CONT);
    memory_ = Must(OpenFile(ProcPath("mem"), O_RDONLY));
  }
  ~Tracee() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  std::string ProcPath(const std::string& name) const {
    return "/proc/" + std::to_string(pid_) + "/" + name;
  }
  int pid() const { return pid_; }
  const user_regs_struct& registers() const { return registers_; }

  void Resume(__ptrace_request how) {
    ptrace(how, pid_, nullptr, nullptr);
    AwaitTrap();
    ptrace(PTRACE_GETREGS, pid_, nullptr, &registers_);
  }

  std::string Read(uint64_t address, size_t size) const {
    return ReadMemory(memory_, address, size);
  }

 private:
  void AwaitTrap() const {
    siginfo_t info{};
    waitid(P_PID, pid_, &info, WSTOPPED | WEXITED | WNOWAIT);
    if (info.si_code != CLD_TRAPPED || info.si_status != SIGTRAP) {
      throw std::runtime_error("the program ended with " + std::to_string(info.si_status));
    }
    waitpid(pid_, nullptr, 0);
  }

  int pid_;
  UniqueFd memory_;
  user_regs_struct registers_{};
};

uint64_t LoadBias(const Tracee& tracee, const ElfFile& file) {
  const std::string vector = Must(ReadFile(tracee.ProcPath("auxv")));
  for (ByteReader in(vector); !in.empty();) {
    const auto entry = in.Raw<Elf64_auxv_t>();
    if (entry.a_type == AT_ENTRY) return entry.a_un.a_val - file.header().e_entry;
  }
  throw std::runtime_error("the program has no entry point");
}

SteppedInstruction Unwind(const Tracee& tracee, const AddressSpace& space, Unwinder& unwinder) {
  const user_regs_struct& r = tracee.registers();
  std::string registers;
  for (const uint64_t value : {r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp, r.rip, r.r8,
                               r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15}) {
    PutRaw(registers, value);
  }
  const std::string stack = tracee.Read(r.rsp, 32 * kKiB);
  std::vector<LiveFrame> frames;
  SteppedInstruction step;
  step.whole = unwinder.Unwind({registers, stack, ""}, space, frames).end == StackEnd::kWhole;
  for (size_t i = 1; i < frames.size(); ++i) step.unwound.push_back(frames[i].address);
  return step;
}

}  // namespace

std::string ReadMemory(const UniqueFd& memory, uint64_t address, size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(
      std::max<ssize_t>(pread(memory.get(), bytes.data(), size, static_cast<off_t>(address)), 0));
  return bytes;
}

void MapFilesOf(int pid, uint16_t machine, AddressSpace& space) {
  const std::string maps = Must(ReadFile("/proc/" + std::to_string(pid) + "/maps"));
  for (const std::string_view text : Split(maps, '\n')) {
    // An emulator does not execute what it maps, so each of its mappings is taken for code.
    std::string executable(text);
    if (machine != kHostMachine && !text.empty()) executable[text.find(' ') + 3] = 'x';
    const std::optional<ScannedMapping> line = ParseMapsLine(executable);
    if (!line || line->inode == 0) continue;
    const Mapping* known = space.Find(line->start);
    if (known != nullptr && known->start - known->file_offset == line->start - line->file_offset)
      continue;
    const Result<UniqueFd> file = OpenFile(line->path, O_RDONLY);
    const int fd = file.ok() ? file->get() : -1;
    if (const Result<ElfFile> elf = ElfFile::Open(fd);
        !elf.ok() || elf->header().e_machine != machine)
      continue;
    const auto job = std::ranges::find(BinaryJobs(), kUnwindRulesJob, &WorkerJob::name);
    auto binary = std::make_shared<Binary>();
    binary->file = std::make_shared<FileName>(FileName{BinaryKind::kFile, line->path});
    binary->image = std::make_shared<Image>();
    binary->image->table = Must(RuleTable::Parse(Must(job->run({&fd, 1}, ""))));
    binary->image->state = Image::State::kReady;
    space.Map({line->start, line->end, line->file_offset, binary});
  }
}

size_t ExpectNoWrongCaller(const Steps& steps) {
  EXPECT_GT(steps.size(), 30U);
  size_t cut_short = 0;
  for (const SteppedInstruction& step : steps) {
    std::vector<uint64_t> real = step.real;
    if (!step.whole) real.resize(std::min(real.size(), step.unwound.size()));
    EXPECT_EQ(step.unwound, real) << "at " << std::hex << step.address;
    cut_short += step.whole ? 0 : 1;
  }
  return cut_short;
}

void ExpectWhole(const Steps& steps) {
  ExpectNoWrongCaller(steps);
  for (const SteppedInstruction& step : steps) {
    EXPECT_TRUE(step.whole) << "at " << std::hex << step.address;
  }
}

Steps StepThrough(const std::string& program, const std::string& mode) {
  constexpr uint64_t kLongestCall = 8;
  Tracee tracee(program, mode);
  const UniqueFd fd = Must(OpenFile(program, O_RDONLY));
  const ElfFile file = Must(ElfFile::Open(fd.get()));
  const uint64_t bias = LoadBias(tracee, file);
  AddressSpace space;
  MapFilesOf(tracee.pid(), EM_X86_64, space);
  Unwinder unwinder;

  // What lies beyond main is taken on trust.
  std::vector<uint64_t> calls = Unwind(tracee, space, unwinder).unwound;
  Steps steps;
  while (tracee.Read(tracee.registers().rip, 1) != "\xcc") {
    const user_regs_struct before = tracee.registers();
    SteppedInstruction& step = steps.emplace_back(Unwind(tracee, space, unwinder));
    step.address = before.rip - bias;
    step.real = calls;
    step.in_plt = std::ranges::any_of(file.sections(), [&](const ElfFile::Section& section) {
      return IsPlt(section) && step.address - section.header.sh_addr < section.header.sh_size;
    });

    tracee.Resume(PTRACE_SINGLESTEP);
    const user_regs_struct& after = tracee.registers();
    const auto top = ByteReader(tracee.Read(after.rsp, sizeof(uint64_t))).Raw<uint64_t>();
    // A retpoline's call is only a way to jump.
    if (after.rsp == before.rsp - 8 && top - before.rip - 1 < kLongestCall && !step.in_plt) {
      calls.insert(calls.begin(), top);
    } else if (!calls.empty() && after.rip == calls.front()) {
      calls.erase(calls.begin());
    }
  }
  return steps;
}

}  // namespace profd::test

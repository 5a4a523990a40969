// Steps through a program with QEMU's stub for debuggers. The emulator has the program's memory at
// the program's own addresses.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <absl/strings/escaping.h>

#include "daemon/record/unwind/unwinder.h"
#include "lib/base/bytes.h"
#include "lib/base/file.h"
#include "support/check.h"
#include "support/child.h"
#include "support/paths.h"
#include "unit/unwind/stepper.h"
#include "worker/elf/rule_arm64.h"

namespace profd::test {
namespace {

using Registers = std::array<uint64_t, arm64::kRegisterCount>;

class Emulator {
 public:
  Emulator(const std::string& root, const std::string& program, const std::string& mode)
      : qemu_({"env", "-i", "qemu-aarch64", "-cpu", "max,pauth-impdef=on", "-L", root, "-g",
               dir_ / "stub", program, mode}),
        stub_(socket(AF_UNIX, SOCK_STREAM, 0)) {
    sockaddr_un address{.sun_family = AF_UNIX};
    (dir_ / "stub").copy(address.sun_path, sizeof address.sun_path - 1);
    const bool connected = Eventually([&] {
      return connect(stub_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
    });
    if (!connected) throw std::runtime_error("QEMU did not start: " + qemu_.err());
    memory_ = Must(OpenFile("/proc/" + std::to_string(pid()) + "/mem", O_RDONLY));
  }

  int pid() const { return qemu_.pid(); }
  bool Step() { return Ask("s").starts_with('T'); }  // False once the program has ended.
  Registers ReadRegisters() {
    return ByteReader(absl::HexStringToBytes(Ask("g"))).Raw<Registers>();
  }

  std::string Read(uint64_t address, size_t size) const {
    return ReadMemory(memory_, address, size);
  }

 private:
  std::string Ask(const std::string& letter) {
    const std::string packet = "+$" + letter + "#" + absl::BytesToHexString(letter);
    if (write(stub_.get(), packet.data(), packet.size()) < 0) return "";
    std::string reply;
    std::array<char, 1024> part{};
    while (reply.size() < 3 || reply[reply.size() - 3] != '#') {
      const ssize_t size = read(stub_.get(), part.data(), part.size());
      if (size <= 0) return "";
      reply.append(part.data(), size);
    }
    const size_t start = reply.find('$') + 1;
    return reply.substr(start, reply.size() - 3 - start);
  }

  TempDir dir_;
  Child qemu_;
  UniqueFd stub_;
  UniqueFd memory_;
};

}  // namespace

Steps StepThroughArm64(const std::string& root, const std::string& program,
                       const std::string& mode) {
  Emulator emulator(root, program, mode);
  AddressSpace space;
  Unwinder unwinder;
  std::vector<uint64_t> calls;
  Steps steps;
  bool may_have_mapped = true;
  do {
    if (may_have_mapped) MapFilesOf(emulator.pid(), EM_AARCH64, space);
    const Registers registers = emulator.ReadRegisters();
    const uint64_t pc = registers[arm64::kPc];
    if (!calls.empty() && pc == calls.front()) calls.erase(calls.begin());

    const std::string stack = emulator.Read(registers[arm64::kSp], 32 * kKiB);
    const std::string_view bytes(reinterpret_cast<const char*>(registers.data()), sizeof registers);
    std::vector<LiveFrame> frames;
    SteppedInstruction& step = steps.emplace_back(SteppedInstruction{.real = calls});
    step.whole = unwinder.Unwind({bytes, stack, ""}, space, frames).end == StackEnd::kWhole;
    for (size_t i = 1; i < frames.size(); ++i) step.unwound.push_back(frames[i].address);
    if (const Mapping* code = space.Find(pc)) step.address = pc - code->start + code->file_offset;

    const auto instruction = ByteReader(emulator.Read(pc, sizeof(uint32_t))).Raw<uint32_t>();
    const bool is_call = instruction >> 26 == 0x25 || (instruction & 0xfffffc1f) == 0xd63f0000;
    if (is_call) calls.insert(calls.begin(), pc + arm64::kInstructionBytes);
    may_have_mapped = instruction == 0xd4000001;  // svc #0
  } while (emulator.Step());
  return steps;
}

}  // namespace profd::test

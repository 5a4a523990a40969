// Follows a program through QEMU's log of its registers, which is a hundred times as fast as a
// debugger's steps. The emulator has the program's code at the program's own addresses.
#include <fcntl.h>
#include <sys/stat.h>

#include <cstring>
#include <fstream>

#include "daemon/record/unwind/unwinder.h"
#include "lib/base/bytes.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "support/check.h"
#include "support/child.h"
#include "support/paths.h"
#include "unit/unwind/stepper.h"
#include "worker/elf/rule_arm64.h"

namespace profd::test {
namespace {

using namespace arm64;
using Registers = std::array<uint64_t, kRegisterCount>;

// From words such as "PC=00000055000007c0", "X30=..." and, last, "SP=...".
bool ReadRegisters(std::istream& log, Registers& registers) {
  for (std::string word; log >> word;) {
    const std::string name = word.substr(0, word.find('='));
    const int number = name == "PC"     ? kPc
                       : name == "SP"   ? kSp
                       : name[0] == 'X' ? std::stoi(name.substr(1))
                                        : -1;
    if (number >= 0) registers.at(number) = std::stoull(word.substr(name.size() + 1), nullptr, 16);
    if (number == kSp) return true;
  }
  return false;
}

// The log has no memory, so this replays the stores of whole registers to the stack.
class Stack {
 public:
  explicit Stack(uint64_t top) : bottom_(top - kMiB) {}

  std::string_view From(uint64_t sp) const {
    return std::string_view(bytes_).substr(sp - bottom_, 32 * kKiB);
  }

  void Replay(uint32_t instruction, const Registers& registers) {
    const auto value = [&](uint32_t number) { return number == kSp ? 0 : registers[number]; };
    const auto field = [&](int lowest, int count) {
      return int64_t{static_cast<int32_t>(instruction << (32 - lowest - count)) >> (32 - count)};
    };
    const uint64_t base = registers[instruction >> 5 & 31];
    if ((instruction & 0xfe400000) == 0xa8000000) {  // stp
      const uint64_t address = base + ((instruction >> 23 & 3) == 1 ? 0 : field(15, 7) * 8);
      Store(address, value(instruction & 31));
      Store(address + 8, value(instruction >> 10 & 31));
    } else if (instruction >> 22 == 0x3e4) {  // str with an offset
      Store(base + uint64_t{instruction >> 10 & 0xfff} * 8, value(instruction & 31));
    } else if (instruction >> 21 == 0x7c0) {  // stur, and str that moves its base
      Store(base + ((instruction >> 10 & 3) == 1 ? 0 : field(12, 9)), value(instruction & 31));
    }
  }

 private:
  void Store(uint64_t address, uint64_t word) {
    if (address - bottom_ < kMiB) std::memcpy(&bytes_[address - bottom_], &word, sizeof word);
  }

  uint64_t bottom_;
  std::string bytes_ = std::string(2 * kMiB, '\0');
};

}  // namespace

Steps StepThroughArm64(const std::string& root, const std::string& program,
                       const std::string& mode) {
  const TempDir dir;
  mkfifo((dir / "log").c_str(), 0600);
  const Child qemu({"env", "-i", "qemu-aarch64", "-cpu", "max,pauth-impdef=on", "-L", root,
                    "-singlestep", "-d", "cpu,nochain", "-D", dir / "log", program, mode});
  std::ifstream log(dir / "log");
  Registers registers{};
  if (!ReadRegisters(log, registers)) throw std::runtime_error("QEMU failed: " + qemu.err());
  const UniqueFd memory = Must(OpenFile("/proc/" + std::to_string(qemu.pid()) + "/mem", O_RDONLY));
  Stack stack(registers[kSp]);
  AddressSpace space;
  Unwinder unwinder;
  std::vector<uint64_t> calls;
  Steps steps;
  do {
    const uint64_t pc = registers[kPc];
    const std::string code = ReadMemory(memory, pc, kInstructionBytes);
    if (code.empty()) break;  // The emulator is a little ahead, and has ended.
    if (space.Find(pc) == nullptr) MapFilesOf(qemu.pid(), EM_AARCH64, space);
    const std::string_view bytes(reinterpret_cast<const char*>(registers.data()), sizeof registers);
    std::vector<LiveFrame> frames;
    SteppedInstruction& step = steps.emplace_back(SteppedInstruction{.real = calls});
    step.whole = unwinder.Unwind({bytes, stack.From(registers[kSp]), ""}, space, frames).end ==
                 StackEnd::kWhole;
    for (size_t i = 1; i < frames.size(); ++i) step.unwound.push_back(frames[i].address);
    if (const Mapping* file = space.Find(pc)) step.address = pc - file->start + file->file_offset;

    const auto instruction = ByteReader(code).Raw<uint32_t>();
    const bool is_call = instruction >> 26 == 0x25 || (instruction & 0xfffffc1f) == 0xd63f0000;
    if (is_call) calls.insert(calls.begin(), pc + kInstructionBytes);
    if (instruction >> 16 == 0xd65f && !calls.empty()) calls.erase(calls.begin());  // ret
    stack.Replay(instruction, registers);
  } while (ReadRegisters(log, registers));
  return steps;
}

}  // namespace profd::test

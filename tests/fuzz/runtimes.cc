// What the daemon reads of runtimes. The input's parts are a sample's registers, its stack and a
// JVM's memory; or else the records in which the BPF programs send Python frames.
#include "daemon/record/runtimes/python_stacks.h"
#include "fuzz/fuzz.h"
#include "lib/base/bytes.h"
#include "lib/base/units.h"
#include "support/fake_jvm.h"

namespace profd::fuzz {
namespace {

using test::FakeJvm;

bool RunJava(std::string_view input) {
  ByteReader in(TakePart(input));
  const FrameRegisters start{in.Raw<uint64_t>(),    in.Raw<uint64_t>(), in.Raw<uint64_t>(),
                             in.Raw<uint64_t>(),    in.Raw<uint64_t>(), in.Raw<uint64_t>(),
                             in.Raw<uint8_t>() != 0};
  const JavaSample sample{kNever, start, {FakeJvm::kStack, TakePart(input)}};
  FakeJvm memory(TakePart(input));
  Jvm jvm(FakeJvm::kStructs, FakeJvm::kTypes);
  bool whole = false;
  // Its memory may change between two readings, or be gone.
  for (int reading = 0; reading < 2; ++reading) {
    const auto stacks = jvm.Read(memory, {&sample, 1}, kMiB);
    if (!Accepted(stacks)) return false;
    Expect(stacks->size() == 1);
    for (const JavaStack::Run& run : stacks->front().runs) {
      for (const RuntimeFrame& frame : run.frames) Expect(frame.function != nullptr);
    }
    whole |= stacks->front().end == StackEnd::kWhole && !stacks->front().has_unknown;
    memory.bytes = input;
  }
  return whole;
}

bool RunPython(std::string_view input) {
  PythonStacks stacks([](uint64_t) {});
  while (!input.empty()) stacks.Add(TakePart(input));
  const auto frames = stacks.Take(1, 1, 1);
  stacks.Expire(kSecond);
  if (frames == nullptr) return false;
  for (const RuntimeFrame& frame : frames->frames) {
    Expect(frame.function->binary->file->path.starts_with("py::"));
  }
  return !frames->has_unknown;
}

template <typename... Parts>
std::string Raw(const Parts&... parts) {
  std::string bytes;
  (PutRaw(bytes, parts), ...);
  return bytes;
}

std::vector<std::string> RuntimesSeeds() {
  FakeJvm jvm;
  jvm.Compile(jvm.AddMethod("a/Shop", "sell"), jvm.AddMethod("a/Price", "of"), 1);
  const std::string stack = FakeJvm::StackUnder(jvm.AddMethod("a/Main", "main"));
  std::vector<std::string> seeds;
  for (const bool interrupted : {false, true}) {
    const std::string start =
        Raw(std::array<uint64_t, 6>{FakeJvm::kSite, FakeJvm::kStack}, interrupted);
    seeds.push_back("J" + JoinParts({start, stack, jvm.bytes, interrupted ? jvm.bytes : ""}));
  }
  for (const uint8_t format : {kLines39, kLines310, kLines311}) {
    seeds.push_back("P" +
                    JoinParts({Raw(PythonText{kStringRecord, 1, 0, {}, 3}) + "name",
                               Raw(PythonText{kLinesRecord, format, 0, {}, 5}) + "\x80\x02\xe8\x04",
                               Raw(PythonStack{.whole = 1, .tid = 1, .time = 1, .ip = 1},
                                   PythonFrame{3, 3, 5, 0, 10, 2})}));
  }
  return seeds;
}

bool RunRuntimes(std::string_view input) {
  if (input.empty()) return false;
  return input[0] == 'J' ? RunJava(input.substr(1)) : RunPython(input.substr(1));
}

}  // namespace

Target RuntimesTarget() { return {"runtimes", RunRuntimes, RuntimesSeeds}; }

}  // namespace profd::fuzz

// Real arm64 programs, unwound at every instruction from their first to their last.
#include "support/check.h"
#include "support/child.h"
#include "support/paths.h"
#include "unit/unwind/stepper.h"

namespace profd::test {
namespace {

class FullArm64 : public testing::Test {
 protected:
  Steps Run(const Argv& options, const std::string& mode = "library") {
    OutputOf(Argv{"clang-19", "--target=aarch64-linux-gnu", "--sysroot=" + root_, "-fuse-ld=lld",
                  "-O2", "-fno-builtin", "-fno-optimize-sibling-calls", "-o", dir_ / "steps",
                  SourcePath("tests/workloads/stacks/steps.c")} +
             options);
    Steps steps = StepThroughArm64(root_, dir_ / "steps", mode);
    EXPECT_GT(steps.size(), 3000U);
    // In static glibc, the CFI of _start also covers two instructions that jump to main.
    const auto in_start = [](const SteppedInstruction& step) {
      return step.whole && step.unwound.empty() && !step.real.empty();
    };
    EXPECT_LE(std::erase_if(steps, in_start), 2U);
    return steps;
  }

  TempDir dir_;
  const char* tools_ = getenv("PROFD_TOOLS");
  const std::string root_ = std::string(tools_ ? tools_ : "/opt/profd-tools") + "/arm64";
};

// Without this, clang's CFI is right only at calls.
const char kExactCfi[] = "-fasynchronous-unwind-tables";

TEST_F(FullArm64, TheLoaderGlibcAndALazyPltAreWhole) {
  ExpectWhole(Run({kExactCfi, "-pie", "-Wl,-z,lazy"}));
}

TEST_F(FullArm64, SignedReturnAddressesAreWhole) {
  ExpectWhole(Run({kExactCfi, "-static", "-mbranch-protection=pac-ret+leaf+bti"}));
  ExpectWhole(Run({kExactCfi, "-static", "-mbranch-protection=pac-ret+b-key"}));
}

TEST_F(FullArm64, CodeWithoutFramePointersIsWhole) {
  ExpectWhole(Run({kExactCfi, "-static", "-fomit-frame-pointer"}));
}

TEST_F(FullArm64, SignedCodeWithOnlyDebugFramesIsWhole) {
  const std::string moved = dir_.Write("cfi.h", "__asm__(\".cfi_sections .debug_frame\");");
  ExpectWhole(Run({kExactCfi, "-static", "-include", moved, "-mbranch-protection=pac-ret"}));
}

TEST_F(FullArm64, CodeWithoutCfiIsWhole) {
  ExpectWhole(Run({"-static", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"}));
}

TEST_F(FullArm64, MuslIsWholeAtAlmostEveryInstructionAndNeverWrong) {
  const std::string musl = root_ + "/usr/lib/aarch64-linux-musl/";
  const Steps steps =
      Run({kExactCfi, "-static", "-nostdlib", "-isystem", root_ + "/usr/include/aarch64-linux-musl",
           musl + "crt1.o", musl + "crti.o", musl + "libc.a", "-lgcc", musl + "crtn.o"});
  EXPECT_LE(ExpectNoWrongCaller(steps), steps.size() / 100);
}

}  // namespace
}  // namespace profd::test

#include "worker/elf/jobs.h"

#include "lib/base/bytes.h"
#include "worker/elf/identify.h"
#include "worker/elf/rule_sources.h"
#include "worker/elf/runtime_exports.h"

namespace profd {
namespace {

Result<ElfFile> OpenOnlyFile(std::span<const int> fds) {
  if (fds.size() != 1) return Error{Code::kInvalidArgument, "expected one file"};
  return ElfFile::Open(fds[0]);
}

Result<std::string> Identify(std::span<const int> fds, std::string_view /*argument*/) {
  PROFD_ASSIGN(const ElfFile file, OpenOnlyFile(fds));
  std::string reply;
  PutString(reply, EncodeIdentity(file));
  return reply + EncodeRuntimeExports(file);
}

void AddDescribedRules(const ElfFile& file, std::vector<CfiFunction> eh_frame, GoRuleMaker go,
                       RowReducer cfi, RuleMap& map) {
  const bool is_go = AddGoRules(file, go, map);
  AddEhFrameRules(file, std::move(eh_frame), cfi, map);
  if (!is_go) AddDebugFrameRules(file, cfi, map);
}

// The sources come best first.
Result<std::string> BuildUnwindRules(std::span<const int> fds, std::string_view /*argument*/) {
  PROFD_ASSIGN(const ElfFile file, OpenOnlyFile(fds));
  RuleMap map;
  const bool is_wide = file.header().e_ident[EI_CLASS] == ELFCLASS64;
  if (is_wide && file.header().e_machine == EM_X86_64) {
    AddDescribedRules(file, FunctionsInEhFrame(file), x86_64::AddGoFunction, x86_64::RuleOfRow,
                      map);
    x86_64::AddStubRules(file, map);
    x86_64::AddMuslRules(file, map);
  } else if (is_wide && file.header().e_machine == EM_AARCH64) {
    std::vector<CfiFunction> eh_frame = FunctionsInEhFrame(file);
    arm64::AddCorrections(file, eh_frame, map);
    AddDescribedRules(file, std::move(eh_frame), arm64::AddGoFunction, arm64::RuleOfRow, map);
    arm64::AddStubRules(file, map);
    arm64::AddDerivedRules(file, map);
  }
  return std::move(map).Encode(file);
}

constexpr WorkerJob kJobs[] = {{kIdentifyJob, Identify}, {kUnwindRulesJob, BuildUnwindRules}};

}  // namespace

std::span<const WorkerJob> BinaryJobs() { return kJobs; }

}  // namespace profd

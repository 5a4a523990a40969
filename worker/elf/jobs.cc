#include "worker/elf/jobs.h"

#include "lib/base/bytes.h"
#include "worker/elf/identify.h"
#include "worker/elf/rule_map.h"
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

Result<std::string> BuildUnwindRules(std::span<const int> fds, std::string_view /*argument*/) {
  PROFD_ASSIGN(const ElfFile file, OpenOnlyFile(fds));
  RuleMap map;
  if (file.header().e_machine == EM_X86_64 && file.header().e_ident[EI_CLASS] == ELFCLASS64) {
    const bool is_go = AddGoRules(file, map);
    AddEhFrameRules(file, map);
    if (!is_go) AddDebugFrameRules(file, map);
    AddStubRules(file, map);
    AddMuslRules(file, map);
  }
  return std::move(map).Encode(file);
}

constexpr WorkerJob kJobs[] = {{kIdentifyJob, Identify}, {kUnwindRulesJob, BuildUnwindRules}};

}  // namespace

std::span<const WorkerJob> BinaryJobs() { return kJobs; }

}  // namespace profd

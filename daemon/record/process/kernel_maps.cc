#include "daemon/record/process/kernel_maps.h"

#include <algorithm>
#include <utility>

#include "lib/base/file.h"

namespace profd {
namespace {

Mapping KernelMapping(BinaryKind kind, const KernelRange& range, const std::string& build_id,
                      Nanos time) {
  const Identity identity{build_id.empty() ? IdOrigin::kNone : IdOrigin::kBuildIdNote, build_id};
  return {range.start, range.end, 0,
          std::make_shared<Binary>(Binary{std::make_shared<FileName>(FileName{kind, range.name}),
                                          time, Binary::State::kSettled,
                                          std::make_shared<Identity>(identity)})};
}

bool SameModule(const KernelModule& a, const KernelModule& b) {
  return a.range.start == b.range.start && a.range.name == b.range.name;
}

}  // namespace

std::vector<KernelModule> ReadModules(const SystemRoots& roots,
                                      const std::vector<KernelModule>& known) {
  std::vector<KernelModule> modules;
  for (KernelRange& range : ParseModules(ReadFile(roots.proc + "/modules").value_or(""))) {
    KernelModule& module = modules.emplace_back(KernelModule{std::move(range)});
    const auto old = std::ranges::find(known, module.range, &KernelModule::range);
    if (old != known.end()) module.build_id = old->build_id;
    if (!module.build_id.empty()) continue;
    module.build_id = BuildIdInNotes(
        ReadFile(roots.sys + "/module/" + module.range.name + "/notes/.note.gnu.build-id")
            .value_or(""));
  }
  return modules;
}

KernelMaps::KernelMaps(const std::string& build_id)
    : core_(KernelMapping(BinaryKind::kKernel, {0, 0, "[kernel.kallsyms]"}, build_id, 0)) {}

void KernelMaps::SetModules(const std::vector<KernelModule>& modules, Nanos time) {
  modules_ = {};
  for (const auto& [range, build_id] : modules) {
    modules_.Map(KernelMapping(BinaryKind::kKernelModule,
                               {range.start, range.end, "[" + range.name + "]"}, build_id, time));
  }
}

void KernelMaps::AddGenerated(const KernelRange& range, Nanos time) {
  // What is there now was given too long a range by a listing, or has gone unnoticed.
  if (const Mapping* old = generated_.Find(range.start)) generated_.Unmap(range.start, old->end);
  generated_.Map(KernelMapping(BinaryKind::kKernelSymbol, range, "", time));
}

void KernelMaps::Merge(Nanos began, const KernelLayout& listed) {
  if (listed.text.start == 0) return;
  core_.start = listed.text.start;
  core_.end = listed.text.end;
  const std::vector<Mapping> known = std::exchange(generated_, {}).ToVector();
  for (const KernelRange& range : listed.generated_code) AddGenerated(range, began - 1);
  for (const Mapping& mapping : known) {
    const Mapping* same = generated_.Find(mapping.start);
    const std::string& name = mapping.binary->file->path;
    if (mapping.binary->mapped_at >= began ||
        (same != nullptr && same->start == mapping.start && same->binary->file->path == name)) {
      AddGenerated({mapping.start, mapping.end, name}, mapping.binary->mapped_at);
    }
  }
}

std::vector<KernelModule> ModulesBetween(const std::vector<KernelModule>& before,
                                         const std::vector<KernelModule>& after) {
  const auto only_in = [](const auto& modules, const auto& others) {
    std::vector<KernelModule> only = modules;
    std::erase_if(only, [&](const KernelModule& module) {
      return std::ranges::any_of(others,
                                 [&](const auto& other) { return SameModule(module, other); });
    });
    return only;
  };
  const std::vector<KernelModule> removed = only_in(before, after);
  const std::vector<KernelModule> added = only_in(after, before);
  std::vector<KernelModule> modules = only_in(after, added);
  for (const auto& [own, rivals] : {std::pair(&removed, &added), std::pair(&added, &removed)}) {
    for (const KernelModule& module : *own) {
      const auto overlaps = [&](const KernelModule& rival) {
        return rival.range.start < module.range.end && module.range.start < rival.range.end;
      };
      if (std::ranges::none_of(*rivals, overlaps)) modules.push_back(module);
    }
  }
  std::ranges::sort(modules, {}, [](const KernelModule& module) { return module.range.start; });
  return modules;
}

}  // namespace profd

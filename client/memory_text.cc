#include "client/memory_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "client/console.h"
#include "lib/base/proto_time.h"
#include "lib/base/units.h"
#include "lib/query/profile.h"

namespace profd::client {
namespace {

constexpr int kLinesOfEachKind = 3;

std::string OnHost(const std::string& host) { return host.empty() ? "" : " on " + host; }

}  // namespace

std::string FormatMemory(const v1::Top& top) {
  std::vector<std::vector<std::string>> lines;
  for (int i = 0; i < std::min(top.memory_changes_size(), kLinesOfEachKind); ++i) {
    const v1::MemoryChange& change = top.memory_changes(i);
    lines.push_back(
        {i == 0 ? "resident" : "",
         fmt::format("{} to {}", FormatSize(change.from_bytes()), FormatSize(change.to_bytes())),
         fmt::format("{} (pid {}){}", ProgramLabel(change.name(), change.script()), change.pid(),
                     OnHost(change.host()))});
  }
  for (int i = 0; i < std::min(top.oom_kills_size(), kLinesOfEachKind); ++i) {
    const v1::OomKills& kills = top.oom_kills(i);
    lines.push_back(
        {i == 0 ? "OOM kills" : "",
         fmt::format("{} by {}", kills.kills(), FormatTimeOfDay(NanosOf(kills.last()), 0)),
         kills.cgroup() + OnHost(kills.host())});
  }
  return lines.empty() ? "" : FormatTable(lines);
}

}  // namespace profd::client

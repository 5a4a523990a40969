// The fuzz targets, and what they share. docs/testing.md says how to run them.
#pragma once

#include <initializer_list>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/result.h"
#include "lib/base/unique_fd.h"

namespace profd::fuzz {

struct Target {
  std::string_view name;
  // Throws if a property does not hold. Returns whether the parsers made sense of the input.
  bool (*run)(std::string_view input);
  // Good inputs, from the project's own writers where it has them.
  std::vector<std::string> (*seeds)();
};

Target BundleTarget();
Target ContainersTarget();
Target ElfTarget();
Target PerfMapTarget();
Target ProcTextTarget();
Target RecordsTarget();
Target RuntimesTarget();
Target SegmentsTarget();
Target StoredFilesTarget();
Target TimesTarget();
Target UnwindTarget();
Target WebhookTarget();

void Expect(bool holds, std::source_location where = std::source_location::current());

template <typename T>
T ValueOf(Result<T> result, std::source_location where = std::source_location::current()) {
  Expect(result.ok(), where);
  return *std::move(result);
}

bool IsPrintable(std::string_view text);

// Whether it succeeded. A refusal must have a message that is safe to show.
template <typename T>
bool Accepted(const Result<T>& result,
              std::source_location where = std::source_location::current()) {
  Expect(result.ok() || (!result.error().message.empty() && IsPrintable(result.error().message)),
         where);
  return result.ok();
}

// An input's parts lie between marks. Unlike lengths, those survive insertions and deletions.
inline constexpr std::string_view kPartMark = "<|>";
std::string_view TakePart(std::string_view& input, std::string_view mark = kPartMark);
std::string JoinParts(std::initializer_list<std::string_view> parts);

// A file in memory.
UniqueFd FileWith(std::string_view bytes);
std::string PathOf(const UniqueFd& file);

}  // namespace profd::fuzz

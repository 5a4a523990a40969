#include "fuzz/fuzz.h"

#include <sys/mman.h>

#include <algorithm>
#include <stdexcept>

#include "lib/base/file.h"
#include "lib/base/text.h"

namespace profd::fuzz {

void Expect(bool holds, std::source_location where) {
  if (holds) return;
  throw std::logic_error(std::string(where.file_name()) + ":" + std::to_string(where.line()) +
                         ": this does not hold");
}

bool IsPrintable(std::string_view text) { return Printable(text) == text; }

std::string_view TakePart(std::string_view& input, std::string_view mark) {
  const std::string_view part = input.substr(0, input.find(mark));
  input.remove_prefix(std::min(part.size() + mark.size(), input.size()));
  return part;
}

std::string JoinParts(std::initializer_list<std::string_view> parts) {
  std::string input;
  for (const std::string_view part : parts) input.append(part).append(kPartMark);
  return input.substr(0, input.size() - kPartMark.size());
}

UniqueFd FileWith(std::string_view bytes) {
  UniqueFd file(memfd_create("fuzz", MFD_CLOEXEC));
  Expect(file.valid() && WriteAll(file.get(), bytes).ok() && lseek(file.get(), 0, SEEK_SET) == 0);
  return file;
}

std::string PathOf(const UniqueFd& file) { return "/proc/self/fd/" + std::to_string(file.get()); }

}  // namespace profd::fuzz

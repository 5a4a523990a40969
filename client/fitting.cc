#include "client/fitting.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "client/console.h"
#include "lib/base/text.h"
#include "lib/recording/name_pattern.h"

namespace profd::client {
namespace {

constexpr size_t kFewestColumns = 12;

bool Fits(std::string_view text, size_t width) { return width == 0 || CharactersIn(text) <= width; }

// The offset of the character with that number.
size_t OffsetOf(std::string_view text, size_t character) {
  for (size_t offset = 0; offset < text.size(); ++offset) {
    if ((text[offset] & 0xc0) != 0x80 && character-- == 0) return offset;
  }
  return text.size();
}

// The steps from `first` on, and the one at `wanted`.
std::string JoinSteps(std::span<const std::string> steps, size_t first, size_t wanted) {
  std::vector<std::string_view> shown;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (i >= first || i == wanted) {
      shown.emplace_back(steps[i]);
    } else if (i == 0 || i == wanted + 1) {
      shown.emplace_back("…");
    }
  }
  return fmt::format("{}", fmt::join(shown, " > "));
}

}  // namespace

size_t TerminalColumns() {
  const char* given = std::getenv("COLUMNS");
  if (const auto columns = ParseInteger<uint16_t>(given == nullptr ? "" : given)) return *columns;
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

size_t WidthAfter(size_t width, size_t used) {
  return width == 0 ? 0 : std::max(width, used + kFewestColumns) - used;
}

std::string Shorten(std::string_view name, size_t width) {
  std::string text = Printable(name);
  if (!Fits(text, width)) text = FoldTemplateArguments(text);
  if (Fits(text, width)) return text;
  const size_t head = (width - 1) / 2;
  const size_t tail = width - 1 - head;
  return text.substr(0, OffsetOf(text, head)) + "…" +
         text.substr(OffsetOf(text, CharactersIn(text) - tail));
}

std::string PatternOfShortened(std::string_view name) {
  return absl::StrReplaceAll(std::string(name), {{"…", "*"}});
}

std::vector<std::string> JoinRecursion(std::span<const std::string> frames) {
  std::vector<std::string> steps;
  for (size_t begin = 0, end = 0; begin < frames.size(); begin = end) {
    while (end < frames.size() && frames[end] == frames[begin]) ++end;
    steps.push_back(BriefFunctionName(Printable(frames[begin])));
    if (end - begin > 1) steps.back() += fmt::format(" ×{}", end - begin);
  }
  return steps;
}

std::string FitPath(std::span<const std::string> steps, size_t width,
                    std::optional<size_t> wanted) {
  std::string path = JoinSteps(steps, 0, 0);
  if (Fits(path, width)) return path;

  // Two steps and the marks around them always fit.
  constexpr size_t kMarks = std::string_view(". >  > . > ").size();
  const size_t longest = std::max(width, kMarks + 2) - kMarks;
  std::vector<std::string> shorter;
  for (const std::string& step : steps) shorter.push_back(Shorten(step, longest / 2));
  const size_t last = steps.size() - 1;
  const size_t pinned = wanted.value_or(last);
  const size_t others = pinned == last ? 0 : CharactersIn(shorter[pinned]);
  shorter[last] = Shorten(steps[last], longest - others);
  // No step is shorter than its separator.
  for (size_t first = last - std::min(last, width / 3); first <= last; ++first) {
    path = JoinSteps(shorter, first, pinned);
    if (Fits(path, width)) break;
  }
  return path;
}

std::vector<std::string> Flow(const std::vector<std::string>& parts, std::string_view separator,
                              size_t width) {
  std::vector<std::string> lines;
  for (const std::string& part : parts) {
    const std::string joined =
        fmt::format("{}{}{}", lines.empty() ? "" : lines.back(), separator, Printable(part));
    if (!lines.empty() && Fits(joined, width)) {
      lines.back() = joined;
    } else {
      lines.push_back(Shorten(part, width));
    }
  }
  return lines;
}

std::string CutLines(std::string_view text, size_t width) {
  std::string cut;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    const bool fits = Fits(line, width);
    cut += fmt::format("{}{}\n", fits ? line : line.substr(0, OffsetOf(line, width - 1)),
                       fits ? "" : "…");
  }
  return cut;
}

}  // namespace profd::client

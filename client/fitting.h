// Making names and call paths fit the terminal. A width of 0 is no limit. Results are Printable.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace profd::client {

// $COLUMNS, or the width of standard output; 0 if that is not a terminal.
size_t TerminalColumns();

// What is left of the width after `used` columns, and at least a few.
size_t WidthAfter(size_t width, size_t used);

// Leaves out a name's template arguments, and then its middle.
std::string Shorten(std::string_view name, size_t width);

// A name that was copied from the terminal, as a pattern for what it stood for.
std::string PatternOfShortened(std::string_view name);

// A call path's frames by their brief names, with "walk ×3" for a function that calls itself.
std::vector<std::string> JoinRecursion(std::span<const std::string> frames);

// "… > serve > parse": as many of the last steps as fit, and the one at `wanted`.
std::string FitPath(std::span<const std::string> steps, size_t width,
                    std::optional<size_t> wanted = std::nullopt);

// The parts on as few lines as they fit on.
std::vector<std::string> Flow(const std::vector<std::string>& parts, std::string_view separator,
                              size_t width);

// Cuts off what still does not fit, as in a very narrow terminal.
std::string CutLines(std::string_view text, size_t width);

}  // namespace profd::client

// The patterns that people type for names. * stands for any text, and all else for itself.
#pragma once

#include <string>
#include <string_view>

namespace profd {

inline constexpr size_t kCommLength = 15;  // The kernel keeps only the start of a longer name.

bool MatchesPattern(std::string_view pattern, std::string_view text);

// For the name of a thread or process, which the kernel may have cut.
bool MatchesComm(std::string_view pattern, std::string_view comm);

// The pattern may leave out the template arguments, and either may lack the parameter list.
bool MatchesFunction(std::string_view pattern, std::string_view function);

// "Table<…>::Find" for "Table<int, long>::Find".
std::string FoldTemplateArguments(std::string_view function);
// The same only if the name is very long.
std::string BriefFunctionName(std::string_view function);

}  // namespace profd

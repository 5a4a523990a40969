// The secrets that clients of an HTTP server must show.
#pragma once

#include <string_view>

namespace profd {

// The time that these take tells neither the token nor its length.
bool IsToken(std::string_view given, std::string_view token);
bool Bears(std::string_view authorization, std::string_view token);
// As the password of Basic authentication, with any user: all that a URL can carry.
bool HasPassword(std::string_view authorization, std::string_view token);

}  // namespace profd

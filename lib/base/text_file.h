#pragma once

#include <string>
#include <string_view>

#include "lib/base/result.h"

namespace profd {

// Bytes of another encoding may become U+FFFD where only a comment can have that.
enum class BadBytes : bool { kRefuse, kReplace };

// A small file's bytes as UTF-8 with LF. They are UTF-8 unless a byte order mark says otherwise,
// and their lines may end in CRLF or CR.
Result<std::string> DecodeTextFile(std::string_view bytes, BadBytes bad = BadBytes::kRefuse);

}  // namespace profd

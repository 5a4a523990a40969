#include "lib/base/text_file.h"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <algorithm>

namespace profd {

Result<std::string> DecodeTextFile(std::string_view bytes, BadBytes bad) {
  const auto size = static_cast<int32_t>(bytes.size());
  if (size == 0) return std::string();
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUConverterPointer source(
      ucnv_open(ucnv_detectUnicodeSignature(bytes.data(), size, nullptr, &status), &status));
  ucnv_setToUCallBack(
      source.getAlias(),
      bad == BadBytes::kRefuse ? UCNV_TO_U_CALLBACK_STOP : UCNV_TO_U_CALLBACK_SUBSTITUTE, nullptr,
      nullptr, nullptr, &status);
  std::u16string units(bytes.size(), 0);
  const int32_t length =
      ucnv_toUChars(source.getAlias(), units.data(), size, bytes.data(), size, &status);
  const icu::UnicodeString readable(units.c_str());  // Up to the first bad byte or NUL.
  std::string text;
  readable.toUTF8String(text);
  absl::StrReplaceAll({{"\ufeff", ""}, {"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}}, &text);
  if (U_SUCCESS(status) && readable.length() == length) return text;
  return Error{Code::kInvalidArgument,
               fmt::format("line {} is not readable as text; save the file as UTF-8",
                           std::ranges::count(text, '\n') + 1)};
}

}  // namespace profd

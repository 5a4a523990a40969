#include "lib/base/text.h"

#include <gtest/gtest.h>

#include "lib/base/text_file.h"
#include "support/check.h"
#include "support/complaint.h"

namespace profd::test {
namespace {

using namespace std::string_view_literals;

TEST(TextFiles, ReadTheSameHoweverTheyWereSaved) {
  for (const std::string_view saved :
       {"é\nz\n"sv, "é\r\nz\r\n"sv, "é\rz\r"sv, "\ufeffé\r\r\nz\n"sv, "\ufeffé\n\ufeffz\n"sv,
        "\xff\xfe\xe9\0\r\0\n\0z\0\r\0\n\0"sv, "\xfe\xff\0\xe9\0\n\0z\0\n"sv}) {
    EXPECT_EQ(Must(DecodeTextFile(saved)), "é\nz\n") << Printable(saved);
  }
  EXPECT_EQ(Must(DecodeTextFile("")), "");
}

TEST(TextFiles, InAnotherEncodingAreRefusedAtTheLine) {
  for (const std::string_view saved :
       {"a\r\nZ\xfcrich\r\n"sv, "\ufeffz\n\xc3"sv, "z\n\0z"sv, "\xff\xfez\0\n\0z"sv}) {
    EXPECT_TRUE(Complains(DecodeTextFile(saved), "line 2 is not readable")) << Printable(saved);
  }
}

TEST(Printable, KeepsOnlyWholeHarmlessCharacters) {
  EXPECT_EQ(Printable("é 日本 😀"), "é 日本 😀");
  // DEL, a C1 control, a line separator, an overlong slash, a surrogate and a cut character.
  EXPECT_EQ(Printable("\x7f \xc2\x9b \xe2\x80\xa8 \xc0\xaf \xed\xa0\x80 \xe6\x97"),
            R"(\x7f \xc2\x9b \xe2\x80\xa8 \xc0\xaf \xed\xa0\x80 \xe6\x97)");
}

}  // namespace
}  // namespace profd::test

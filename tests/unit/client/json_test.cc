#include "client/json.h"

#include <gtest/gtest.h>

#include "profd/v1/capture.pb.h"

namespace profd::client {
namespace {

TEST(JsonObjects, KeepProtobufsNamesAndTypes) {
  v1::Capture capture;
  capture.set_samples(7);
  capture.mutable_start()->set_seconds(60);
  const auto json = nlohmann::json::parse(JsonObject()
                                              .Add("file", "a\xff")
                                              .AddFieldsOf(capture)
                                              .Add("hosts", {JsonObject().Add("kept", capture)})
                                              .Add("removed", std::vector<JsonObject>())
                                              .ToString());
  EXPECT_EQ(json.at("file"), "a\\xff");
  EXPECT_EQ(json.at("samples"), "7");
  EXPECT_EQ(json.at("note"), "");
  EXPECT_EQ(json.at("hosts").at(0).at("kept").at("start"), "1970-01-01T00:01:00Z");
  EXPECT_EQ(json.at("removed").dump(), "[]");
}

TEST(JsonObjects, EscapeWhatATerminalWouldObey) {
  v1::Capture capture;
  capture.set_note("\x1b\xc2\x9b");
  EXPECT_NE(JsonObject().AddFieldsOf(capture).ToString().find(R"("note": "\u001b\u009b")"),
            std::string::npos);
}

}  // namespace
}  // namespace profd::client

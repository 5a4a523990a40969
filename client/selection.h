// The options that choose a part of the recording.
#pragma once

#include "client/command.h"
#include "profd/v1/common.pb.h"

namespace profd::client {

class Console;

using LabelMap = google::protobuf::Map<std::string, std::string>;

OptionGroup WindowOptions();
OptionGroup FilterOptions();
OptionGroup FilterOptionsWithout(std::initializer_list<std::string_view> names);
OptionGroup MeasureOptions();

// Whether a typed time has no date, like "14:32".
bool IsTimeOfDay(std::string_view text);

// `absolute` fixes "now" by this machine's clock, so that many hosts give the same window.
Result<v1::Window> ParseWindow(const Arguments& arguments, Nanos wall_now, bool absolute);

Result<v1::Filter> ParseFilter(const Arguments& arguments);

// Each --label KEY=VALUE.
Status ParseLabels(const Arguments& arguments, LabelMap& labels);
std::string FormatLabels(const LabelMap& labels);  // In order of key.

// How long the daemon will wait before it answers.
Nanos TimeUntilEnd(const v1::Window& window, Nanos wall_now);
void AnnounceWait(Console& console, const v1::Window& window);

}  // namespace profd::client

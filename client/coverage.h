// Tells a person how much of a window was held.
#pragma once

#include <string>
#include <vector>

#include "client/console.h"
#include "profd/v1/common.pb.h"

namespace profd::client {

using Warnings = google::protobuf::RepeatedPtrField<std::string>;

// "2026-03-01 14:32:10.250 to 14:32:40.250 (30s)", in local time.
std::string DescribeSpan(const google::protobuf::Timestamp& start,
                         const google::protobuf::Timestamp& end);

// A line for each cause.
std::vector<std::string> DescribeHoles(const google::protobuf::RepeatedPtrField<v1::Hole>& holes);

// Warns of the holes, if there are any, and passes on the daemon's own warnings.
void WarnOfGaps(Console& console, const std::string& prefix, const v1::Coverage& coverage,
                const Warnings& warnings = {}, std::string_view subject = "the window");

// Names the filter of a capture or a bundle, if it had one.
void NoteKeptWith(Console& console, const std::string& kept_with);

}  // namespace profd::client

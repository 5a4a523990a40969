// Between the API's messages and the library's own types. Whatever is read from a request is
// checked, and every string written to a response is made Printable.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "lib/recording/labels.h"
#include "lib/recording/timeline.h"
#include "profd/v1/common.pb.h"

namespace profd {

using ProtoLabels = google::protobuf::Map<std::string, std::string>;

// `field` names the value in an error. Negative values, and those past the year 2200, are refused.
Result<Nanos> FromProto(const google::protobuf::Duration& duration, std::string_view field);
Result<Nanos> FromProto(const google::protobuf::Timestamp& wall_time, std::string_view field);
Result<WindowSpec> FromProto(const v1::Window& window);  // Refuses `command`: see OpenWindow.
Result<Filter> FromProto(const v1::Filter& filter);
Result<Labels> FromProto(const ProtoLabels& labels);
Status CheckAtMost(std::string_view field, uint32_t value, uint32_t most);

google::protobuf::Duration ToDuration(Nanos duration);
google::protobuf::Timestamp ToTimestamp(Nanos wall_time);
ProtoLabels ToProto(const Labels& labels);
v1::Filter ToProto(const Filter& filter);  // Without its measure, which is never kept.
v1::Host ToProto(const HostInfo& host);
v1::Hole ToProto(const Hole& hole, Nanos wall_offset);

// Uses only the window's boot, bounds and offset, and the facts' held range, holes and passes.
v1::Coverage ToCoverage(const Window& window, const WindowFacts& facts);

}  // namespace profd

#pragma once

#include <nlohmann/json.hpp>
#include <span>

#include "lib/base/rfc3339.h"
#include "lib/recording/window.h"

namespace profd {

// As a bundle's manifest and a capture's description both have it.
inline nlohmann::ordered_json CoverageJson(Nanos held_begin, Nanos held_end,
                                           std::span<const Hole> holes, Nanos wall_offset) {
  nlohmann::ordered_json coverage = {{"complete", holes.empty()},
                                     {"held_start", Rfc3339(held_begin + wall_offset)},
                                     {"held_end", Rfc3339(held_end + wall_offset)},
                                     {"holes", nlohmann::ordered_json::array()}};
  for (const Hole& hole : holes) {
    nlohmann::ordered_json entry = {{"cause", NameOf(hole.cause)},
                                    {"start", Rfc3339(hole.begin + wall_offset)},
                                    {"end", Rfc3339(hole.end + wall_offset)},
                                    {"count", hole.count}};
    if (hole.cpu >= 0) entry["cpu"] = hole.cpu;
    coverage["holes"].push_back(std::move(entry));
  }
  return coverage;
}

}  // namespace profd

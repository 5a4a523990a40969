// Shrinks a profile without bias.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "lib/query/profile.h"

namespace profd {

struct ProfileSize {
  size_t rows = 0;
  size_t nodes = 0;
  size_t text_bytes = 0;  // Tasks, functions and binaries, by BytesOf.

  bool Within(const ProfileSize& limit) const {
    return rows <= limit.rows && nodes <= limit.nodes && text_bytes <= limit.text_bytes;
  }
};

size_t BytesOf(const Profile::Binary& binary);
size_t BytesOf(const Profile::Function& function);
size_t BytesOf(const Profile::Task& task);

// Pools light rows until each pool has `profile.resolution` samples, and gives a pool's weight to
// one of its rows, drawn by weight. Heavy rows and the totals of each event, slice and host stay
// exact, and every other sum is right on average. The resolution doubles until what the rows refer
// to fits in `target`, or nothing is left to pool. Unused parts are not removed.
// A row with an extent counts for its first slice here, so other slices are right only on average.
void Resample(Profile& profile, const ProfileSize& target);

// What to tell the reader of a resampled profile.
std::optional<std::string> ResamplingWarning(const Profile& profile);

}  // namespace profd

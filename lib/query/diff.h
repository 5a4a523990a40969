// What changed between two windows. docs/outputs.md describes the method, and
// lib/output/page/diff.js must follow each change to it.
#pragma once

#include "lib/query/profile.h"
#include "profd/v1/summary.pb.h"

namespace profd {

inline constexpr uint32_t kDefaultChanges = 20;
inline constexpr uint32_t kMostChanges = 200;
inline constexpr double kDefaultFalseAlarmRate = 0.01;
inline constexpr size_t kDiffSlices = 120;  // Of each window.

// The profile has one event and rows by slice. Its first `baseline_slices` slices are the baseline
// and the rest the window, and both hold some recorded time.
v1::Diff MakeDiff(const Profile& profile, size_t baseline_slices, const v1::DiffOptions& options);

// Keeps the `limit` largest changes (0 for the default), largest growth first.
void OrderChanges(v1::Diff& diff, uint32_t limit);

}  // namespace profd

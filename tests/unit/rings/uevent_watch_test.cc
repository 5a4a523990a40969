#include "daemon/record/rings/uevent_watch.h"

#include <gtest/gtest.h>

#include <filesystem>

#include "support/paths.h"

namespace profd::test {
namespace {

TEST(UeventCounter, ReportsEachChangeOfTheCountOnce) {
  const TempDir sys;
  std::filesystem::create_directory(sys / "kernel");
  sys.Write("kernel/uevent_seqnum", "99\n");
  UeventCounter watch(sys.path());
  watch.Changed();
  EXPECT_TRUE(watch.can_count());
  EXPECT_FALSE(watch.Changed());
  sys.Write("kernel/uevent_seqnum", "100\n");
  EXPECT_TRUE(watch.Changed());
  EXPECT_FALSE(watch.Changed());
}

TEST(UeventCounter, SaysWhenThereIsNoCount) {
  UeventCounter watch("/nonexistent");
  EXPECT_FALSE(watch.Changed());
  EXPECT_FALSE(watch.can_count());
}

}  // namespace
}  // namespace profd::test

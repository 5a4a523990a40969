#include "client/output_file.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <set>

#include "lib/base/file.h"
#include "support/check.h"
#include "support/complaint.h"
#include "support/paths.h"

namespace profd::client {
namespace {

using test::Must;
using Earlier = OutputFile::Earlier;
using Staging = OutputFile::Staging;
using Contents = std::multiset<std::string>;

class OutputFiles : public testing::TestWithParam<Staging> {
 protected:
  std::unique_ptr<OutputFile> Begin(Signals& signals, Earlier earlier, std::string_view content) {
    auto file = Must(OutputFile::Create(signals, path_, earlier, GetParam()));
    Must(file->Write(content));
    return file;
  }

  Contents EveryFile() const {
    Contents contents;
    for (const std::string& name : Must(ListDirectory(dir_.path()))) {
      contents.insert(Must(ReadFile(dir_ / name)));
    }
    return contents;
  }

  const test::TempDir dir_;
  const std::string path_ = dir_.Write("perf.data", "earlier");
};

TEST_P(OutputFiles, ReplaceTheEarlierOneOnlyAtCommitAndArePrivate) {
  Signals signals;
  const mode_t mask = umask(0277);
  const auto file = Begin(signals, Earlier::kReplace, "new");
  umask(mask);
  EXPECT_EQ(Must(ReadFile(path_)), "earlier");
  Must(file->Commit());
  EXPECT_EQ(EveryFile(), Contents{"new"});
  struct stat written{};
  ASSERT_EQ(stat(path_.c_str(), &written), 0);
  EXPECT_EQ(written.st_mode, S_IFREG | 0600u);
}

TEST_P(OutputFiles, RenameEarlierOnesByTheirTimeEvenIfThatIsTheSame) {
  Signals signals;
  std::vector<std::string> names;
  for (const char* content : {"second", "third"}) {
    const timespec times[] = {{1'000'000'000, 0}, {1'000'000'000, 0}};
    ASSERT_EQ(utimensat(AT_FDCWD, path_.c_str(), times, 0), 0);
    const auto file = Begin(signals, Earlier::kRename, content);
    Must(file->Commit());
    names.push_back(file->earlier_renamed_to());
  }
  EXPECT_TRUE(names[0].starts_with(path_ + ".2001090")) << names[0];
  EXPECT_EQ(names[1], names[0] + "-2");
  EXPECT_EQ(Must(ReadFile(path_)), "third");
  EXPECT_EQ(EveryFile(), (Contents{"earlier", "second", "third"}));
}

TEST_P(OutputFiles, CommittedAtOnceDestroyNoneOfEachOther) {
  Contents expected = {"earlier"};
  {
    std::vector<std::jthread> writers;
    for (int i = 0; i < 16; ++i) {
      writers.emplace_back([this, content = *expected.insert(std::to_string(i))] {
        Signals own;
        EXPECT_TRUE(Begin(own, Earlier::kRename, content)->Commit().ok());
      });
    }
  }
  EXPECT_EQ(EveryFile(), expected);
}

TEST_P(OutputFiles, LeaveNothingIfAWriteFails) {
  Signals signals;
  rlimit original{};
  getrlimit(RLIMIT_FSIZE, &original);
  auto file = Begin(signals, Earlier::kRename, "new");
  const rlimit small{16, original.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  const Status written = file->Write(std::string(100, 'x'));
  setrlimit(RLIMIT_FSIZE, &original);
  EXPECT_TRUE(test::Complains(written, "cannot write " + path_));
  file.reset();
  EXPECT_EQ(EveryFile(), Contents{"earlier"});
}

TEST_P(OutputFiles, LeaveNothingIfASignalEndsTheProcess) {
  const auto interrupted = [&] {
    Signals signals;
    const auto file = Begin(signals, Earlier::kRename, "new");
    kill(getpid(), SIGTERM);
    test::Sleep(kMinute);
  };
  EXPECT_EXIT(interrupted(), testing::KilledBySignal(SIGTERM), "");
  EXPECT_EQ(EveryFile(), Contents{"earlier"});
}

TEST_P(OutputFiles, ReplaceASymbolicLinkAndNotItsTarget) {
  Signals signals;
  ASSERT_EQ(rename(path_.c_str(), (dir_ / "target").c_str()), 0);
  ASSERT_EQ(symlink("target", path_.c_str()), 0);
  Must(Begin(signals, Earlier::kReplace, "new")->Commit());
  EXPECT_EQ(EveryFile(), (Contents{"earlier", "new"}));
}

TEST_P(OutputFiles, WriteIntoAPipeAndLeaveItThere) {
  Signals signals;
  ASSERT_EQ(unlink(path_.c_str()), 0);
  ASSERT_EQ(mkfifo(path_.c_str(), 0600), 0);
  const UniqueFd reader = Must(OpenFile(path_, O_RDONLY | O_NONBLOCK));
  Must(Begin(signals, Earlier::kReplace, "new")->Commit());
  EXPECT_EQ(Must(ReadAll(reader.get())), "new");
}

INSTANTIATE_TEST_SUITE_P(Staged, OutputFiles,
                         testing::Values(Staging::kUnnamedIfPossible, Staging::kHiddenName),
                         [](const auto& each) { return each.index == 0 ? "Unnamed" : "Hidden"; });

}  // namespace
}  // namespace profd::client

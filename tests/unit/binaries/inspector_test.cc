// The Inspector with the real worker, real processes and real mounts.
#include "daemon/record/binaries/inspector.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <list>
#include <random>

#include "daemon/record/binaries/change_watch.h"
#include "daemon/record/binaries/image.h"
#include "daemon/record/process/users.h"
#include "lib/base/file.h"
#include "lib/base/safe_open.h"
#include "lib/base/text.h"
#include "support/check.h"
#include "support/child.h"
#include "support/paths.h"
#include "worker/elf/jobs.h"
#include "worker/sandbox/cpu_budget.h"

namespace profd::test {
namespace {

namespace fs = std::filesystem;

std::string BuildIdOf(const std::string& path) {
  const std::string notes = OutputOf({"readelf", "-n", path});
  std::string_view rest = std::string_view(notes).substr(notes.find("Build ID:") + 9);
  return std::string(TakeWord(rest).substr(0, 40));
}

struct Use {
  Mapping mapping;
  ProcessHandle process;

  Binary& binary() const { return *mapping.binary; }
  IdOrigin origin() const {
    return binary().identity ? binary().identity->origin : IdOrigin::kNone;
  }
  std::string id() const { return binary().identity ? ToHex(binary().identity->build_id) : ""; }
  bool has_rules() const { return binary().image && binary().image->table.bytes() > 0; }
};

Use MakeUse(const FileName& name, int pid, uint64_t start, uint64_t end) {
  auto binary = std::make_shared<Binary>();
  binary->file = std::make_shared<FileName>(name);
  binary->mapped_at = MonotonicNow();
  return {{start, end, 0, binary}, {{pid, 0}, pid}};
}

// The executable mapping whose path ends in `path`, named as the kernel's records would name it.
Use UseInProcess(int pid, const std::string& path) {
  const std::string maps = Must(ReadFile("/proc/" + std::to_string(pid) + "/maps"));
  for (const std::string_view line : Split(maps, '\n')) {
    if (!line.ends_with(path) || line.find(" r-xp ") == std::string_view::npos) continue;
    FileName name{path == "[vdso]" ? BinaryKind::kVdso : BinaryKind::kFile, path};
    uint64_t start = 0;
    uint64_t end = 0;
    // NOLINTNEXTLINE(cert-err34-c)
    sscanf(line.data(), "%lx-%lx %*s %*x %x:%x %lu", &start, &end, &name.major, &name.minor,
           &name.inode);
    return MakeUse(name, pid, start, end);
  }
  throw std::runtime_error(path + " is not mapped");
}

// As if a process that is gone had mapped the file just now.
Use UseOfFile(const std::string& path) {
  constexpr int kNoSuchPid = INT32_MAX;
  struct stat status{};
  EXPECT_EQ(stat(path.c_str(), &status), 0) << path;
  return MakeUse({BinaryKind::kFile, path, gnu_dev_major(status.st_dev),
                  gnu_dev_minor(status.st_dev), status.st_ino},
                 kNoSuchPid, 0x1000, 0x2000);
}

// Lets the coarse clock of file times move on.
void NextFileTime() { Sleep(30 * kMillisecond); }

class CountingWorker : public Worker {
 public:
  Result<std::string> Run(std::string_view job, std::span<const int> fds, std::string_view argument,
                          const WorkerLimits& limits) override {
    ++jobs;
    if (down) return Error{Code::kUnavailable, "the worker is down"};
    return real_->Run(job, fds, argument, limits);
  }
  std::atomic<int> jobs = 0;
  std::atomic<bool> down = false;

 private:
  std::unique_ptr<Worker> real_ = Must(Worker::Start());
};

class InspectorTest : public testing::Test {
 protected:
  InspectorTest() { Restart({.patience = kMinute}); }

  void Restart(Inspector::Options options) {
    options.on_file = [this](const InspectedFile& file) {
      char magic[SELFMAG];
      reported_ += pread(file.fd, magic, sizeof magic, 0) == SELFMAG;
    };
    inspector_ = Must(Inspector::Create(worker_, options));
  }

  void Await(const std::function<bool()>& condition) {
    for (const Nanos limit = MonotonicNow() + kMinute; !condition();) {
      if (MonotonicNow() > limit) throw std::runtime_error("the Inspector never answered");
      Sleep(kMillisecond);
      inspector_->Collect();
    }
  }

  Use Inspect(Use use) {
    inspector_->Request(use.mapping, use.process, true);
    Await([&] {
      const Binary& binary = use.binary();
      return binary.state == Binary::State::kSettled &&
             (!binary.image || binary.image->state >= Image::State::kReady);
    });
    return use;
  }

  // Starts a command that ends up running `paths`, and returns once that has stopped itself.
  Child& Launch(const Argv& command) {
    Child& child = children_.emplace_back(command + Argv{"plain", "1", "stop"});
    siginfo_t info{};
    waitid(P_PID, child.pid(), &info, WSTOPPED | WEXITED | WNOWAIT);
    if (info.si_code != CLD_STOPPED) throw std::runtime_error("did not start: " + child.err());
    return child;
  }

  Child& LaunchInContainer(const std::string& mount, const std::string& program) {
    return Launch({"unshare", "--mount", "sh", "-ec",
                   "cd \"$0\"; mkdir -p root; cp " + program + " app; " + mount +
                       "; exec chroot root /app \"$@\"",
                   dir_.path()});
  }

  const std::string first_ = WorkloadPath("paths_bfd_static");
  const std::string second_ = WorkloadPath("paths_lld_static");
  const std::string small_ = WorkloadPath("paths_bfd_pie");
  TempDir dir_;
  std::list<Child> children_;
  CountingWorker worker_;
  std::atomic<int> reported_ = 0;
  std::unique_ptr<Inspector> inspector_;
};

TEST_F(InspectorTest, ReadsAFileOnceForAllItsProcesses) {
  const Use live = Inspect(UseInProcess(Launch({first_}).pid(), first_));
  EXPECT_EQ(live.origin(), IdOrigin::kBuildIdNote);
  EXPECT_EQ(live.id(), BuildIdOf(first_));
  EXPECT_TRUE(live.has_rules());

  std::vector<Use> gone;
  for (int i = 0; i < 2000; ++i) gone.push_back(UseOfFile(first_));
  for (const Use& use : gone) inspector_->Request(use.mapping, use.process, true);
  for (const Use& use : gone) ASSERT_EQ(Inspect(use).binary().image, live.binary().image);
  EXPECT_EQ(worker_.jobs, 2);
  EXPECT_EQ(reported_, 1);
  EXPECT_EQ(inspector_->table_bytes(), live.binary().image->table.bytes());
}

TEST_F(InspectorTest, FetchesRulesOnlyForUnwinding) {
  const Use use = UseOfFile(small_);
  inspector_->Request(use.mapping, use.process, false);
  Await([&] { return use.binary().state == Binary::State::kSettled; });
  EXPECT_EQ(use.id(), BuildIdOf(small_));
  EXPECT_EQ(worker_.jobs, 1);
  EXPECT_TRUE(Inspect(use).has_rules());
}

TEST_F(InspectorTest, IdentifiesAFileAtASecondTryWithoutUnwinding) {
  const Use use = UseOfFile(small_);
  worker_.down = true;
  inspector_->Request(use.mapping, use.process, false);
  Await([&] { return use.binary().state == Binary::State::kSettled; });
  ASSERT_EQ(use.id(), "");

  worker_.down = false;
  use.binary().image->state = Image::State::kAbsent;  // As after the pause.
  inspector_->Request(use.mapping, use.process, false);
  Await([&] { return use.binary().identity != nullptr; });
  EXPECT_EQ(use.id(), BuildIdOf(small_));
}

TEST_F(InspectorTest, ChargesItsUserForAFile) {
  Inspect(UseOfFile(small_));
  EXPECT_GT(worker_.budget()->total(CostPart::kReading), 0);
}

TEST_F(InspectorTest, PutsOffAFileUntilItsUserHasAnAllowanceAgain) {
  CpuBudget& budget = *worker_.budget();
  budget.SetLimit(0.01);
  for (const Allowance allowance : {Allowance::kLookUp, Allowance::kIdentity, Allowance::kRules}) {
    Restart({.patience = kMinute});
    budget.Charge(kUnknownUser, allowance, kMinute);
    const Use use = Inspect(UseOfFile(small_));
    EXPECT_TRUE(use.binary().image->deferred);
    EXPECT_FALSE(use.has_rules());
    EXPECT_EQ(use.id(), allowance == Allowance::kRules ? BuildIdOf(small_) : "");
    EXPECT_TRUE(Inspect(UseInProcess(Launch({first_}).pid(), first_)).has_rules()) << "root's";

    budget.Refill(kDay);
    Await([&] { return Inspect(use).has_rules(); });
    EXPECT_EQ(use.id(), BuildIdOf(small_));
  }
}

TEST_F(InspectorTest, ReadsForOneUserWhatWasPutOffForAnother) {
  worker_.budget()->SetLimit(0.01);
  worker_.budget()->Charge(kUnknownUser, Allowance::kRules, kMinute);
  const Use overdrawn = Inspect(UseOfFile(first_));
  EXPECT_FALSE(inspector_->Resume(overdrawn.binary(), kUnknownUser));
  const Use roots = UseInProcess(Launch({first_}).pid(), first_);
  Await([&] {
    // The overdrawn user asks first each time that the file is due.
    Inspect(overdrawn);
    inspector_->Resume(roots.binary(), 0);
    return Inspect(roots).has_rules();
  });
}

TEST_F(InspectorTest, FindsTheRunningBuildAfterAnotherIsRenamedOverIt) {
  const std::string path = dir_.Copy(first_, "a b\t\xff");
  const int pid = Launch({path}).pid();
  const Use use = UseInProcess(pid, path);
  Use split = UseInProcess(pid, path);
  split.mapping.end -= 4096;
  NextFileTime();
  fs::rename(dir_.Copy(second_, "next"), path);
  EXPECT_EQ(Inspect(split).id(), BuildIdOf(first_));
  Restart({.patience = kMinute});
  EXPECT_EQ(Inspect(use).id(), BuildIdOf(first_));
  EXPECT_TRUE(use.has_rules());
}

TEST_F(InspectorTest, NeverTakesAnotherFileForTheOneThatWasMapped) {
  const std::vector<std::function<void(const std::string&)>> changes = {
      [&](const std::string& path) { fs::rename(dir_.Copy(second_, "next"), path); },
      [&](const std::string& path) { OutputOf({"cp", "-p", second_, path}); },  // In place.
      [&](const std::string& path) { fs::remove(path); },
      [&](const std::string& path) { fs::remove(path) && mkfifo(path.c_str(), 0666) == 0; },
  };
  for (size_t i = 0; i < changes.size(); ++i) {
    const std::string path = dir_.Copy(small_, "app" + std::to_string(i));
    NextFileTime();
    EXPECT_EQ(Inspect(UseOfFile(path)).id(), BuildIdOf(small_));
    const Use before = UseOfFile(path);
    NextFileTime();
    changes[i](path);
    if (fs::is_regular_file(path)) {
      EXPECT_EQ(Inspect(UseOfFile(path)).id(), BuildIdOf(second_)) << i;
    }
    EXPECT_EQ(Inspect(before).origin(), IdOrigin::kFileChanged) << i;
    EXPECT_FALSE(before.has_rules());
  }
}

TEST_F(InspectorTest, KnowsAFileAtOnceUntilItChanges) {
  const std::string other = Must(ReadFile(second_));
  const std::vector<std::function<void(const std::string&)>> changes = {
      [&](const std::string& path) { OutputOf({"cp", "-p", second_, path}); },
      [&](const std::string& path) { fs::remove(path) && fs::copy_file(second_, path); },
      [&](const std::string& path) {
        const UniqueFd file = Must(OpenFile(path, O_RDWR));
        void* bytes = mmap(nullptr, other.size(), PROT_WRITE, MAP_SHARED, file.get(), 0);
        std::ranges::copy(other, static_cast<char*>(bytes));
        munmap(bytes, other.size());
      },
  };
  for (size_t i = 0; i < changes.size(); ++i) {
    const std::string path = dir_.Copy(small_, "app" + std::to_string(i));
    fs::resize_file(path, other.size());
    NextFileTime();
    const Use first = Inspect(UseOfFile(path));
    const UniqueFd file = Must(OpenFile(path, O_PATH));
    const FileStamp stamp = Must(FileStamp::Of(file.get()));
    if (ChangeWatch().Add(file.get(), stamp) == ChangeWatch::kUnwatched) {
      GTEST_SKIP() << "files are not watched on the filesystem of " << path;
    }
    const Use again = UseOfFile(path);
    inspector_->Request(again.mapping, again.process, true);
    EXPECT_EQ(again.binary().image, first.binary().image) << i;
    changes[i](path);
    NextFileTime();
    EXPECT_EQ(Inspect(UseOfFile(path)).id(), BuildIdOf(second_)) << i;
  }
}

TEST_F(InspectorTest, TellsApartContainersWithOnePathAndInodeNumber) {
  const std::string mount = "mount -t tmpfs none root; cp app root/";
  const Use one = UseInProcess(LaunchInContainer(mount, first_).pid(), "/app");
  const Use two = UseInProcess(LaunchInContainer(mount, second_).pid(), "/app");
  EXPECT_EQ(Inspect(one).id(), BuildIdOf(first_));
  EXPECT_EQ(Inspect(two).id(), BuildIdOf(second_));

  // A process that is gone is looked for in its ancestors' roots, but only its own file will do.
  Restart({.patience = kMinute});
  Use orphan = MakeUse(*one.binary().file, INT32_MAX, 0x1000, 0x2000);
  orphan.process.ancestors = {two.process.tid};
  EXPECT_EQ(Inspect(orphan).origin(), IdOrigin::kFileChanged);
  orphan = MakeUse(*one.binary().file, INT32_MAX, 0x1000, 0x2000);
  orphan.process.ancestors = {two.process.tid, one.process.tid};
  EXPECT_EQ(Inspect(orphan).id(), BuildIdOf(first_));
}

TEST_F(InspectorTest, SharesRulesBetweenContainersOfOneImage) {
  dir_.Copy(first_, "image/app");
  fs::create_directory(dir_ / "empty");
  NextFileTime();
  const std::string mount = "mount -t overlay -o lowerdir=image:empty none root";
  const Use one = Inspect(UseInProcess(LaunchInContainer(mount, small_).pid(), "/app"));
  const Use two = Inspect(UseInProcess(LaunchInContainer(mount, small_).pid(), "/app"));
  EXPECT_EQ(two.id(), BuildIdOf(first_));
  EXPECT_EQ(one.binary().image, two.binary().image);
}

TEST_F(InspectorTest, AFileThatClaimsAnothersBuildIdGetsItsOwnRules) {
  const std::string impostor = dir_ / "impostor";
  OutputOf({"objcopy", "-R", ".eh_frame", "-R", ".eh_frame_hdr", small_, impostor});
  const Use lying = Inspect(UseOfFile(impostor));
  const Use honest = Inspect(UseOfFile(small_));
  EXPECT_EQ(lying.id(), honest.id());
  EXPECT_GT(honest.binary().image->table.bytes(), lying.binary().image->table.bytes());
}

TEST_F(InspectorTest, HashesAFileWithoutABuildId) {
  const std::string content = Must(ReadFile(WorkloadPath("paths_no_id")));
  const Use use = Inspect(UseOfFile(dir_.Write("one", content)));
  EXPECT_EQ(use.origin(), IdOrigin::kContentHash);
  EXPECT_EQ(use.id(), OutputOf({"sha256sum", dir_ / "one"}).substr(0, 40));
  EXPECT_NE(Inspect(UseOfFile(dir_.Write("two", content + "x"))).id(), use.id());
}

TEST_F(InspectorTest, ReadsTheVdsoOf64BitProcessesOnly) {
  const Use use = Inspect(UseInProcess(getpid(), "[vdso]"));
  EXPECT_EQ(use.origin(), IdOrigin::kBuildIdNote);
  EXPECT_TRUE(use.has_rules());
  EXPECT_EQ(Inspect(MakeUse(*use.binary().file, getpid(), 0xf7f00000, 0xf7f02000)).id(), "");
}

TEST_F(InspectorTest, OpensNoFifoAndSendsTheWorkerNothingButElf) {
  ASSERT_EQ(mkfifo((dir_ / "fifo").c_str(), 0666), 0);
  EXPECT_EQ(Inspect(UseOfFile(dir_ / "fifo")).id(), "");
  EXPECT_EQ(Inspect(UseOfFile(dir_.Write("code", "\x55\x48\x89\xe5"))).origin(), IdOrigin::kNotElf);
  EXPECT_EQ(Inspect(UseOfFile(dir_.Write("empty", ""))).origin(), IdOrigin::kNotElf);
  EXPECT_EQ(worker_.jobs, 0);
  EXPECT_EQ(reported_, 0);
}

TEST_F(InspectorTest, SurvivesTruncatedAndCorruptFiles) {
  std::mt19937 random(1);
  int with_rules = 0;
  for (int i = 0; i < 150; ++i) {
    std::string bytes = Must(ReadFile(i % 2 == 0 ? small_ : WorkloadPath("paths_debug_frame")));
    if (i % 3 == 0) bytes.resize(SELFMAG + random() % (bytes.size() >> i % 8));
    for (int n = i % 3 * 150; n > 0; --n) {
      bytes[SELFMAG + random() % (bytes.size() - SELFMAG)] = static_cast<char>(random());
    }
    const Use use = Inspect(UseOfFile(dir_.Write(std::to_string(i), bytes)));
    with_rules += use.has_rules();
    for (uint64_t offset = 0; use.has_rules() && offset < bytes.size(); offset += 61) {
      ASSERT_LT(use.binary().image->table.Find<x86_64::UnwindRule>(offset).base,
                x86_64::kRegisterCount);
    }
  }
  EXPECT_GT(with_rules, 50);
  EXPECT_EQ(Inspect(UseOfFile(first_)).id(), BuildIdOf(first_));
}

TEST_F(InspectorTest, ReadsLittleOfAHugeFile) {
  const std::string path = dir_.Copy(small_, "huge");
  fs::resize_file(path, 200 * kGiB);
  const Use use = Inspect(UseOfFile(path));
  EXPECT_EQ(use.id(), BuildIdOf(small_));
  EXPECT_TRUE(use.has_rules());
}

TEST_F(InspectorTest, AStalledMountHoldsUpNeitherOtherFilesNorTheEnd) {
  Restart({.patience = 2 * kSecond});
  // A FUSE mount whose server never answers.
  const std::string script =
      "exec 3<>/dev/fuse; mount -ci -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 "
      "stalled \"$0\"; echo mounted; exec sleep 1000";
  Child holder({"unshare", "--mount", "sh", "-ec", script, dir_.path()});
  ASSERT_TRUE(holder.AwaitOutput("mounted")) << holder.err();
  std::vector<Use> stalled;
  for (uint64_t inode = 1; inode <= 50; ++inode) {
    stalled.push_back(
        MakeUse({BinaryKind::kFile, dir_ / "app", 0, 9999, inode}, holder.pid(), 1, 2));
    inspector_->Request(stalled.back().mapping, stalled.back().process, true);
  }
  const Use healthy = Inspect(UseOfFile(small_));
  Await([&] { return healthy.id() == BuildIdOf(small_); });
  for (const Use& use : stalled) {
    EXPECT_EQ(Inspect(use).binary().identity, nullptr);
    EXPECT_EQ(use.binary().image->state, Image::State::kUnavailable);
  }
  EXPECT_LT(Must(ListDirectory("/proc/self/task")).size(), 12U);
  inspector_.reset();
}

TEST_F(InspectorTest, OneUsersStalledMountHoldsUpNobodyElse) {
  const std::string script =
      "exec 3<>/dev/fuse; mount -ci -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 stalled "
      "\"$0\"; exec setpriv --reuid 12345 sh -c 'echo mounted; exec sleep 1000'";
  const Use healthy = UseInProcess(Launch({first_}).pid(), first_);
  Child holder({"unshare", "--mount", "sh", "-ec", script, dir_.path()});
  ASSERT_TRUE(holder.AwaitOutput("mounted")) << holder.err();
  // Files that it mapped before it put the mount in their way: on the healthy file's device, and
  // on more devices than there are threads.
  std::vector<Use> stalled;
  for (uint32_t i = 0; i < 40; ++i) {
    FileName name = *healthy.binary().file;
    name.path = dir_ / "app";
    name.inode += 1 + i;
    if (i >= 10) name.minor += 1000 + i;
    stalled.push_back(MakeUse(name, holder.pid(), 1, 2));
    inspector_->Request(stalled.back().mapping, stalled.back().process, true);
  }
  EXPECT_EQ(Inspect(healthy).id(), BuildIdOf(first_));
  EXPECT_TRUE(healthy.has_rules());
}

TEST_F(InspectorTest, TakesAFileOnAnotherDeviceOnlyIfTheUserCouldReachIt) {
  for (const char* name : {"image/public/app", "image/private/app", "image/team/app"})
    dir_.Copy(small_, name);
  fs::create_directory(dir_ / "empty");
  fs::create_directory(dir_ / "root");
  OutputOf({"chmod", "-R", "a+rx", dir_.path()});
  fs::permissions(dir_ / "image/private", fs::perms::owner_all);
  OutputOf({"chgrp", "4321", dir_ / "image/team"});
  OutputOf({"chmod", "750", dir_ / "image/team"});
  const std::string script =
      "mount -t overlay -o lowerdir=image:empty none root; "
      "exec setpriv --reuid 12345 --groups 4321 sh -c 'echo mounted; exec sleep 1000'";
  Child holder({"unshare", "--mount", "sh", "-ec", script}, dir_.path());
  ASSERT_TRUE(holder.AwaitOutput("mounted")) << holder.err();
  NextFileTime();
  // As if it had mapped a file of its own with that path and inode number, on a tmpfs now gone.
  const auto id_found = [&](const std::string& path) {
    FileName name =
        *UseOfFile("/proc/" + std::to_string(holder.pid()) + "/root" + path).binary().file;
    name.path = path;
    name.minor += 1000;
    return Inspect(MakeUse(name, holder.pid(), 1, 2)).id();
  };
  EXPECT_EQ(id_found(dir_ / "root/public/app"), BuildIdOf(small_));
  EXPECT_EQ(id_found(dir_ / "root/team/app"), BuildIdOf(small_));
  EXPECT_EQ(id_found(dir_ / "root/private/app"), "");
}

TEST_F(InspectorTest, BadFilesDoNotFloodTheLog) {
  testing::internal::CaptureStdout();
  for (int i = 0; i < 80; ++i) Inspect(UseOfFile(dir_.Write(std::to_string(i), "\177ELF")));
  const size_t lines = Split(testing::internal::GetCapturedStdout(), '\n').size();
  EXPECT_GE(lines, 30);
  EXPECT_LE(lines, 60);
}

TEST_F(InspectorTest, HoldsNoFileOpen) {
  EXPECT_TRUE(Inspect(UseOfFile(dir_.Copy(first_, "app"))).has_rules());
  EXPECT_TRUE(Eventually([&] {
    return std::ranges::none_of(Must(ListDirectory("/proc/self/fd")), [&](const std::string& fd) {
      std::error_code closed;
      const std::string target = fs::read_symlink("/proc/self/fd/" + fd, closed);
      return target == "/" || target.starts_with(dir_.path());
    });
  }));
}

TEST(Users, AProcessIsItsUsersOrItsNamespacesMakers) {
  const Argv wait = {"sh", "-c", "echo ready; exec sleep 1000"};
  const Argv become = {"setpriv", "--reuid", "12345", "--regid", "12345", "--clear-groups"};
  Child plain(become + wait);
  ASSERT_TRUE(plain.AwaitOutput("ready")) << plain.err();
  EXPECT_EQ(UserBehind(getpid()), 0U);
  EXPECT_EQ(UserBehind(ProcessHandle{{INT32_MAX, 0}, 0, {plain.pid(), getpid()}}), 12345U);
  EXPECT_EQ(UserBehind(ProcessHandle{{INT32_MAX, 0}}), kUnknownUser);

  if (RunCommand(become + Argv{"unshare", "--user", "true"}).status != 0) {
    GTEST_SKIP() << "users may not make user namespaces";
  }
  Child maker(become + Argv{"unshare", "--user"} + wait);
  ASSERT_TRUE(maker.AwaitOutput("ready")) << maker.err();
  for (const char* map : {"uid_map", "gid_map"}) {  // As newuidmap would.
    const std::string path = "/proc/" + std::to_string(maker.pid()) + "/" + map;
    Must(WriteAll(Must(OpenFile(path, O_WRONLY)).get(), "0 100000 65536"));
  }
  Child inside(Argv{"nsenter", "--user", "-t", std::to_string(maker.pid())} + wait);
  ASSERT_TRUE(inside.AwaitOutput("ready")) << inside.err();
  EXPECT_EQ(UserBehind(inside.pid()), 12345U);

  Child other(Argv{"nsenter", "--user", "-S", "77", "-t", std::to_string(maker.pid())} + wait);
  Child outside(Argv{"setpriv", "--reuid", "100077"} + wait);
  ASSERT_TRUE(other.AwaitOutput("ready") && outside.AwaitOutput("ready"));
  EXPECT_EQ(AccountOf(plain.pid()), 12345U);
  EXPECT_EQ(AccountOf(inside.pid()), 100000U);
  EXPECT_EQ(AccountOf(other.pid()), 100000U);
  EXPECT_EQ(AccountOf(outside.pid()), 100077U);
}

TEST(SafeOpen, NoPathLeadsOutOfTheRoot) {
  const TempDir dir;
  dir.Write("outside", "outside");
  dir.Write("root/lib/inside", "inside");
  fs::create_symlink(dir / "outside", dir / "root/absolute");
  fs::create_symlink("../../outside", dir / "root/lib/relative");
  fs::create_symlink("/lib", dir / "root/link");
  fs::create_symlink("loop", dir / "root/loop");
  const UniqueFd root = Must(OpenFile(dir / "root", O_PATH));
  for (const auto resolve : {ResolveInRoot, ResolveInRootByWalking}) {
    for (const char* path : {"/absolute", "/lib/relative", "/../outside", "/loop"}) {
      EXPECT_FALSE(resolve(root.get(), path).ok()) << path;
    }
    const UniqueFd found = Must(resolve(root.get(), "/../link/../link/inside"));
    EXPECT_EQ(Must(ReadAll(Must(ReopenRegularFile(found.get())).get())), "inside");
  }
  // What lies behind a link is for the careful walk to find out.
  for (const char* path : {"/lib/inside", "/link/inside", "/link/missing", "/absolute"}) {
    EXPECT_FALSE(IsPlainlyAbsent(root.get(), path)) << path;
  }
  EXPECT_TRUE(IsPlainlyAbsent(root.get(), "/lib/missing"));
}

}  // namespace
}  // namespace profd::test

int main(int argc, char** argv) {
  if (profd::IsWorkerInvocation(argc, argv)) return profd::WorkerMain(profd::BinaryJobs());
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}

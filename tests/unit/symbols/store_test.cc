// The store, with the real worker, real files and real processes.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <list>
#include <map>

#include "daemon/keep/symbols/debug_files.h"
#include "daemon/keep/symbols/kernel_collector.h"
#include "daemon/keep/symbols/symbol_store.h"
#include "daemon/keep/symbols/table_shelf.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/symbols/table_key.h"
#include "support/child.h"
#include "support/paths.h"
#include "support/recording.h"
#include "tables.h"
#include "worker/elf/elf_file.h"
#include "worker/elf/identify.h"
#include "worker/elf/jobs.h"
#include "worker/names/jobs.h"

namespace profd::test {
namespace {

namespace fs = std::filesystem;

TEST(Keys, StayFileNames) {
  EXPECT_EQ(ModuleKey("../b-1", "[../x y]", 0xf0), "module-b1-f0-xy");
  EXPECT_LT(KeyOfId(std::string(1000, 'x')).size(), 200);
}

TEST(Symbolizer, NamesEachKindOfFrameOrShowsWhereItLies) {
  Dictionary d;
  const Identity id{IdOrigin::kBuildIdNote, "id"};
  d.binaries = {{{BinaryKind::kFile, "/bin/app"}, id},
                {{BinaryKind::kFile, "/bin/app"}, {IdOrigin::kFileChanged}},
                {{BinaryKind::kAnonymous, "//anon"}},
                {{BinaryKind::kFile, "/memfd:code"}},
                {{BinaryKind::kKernelModule, "[ext4]"}, {}, 0x1000, 0x2000},
                {{BinaryKind::kKernelSymbol, "bpf_prog_1_f"}},
                {{BinaryKind::kKernel}}};
  const StoredProcess process{.key = {7, 1}, .placements = {{3, 0x1000, 0x2000, 0x8000}}};
  std::map<std::string, TablePtr> tables = {
      {KeyOfId("id"), NumberedTable(2)},
      {JitKey("boot", process.key), NumberedTable(2, "jit")},
      {ModuleKey("boot", "[ext4]", 0x1000), NumberedTable(2, "ext")},
      {KernelKey("another boot"), NumberedTable(2)}};
  Symbolizer symbolizer("boot", [&](const std::string& key) { return tables[key]; });
  const auto name = [&](uint32_t binary, uint64_t offset, bool return_address = false) {
    return symbolizer.Name(d, {binary, binary, offset}, process, return_address).text;
  };
  EXPECT_EQ(name(0, 0x220), "f1");
  EXPECT_EQ(name(0, 0x210), "app+0x210");
  EXPECT_EQ(name(0, 0x210, true), "f0");
  EXPECT_EQ(name(1, 0x220), "app+0x220");
  EXPECT_EQ(name(2, 0x1020), "jit1");
  EXPECT_EQ(name(3, 0x8020), "jit1");
  EXPECT_EQ(name(4, 0x1020), "ext1");
  EXPECT_EQ(name(4, 0x1800), "[ext4]+0x800");
  EXPECT_EQ(name(5, 0x1), "bpf_prog_1_f");
  EXPECT_EQ(name(6, 0x1000), "[kernel]+0x1000");
  EXPECT_EQ(symbolizer.Name(d, {2, 2, 0x1020}, {.key = {7, 2}}, false).text, "[jit]+0x1020");
}

TEST(Symbolizer, CountsAFileThatWasNotReadButNotOneWithoutNames) {
  for (const IdOrigin origin : {IdOrigin::kNone, IdOrigin::kFileChanged, IdOrigin::kNotElf}) {
    const StoredBinary binary{{BinaryKind::kFile, "/bin/app"}, {origin}};
    Symbolizer naming("boot", [](const std::string&) { return nullptr; });
    Symbolizer listing("boot", [](const std::string&) { return nullptr; });
    naming.TableOf(binary, {});
    listing.ExpectTableOf(binary);
    EXPECT_EQ(naming.lacking(), origin == IdOrigin::kNotElf ? 0 : 1);
    EXPECT_EQ(listing.lacking(), naming.lacking());
  }
}

class Kernel : public testing::Test {
 protected:
  Kernel() { tasks_.Start({}, nullptr); }
  ~Kernel() override { tasks_.Stop(); }

  TablePtr Table(const std::string& key) {
    collector_.Await(key, kNever);
    return Must(shelf_.Find(key));
  }

  static constexpr const char* kCore =
      "ffffffff81000000 T _text\nffffffff81000100 T schedule\nffffffff81000200 T _etext\n";
  TempDir dir_;
  std::unique_ptr<Worker> worker_ = Must(Worker::Start());
  TableShelf shelf_{dir_ / "symbols", kMiB, std::make_shared<Disk>()};
  SymbolTasks tasks_{*worker_, Must(Wakeup::Create())};
  KernelCollector collector_{shelf_, tasks_, "boot", {dir_.path(), dir_.path()}};
};

TEST_F(Kernel, KeepsEachModuleThatHeldAnAddress) {
  constexpr uint64_t kStart = 0xffffffffc0000000;
  for (const std::string name : {"first", "second"}) {
    dir_.Write("modules", name + " 4096 0 - Live 0xffffffffc0000000 (OE)\n");
    dir_.Write("kallsyms", kCore + fmt::format("ffffffffc0000040 t {0}_b\t[{0}]\n"
                                               "ffffffffc0000800 d {0}_data\t[{0}]\n"
                                               "ffffffffc0000000 t {0}_a\t[{0}]\n"
                                               "ffffffffc0009000 t bpf_prog_1\t[bpf]\n",
                                               name));
    collector_.OnModuleLoaded();
    ASSERT_TRUE(Table(ModuleKey("boot", name, kStart)));
  }
  EXPECT_EQ(NameAt(Table(ModuleKey("boot", "[first]", kStart)), kStart + 0x3f), "first_a");
  EXPECT_EQ(NameAt(Table(ModuleKey("boot", "[second]", kStart)), kStart + 0x40), "second_b");
  EXPECT_EQ(NameAt(Table(ModuleKey("boot", "[second]", kStart)), kStart + 0x800), std::nullopt);
  EXPECT_EQ(NameAt(Table(KernelKey("boot")), 0xffffffff81000100), "schedule");
}

TEST_F(Kernel, ExplainsHiddenAddressesAndRecovers) {
  const auto warns = [&] {
    SymbolUsage usage;
    collector_.Describe(usage);
    return Warns(usage, "kptr_restrict");
  };
  dir_.Write("kallsyms", "0000000000000000 T _text\n0000000000000000 T schedule\n");
  EXPECT_FALSE(Table(KernelKey("boot")));
  EXPECT_TRUE(warns());
  dir_.Write("kallsyms", kCore);
  EXPECT_TRUE(Table(KernelKey("boot")));
  EXPECT_FALSE(warns());
}

TEST(Tasks, AnAwaitedTaskPassesThoseBeforeItAndRunsOnce) {
  const auto worker = Must(Worker::Start());
  SymbolTasks tasks(*worker, Must(Wakeup::Create()));
  std::atomic<bool> released = false;
  std::atomic<int> runs = 0;
  const Lane lane = DeviceLane(1, 1, false);
  for (int i = 0; i < 20; ++i) {
    ASSERT_TRUE(tasks.Submit(lane, "slow", [&] { Eventually([&] { return released.load(); }); }));
  }
  ASSERT_TRUE(tasks.Submit(lane, "wanted", [&] { ++runs; }));
  tasks.Await("wanted", kNever);
  EXPECT_TRUE(Eventually([&] { return runs == 1; }, 30 * kSecond));
  released = true;
  EXPECT_TRUE(Eventually([&] { return tasks.pending_files() == 0; }));
  tasks.Stop();
  EXPECT_EQ(runs, 1);
}

// The jit workload, with a /tmp of its own.
class Jit {
 public:
  explicit Jit(const Argv& options)
      : child_(Argv{"unshare", "--mount", "sh", "-c", kScript, WorkloadPath("jit")} + options) {
    if (!child_.AwaitOutput("ran")) throw std::runtime_error(child_.err());
    code_ = std::stoull(child_.out().substr(std::string_view("code at ").size()), nullptr, 16);
    handle_ = {{child_.pid(), MonotonicNow()}, child_.pid(), {getpid()}};
  }

  const ProcessHandle& handle() const { return handle_; }
  uint64_t code() const { return code_; }
  std::string map() const { return fmt::format("/proc/{0}/root/tmp/perf-{0}.map", child_.pid()); }
  std::string Line(const std::string& name, uint64_t offset = 0) const {
    return fmt::format("{:x} 10 {}\n", code_ + offset, name);
  }
  void End() {
    child_.Signal(SIGUSR1);
    child_.Wait();
  }

 private:
  // The program may itself lie under /tmp.
  static constexpr const char* kScript =
      "exec 3<\"$0\" && mount -t tmpfs none /tmp && exec /proc/self/fd/3 jitted 0 wait \"$@\"";

  Child child_;
  uint64_t code_ = 0;
  ProcessHandle handle_;
};

class Store : public testing::Test {
 protected:
  void Reopen() {
    store_.reset();
    store_ = Must(SymbolStore::Open(dir_ / "state", *worker_, {}));
  }
  void SetUp() override { Reopen(); }

  void Settle() {
    ASSERT_TRUE(Eventually([&] { return store_->usage().pending == 0; }));
  }

  void Show(const std::string& path, const std::string& id) {
    const UniqueFd file = Must(OpenFile(path, O_RDONLY));
    store_->OnFile({file.get(),
                    {BinaryKind::kFile, path},
                    {IdOrigin::kBuildIdNote, id},
                    {{getpid(), 0}, getpid()}});
    Settle();
  }

  static bool Lists(const TablePtr& table, std::string_view name) {
    bool found = false;
    if (!table) return false;
    Must(table->ForEach([&](const SymbolTable::Symbol& symbol) {
      found = found || symbol.name == name;
      return Status();
    }));
    return found;
  }

  TablePtr Table(const std::string& key, const std::string& directory = "") {
    TablePtr table;
    // On an overloaded machine, one export's patience may not be enough.
    Eventually([&] {
      const auto symbolizer = store_->NewSymbolizer(boot_, directory);
      const FoundTable found = symbolizer->Find(key);
      table = found.table;
      return !found.late;
    });
    return table;
  }

  profd::JitName JitNameAt(const ProcessKey& process, uint64_t address, Nanos time) {
    profd::JitName name;
    Eventually([&] {
      const auto symbolizer = store_->NewSymbolizer(boot_);
      name = symbolizer->NameJit({.key = process}, address, time);
      return symbolizer->lacking() == 0;
    });
    return name;
  }

  // Well after the map's last change, whose time is coarse.
  std::string JitName(const Jit& jit, uint64_t offset = 0) {
    return JitNameAt(jit.handle().key, jit.code() + offset, MonotonicNow() + kMinute).function.name;
  }

  // With its real identity. Returns its key.
  std::string Show(const std::string& path) {
    const UniqueFd file = Must(OpenFile(path, O_RDONLY));
    const Identity identity =
        DecodeIdentity(EncodeIdentity(Must(ElfFile::Open(file.get()))), file.get()).value();
    store_->OnFile({file.get(), {BinaryKind::kFile, path}, identity, {{getpid(), 0}, getpid()}});
    Settle();
    return BinaryKey(identity);
  }

  std::string Strip(const Argv& options = {}) {
    OutputOf(Argv{"objcopy", "--strip-all"} + options + Argv{library_, dir_ / "stripped"});
    return dir_ / "stripped";
  }

  const std::string boot_{Trim(Must(ReadFile("/proc/sys/kernel/random/boot_id")))};
  const std::string library_ = WorkloadPath("libnamed_bfd.so");
  TempDir dir_;
  std::unique_ptr<Worker> worker_ = Must(Worker::Start());
  std::unique_ptr<SymbolStore> store_;
};

TEST_F(Store, KeepsDemangledNamesPastTheFileAndARestart) {
  Show(dir_.Copy(library_, "app"), "id");
  fs::remove(dir_ / "app");
  Reopen();
  for (const char* name : {"shop::Basket<int>::total", "shop::basket::total", "shop::till::open"}) {
    EXPECT_TRUE(Lists(Table(KeyOfId("id")), name)) << name;
  }
  EXPECT_TRUE(Lists(Table(KernelKey(boot_)), "schedule"));
  EXPECT_EQ(fs::status(dir_ / "state/symbols").permissions(), fs::perms::owner_all);
}

TEST_F(Store, LendsNamesToAStrippedTwinThatCameFirst) {
  const std::string stripped = Show(Strip());
  EXPECT_FALSE(Lists(Table(stripped), "hidden_helper"));
  EXPECT_NE(Show(library_), stripped);
  EXPECT_TRUE(Lists(Table(stripped), "hidden_helper"));
}

TEST_F(Store, LendsNamesToAStrippedTwinThatComesLater) {
  const std::string whole = Show(library_);
  Reopen();
  EXPECT_TRUE(Table(Show(Strip()))->HasSameBytes(*Table(whole)));
}

TEST_F(Store, LendsNoNamesFromAnotherUsersFile) {
  ASSERT_EQ(chown(dir_.Copy(library_, "theirs").c_str(), 12345, 0), 0);
  Show(dir_ / "theirs");
  EXPECT_FALSE(Lists(Table(Show(Strip())), "hidden_helper"));
}

TEST_F(Store, LendsNoNamesToOtherCodeWithTheSameBuildId) {
  Show(library_);
  std::string bytes = Must(ReadFile(Strip()));
  bytes[bytes.find("\x90\x90\x90\x90")] = '\xcc';
  EXPECT_FALSE(Lists(Table(Show(dir_.Write("patched", bytes))), "hidden_helper"));
}

TEST_F(Store, GivesARenamedCopyItsOwnNames) {
  OutputOf(
      {"objcopy", "--redefine-sym", "hidden_helper=hidden_hinder", library_, dir_ / "renamed"});
  const std::string original = Show(library_);
  EXPECT_TRUE(Lists(Table(Show(dir_ / "renamed")), "hidden_hinder"));
  EXPECT_TRUE(Lists(Table(original), "hidden_helper"));
}

TEST_F(Store, TakesNoDebugFileOfAnotherUser) {
  OutputOf({"objcopy", "--only-keep-debug", library_, dir_ / "app.debug"});
  ASSERT_EQ(chown((dir_ / "app.debug").c_str(), 12345, 0), 0);
  EXPECT_FALSE(
      Lists(Table(Show(Strip({"--add-gnu-debuglink", dir_ / "app.debug"}))), "hidden_helper"));
}

TEST_F(Store, FollowsADebugLinkButNotIntoAFifo) {
  fs::create_directory(dir_ / ".debug");
  OutputOf({"objcopy", "--only-keep-debug", library_, dir_ / ".debug/app.debug"});
  ASSERT_EQ(mkfifo((dir_ / "app.debug").c_str(), 0600), 0);
  Show(Strip({"--add-gnu-debuglink", dir_ / ".debug/app.debug"}), "id");
  EXPECT_TRUE(Lists(Table(KeyOfId("id")), "hidden_helper"));
}

TEST_F(Store, OpensNoDebugFileThatIsNotElf) {
  const ProcessHandle self{{getpid(), 0}, getpid()};
  EXPECT_EQ(OpenDebugFiles({dir_.Write("secret", "root:hash")}, self, {}).size(), 0);
  EXPECT_EQ(OpenDebugFiles({library_}, self, {}).size(), 1);
}

TEST_F(Store, CountsAFileThatIsNoElfFile) {
  Show(dir_.Write("junk", "\177ELF and then nothing"), "id");
  EXPECT_FALSE(Table(KeyOfId("id")));
  EXPECT_EQ(store_->usage().failed_total, 1);
}

TEST_F(Store, WorksFromMemoryWithoutItsDirectory) {
  store_.reset();
  store_ = Must(SymbolStore::Open(dir_.Write("a file", ""), *worker_, {}));
  Show(library_, "id");
  EXPECT_TRUE(Lists(Table(KeyOfId("id")), "hidden_helper"));
  EXPECT_TRUE(Eventually([&] { return Warns(store_->usage(), "in memory only"); }));
}

TEST_F(Store, GivesACaptureItsOwnCopiesOfWhatItUses) {
  Show(Strip(), "used");
  Show(library_, "filtered out");
  SegmentWriter writer(SyntheticHeader(0, boot_));
  AddSample(writer, {.time = 1, .pid = 1, .build_id = "used"});
  AddSample(writer, {.time = 2, .pid = 2, .build_id = "filtered out"});
  writer.Seal(kSecond);
  const auto copy = [&] {
    return Must(store_->CopyForWindow(WindowOver({writer.sealed()}), {.pids = {1}}, dir_ / "own"));
  };
  copy();
  Show(dir_.Copy(library_, "richer"), "used");
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(copy(), 0);
    EXPECT_EQ(Must(ListDirectory(dir_ / "own")).size(), 1);
    Reopen();
  }
  store_.reset();
  fs::remove_all(dir_ / "state");
  Reopen();
  EXPECT_TRUE(Lists(Table(KeyOfId("used"), dir_ / "own"), "hidden_helper"));
  EXPECT_FALSE(Table(KeyOfId("filtered out"), dir_ / "own"));
}

TEST_F(Store, CountsRecordedSamplesAsUse) {
  Show(library_, std::string(20, 'a'));
  store_.reset();
  const std::string path = TablePath(dir_ / "state/symbols", KeyOfId(std::string(20, 'a')));
  OutputOf({"touch", "-d", "2 hours ago", path});
  const fs::file_time_type before = fs::last_write_time(path);
  Reopen();
  // With the kernel's, and on most hosts those of modules.
  ASSERT_TRUE(Eventually([&] { return store_->usage().tables >= 2; }));
  SegmentWriter writer(SyntheticHeader(0, boot_));
  AddSample(writer, {.time = 1});
  const auto block = writer.Seal(kSecond);
  store_->OnBlock(writer.sealed().header, block, true);
  EXPECT_TRUE(Eventually([&] { return fs::last_write_time(path) > before; }));
}

TEST_F(Store, GetsBackALostTableFromAProcessThatStillRuns) {
  const std::string path = dir_.Copy(WorkloadPath("jit"), "app");
  Child child({path, "unused", "0", "no-map", "wait"});
  ASSERT_TRUE(child.AwaitOutput("ran"));
  struct stat status{};
  ASSERT_EQ(stat(path.c_str(), &status), 0);
  const UniqueFd file = Must(OpenFile(path, O_RDONLY));
  const Identity own =
      DecodeIdentity(EncodeIdentity(Must(ElfFile::Open(file.get()))), file.get()).value();
  Identity other = own;
  other.digest[0] ^= 1;

  SegmentWriter writer(SyntheticHeader(0, boot_));
  DictionaryWriter& dictionary = writer.dictionary();
  const uint32_t process = dictionary.InternProcess({.key = {child.pid(), MonotonicNow()}});
  const FileName name{BinaryKind::kFile, path, major(status.st_dev), minor(status.st_dev),
                      status.st_ino};
  for (const Identity& claimed : {other, own}) {
    dictionary.InternMapping(process, dictionary.InternBinary({name, claimed}), 0x1000, 0x2000, 0);
  }
  const auto block = writer.Seal(kSecond);
  store_->OnBlock(writer.sealed().header, block, true);
  EXPECT_TRUE(Eventually([&] { return Lists(Table(BinaryKey(own)), "main"); }));
  Settle();
  EXPECT_FALSE(Table(BinaryKey(other)));
}

TEST_F(Store, RereadsAMapForEachExportAndKeepsWhatARewriteDrops) {
  const Jit jit({});
  store_->OnJit(jit.handle(), false);
  EXPECT_EQ(JitName(jit), "jitted");
  std::ofstream(jit.map(), std::ios::app) << jit.Line("appended", 0x100);
  EXPECT_EQ(JitName(jit, 0x100), "appended");
  std::ofstream(jit.map()) << jit.Line("recompiled");
  EXPECT_EQ(JitName(jit), "recompiled");
  EXPECT_EQ(JitName(jit, 0x100), "appended");
  std::ofstream(jit.map(), std::ios::app) << jit.Line("just before a stop", 0x200);
  Reopen();
  EXPECT_EQ(JitName(jit, 0x200), "just before a stop");
}

TEST_F(Store, KeepsThePastOfAnAddressUnderEveryKeyThatARestartGivesAProcess) {
  const Jit jit({});
  store_->OnJit(jit.handle(), false);
  Sleep(50 * kMillisecond);
  const Nanos early = MonotonicNow();
  EXPECT_EQ(JitName(jit), "jitted");
  Reopen();
  std::ofstream(jit.map()) << jit.Line("successor");
  ProcessHandle found_again = jit.handle();
  found_again.key.started = MonotonicNow();
  store_->OnJit(found_again, false);
  for (const ProcessKey& key : {found_again.key, jit.handle().key}) {
    EXPECT_EQ(JitNameAt(key, jit.code(), MonotonicNow() + kMinute).function.name, "successor");
    EXPECT_EQ(JitNameAt(key, jit.code(), early).function.name, "jitted");
  }
}

TEST_F(Store, VouchesForNoMapThatIsOutOfReach) {
  const Jit jit({});
  store_->OnJit(jit.handle(), false);
  EXPECT_EQ(JitName(jit), "jitted");
  Reopen();
  store_.reset();
  fs::remove(jit.map());
  const Nanos unseen = MonotonicNow();
  Reopen();
  EXPECT_EQ(JitNameAt(jit.handle().key, jit.code(), unseen).verdict,
            profd::JitName::Verdict::kUndated);
}

TEST_F(Store, FindsAMapWrittenAfterARestartThoughTheProcessIsNotSampledAgain) {
  Jit jit({"late"});
  const Nanos spike = MonotonicNow();
  store_->OnJit(jit.handle(), false);
  Reopen();
  EXPECT_EQ(JitName(jit), "");
  jit.End();
  const auto name = JitNameAt(jit.handle().key, jit.code(), spike);
  EXPECT_EQ(name.function.name, "jitted");
  EXPECT_EQ(name.verdict, profd::JitName::Verdict::kUndated);
}

TEST_F(Store, ReadsAMapWrittenOnTheWayOutOfAContainer) {
  Jit jit({"late"});
  store_->OnJit(jit.handle(), false);
  EXPECT_EQ(JitName(jit), "");
  jit.End();
  store_->OnJit(jit.handle(), true);
  EXPECT_EQ(JitName(jit), "jitted");
}

TEST_F(Store, FindsTheMapOfAProcessThatWasGoneAtFirstSight) {
  const Nanos started = MonotonicNow();
  Child child({WorkloadPath("jit"), "brief", "0"});
  ASSERT_EQ(child.Wait().status, 0);
  const ProcessHandle handle{{child.pid(), started}, child.pid(), {getpid()}};
  store_->OnJit(handle, true);
  EXPECT_TRUE(Lists(Table(JitKey(boot_, handle.key)), "brief"));
  fs::remove(fmt::format("/tmp/perf-{}.map", child.pid()));
}

TEST_F(Store, TakesAMapOnlyFromItsUserOrRoot) {
  for (const auto& [owner, expected] : {std::pair(65534, "name"), {0, "name"}, {12345, ""}}) {
    const Jit jit({"nobody", "no-map"});
    std::ofstream(jit.map()) << jit.Line("name");
    ASSERT_EQ(chown(jit.map().c_str(), owner, 0), 0);
    store_->OnJit(jit.handle(), false);
    EXPECT_EQ(JitName(jit), expected) << owner;
  }
  EXPECT_EQ(store_->usage().failed_total, 1);
}

TEST_F(Store, RefusesAFifoALinkAMountAndALeftOverMap) {
  const std::function<void(const Jit&)> tricks[] = {
      [](const Jit& jit) { ASSERT_EQ(mkfifo(jit.map().c_str(), 0600), 0); },
      [&](const Jit& jit) { fs::create_symlink(dir_.Write("outside", jit.Line("no")), jit.map()); },
      [](const Jit& jit) {
        std::ofstream(jit.map() + ".other") << jit.Line("no");
        fs::create_hard_link(jit.map() + ".other", jit.map());
      },
      [&](const Jit& jit) {
        std::ofstream(jit.map()) << "";
        const std::string inside = "/tmp/" + fs::path(jit.map()).filename().string();
        std::ofstream(jit.map() + ".other") << jit.Line("no");
        OutputOf({"nsenter", "-m", "-t", std::to_string(jit.handle().key.pid), "mount", "--bind",
                  inside + ".other", inside});
      },
      [](const Jit& jit) {
        std::ofstream(jit.map()) << jit.Line("an earlier process's");
        OutputOf({"touch", "-d", "1 hour ago", jit.map()});
      }};
  for (const auto& trick : tricks) {
    const Jit jit({"no-map"});
    trick(jit);
    store_->OnJit(jit.handle(), false);
    EXPECT_EQ(JitName(jit), "");
  }
  EXPECT_EQ(store_->usage().failed_total, std::size(tricks));
}

TEST_F(Store, DoesNotTakeTheMapOfALaterProcessWithThePid) {
  const Jit jit({});
  ProcessHandle earlier = jit.handle();
  earlier.key.started -= kMinute;
  store_->OnJit(earlier, false);
  EXPECT_FALSE(Table(JitKey(boot_, earlier.key)));
}

TEST_F(Store, GoesOnAndStopsBesideAStalledMount) {
  if (access("/dev/fuse", W_OK) != 0) GTEST_SKIP() << "there is no /dev/fuse";
  const Jit stalled({"stall"});
  const Jit healthy({});
  store_->OnJit(stalled.handle(), false);
  store_->OnJit(healthy.handle(), false);
  EXPECT_EQ(JitName(healthy), "jitted");
  const auto symbolizer = store_->NewSymbolizer(boot_);
  EXPECT_EQ(symbolizer->NameJit({.key = stalled.handle().key}, stalled.code(), 0).function.name,
            "");
  EXPECT_NE(symbolizer->Warnings().at(0).find("stalled"), std::string::npos);
  EXPECT_GE(store_->usage().pending, 1);
  Reopen();
  EXPECT_EQ(JitName(healthy), "jitted");
}

TEST_F(Store, OneUsersStalledMountsHoldUpNobodyElse) {
  if (access("/dev/fuse", W_OK) != 0) GTEST_SKIP() << "there is no /dev/fuse";
  std::list<Jit> stalled;
  for (int i = 0; i < 26; ++i) {
    store_->OnJit(stalled.emplace_back(Argv{"stall", "nobody"}).handle(), false);
  }
  ASSERT_TRUE(Eventually([&] { return store_->usage().pending >= stalled.size(); }));
  const Jit healthy({});
  store_->OnJit(healthy.handle(), false);
  EXPECT_EQ(JitName(healthy), "jitted");
}

TEST_F(Store, TakesNoDebugFileThatTheBinarysOwnerCouldNotRead) {
  const std::string debug = dir_ / "private/app.debug";
  fs::create_directory(dir_ / "private");
  OutputOf({"objcopy", "--only-keep-debug", library_, debug});
  fs::create_symlink(debug, dir_ / "app.debug");
  const std::string binary = Strip({"--add-gnu-debuglink", debug});
  ASSERT_EQ(chown(binary.c_str(), 12345, 12345), 0);
  for (const auto& [folder, file] : {std::pair(0700, 0644), {0755, 0600}, {0755, 0644}}) {
    ASSERT_EQ(chmod((dir_ / "private").c_str(), folder) | chmod(debug.c_str(), file), 0);
    const std::string id = fmt::format("{:o} {:o}", folder, file);
    Show(binary, id);
    EXPECT_EQ(Lists(Table(KeyOfId(id)), "hidden_helper"), id == "755 644") << id;
  }
}

TEST_F(Store, TakesNoMapOfRootsThatTheProcessCouldNotRead) {
  for (const auto& [folder, file] : {std::pair(0700, 0644), {0777, 0600}}) {
    const Jit jit({"nobody", "no-map"});
    std::ofstream(jit.map()) << jit.Line("private");
    const std::string tmp = fs::path(jit.map()).parent_path();
    ASSERT_EQ(chmod(tmp.c_str(), folder) | chmod(jit.map().c_str(), file), 0);
    store_->OnJit(jit.handle(), false);
    EXPECT_EQ(JitName(jit), "") << folder;
  }
}

}  // namespace
}  // namespace profd::test

int main(int argc, char** argv) {
  if (profd::IsWorkerInvocation(argc, argv)) {
    std::vector<profd::WorkerJob> jobs(profd::SymbolJobs().begin(), profd::SymbolJobs().end());
    jobs.insert(jobs.end(), profd::BinaryJobs().begin(), profd::BinaryJobs().end());
    return profd::WorkerMain(jobs);
  }
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}

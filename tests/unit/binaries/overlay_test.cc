// Files on overlayfs whose inode number in the kernel's records is not the one that stat gives.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <filesystem>

#include "daemon/record/binaries/mapped_file.h"
#include "daemon/record/binaries/recorded_inode.h"
#include "lib/base/file.h"
#include "support/check.h"
#include "support/child.h"
#include "support/paths.h"

namespace profd::test {
namespace {

RecordedInode RecordOf(const std::string& path) {
  return Must(RecordedInodeOf(Must(OpenFile(path, O_RDONLY)).get()));
}

TEST(RecordedInode, IsWhatStatGivesForAPlainFile) {
  const UniqueFd file(memfd_create("plain", MFD_CLOEXEC));
  const FileStamp stamp = Must(FileStamp::Of(file.get()));
  const RecordedInode recorded = Must(RecordedInodeOf(file.get()));
  EXPECT_EQ(makedev(recorded.major, recorded.minor), stamp.device);
  EXPECT_EQ(recorded.inode, stamp.inode);
}

// Where records give the layer's inode, any copy-up makes the two differ. Where they give the
// overlay's, one that breaks a hard link does. So one of these programs differs on any kernel.
class CopiedUp : public testing::Test {
 protected:
  CopiedUp() {
    if (!container_.AwaitOutput("mounted")) throw std::runtime_error(container_.err());
    for (const char* name : {"single", "linked"}) {
      path_ = dir_ / "mounts/root/" + name;
      recorded_ = RecordOf(Inside(path_));
      if (recorded_.inode != StampAt(path_).inode) return;
    }
    throw std::runtime_error("stat and the records agree on both");
  }

  std::string Inside(const std::string& path) const {
    return "/proc/" + std::to_string(container_.pid()) + "/root" + path;
  }
  FileStamp StampAt(const std::string& path) const {
    return Must(FileStamp::Of(Must(OpenFile(Inside(path), O_PATH)).get()));
  }

  // For a process that has ended since it mapped that inode at that path.
  Result<MappedFile> Find(const RecordedInode& file, const std::string& path) const {
    FileUse use{std::make_shared<FileName>(
        FileName{BinaryKind::kFile, path, file.major, file.minor, file.inode, file.generation})};
    use.process.key.pid = INT32_MAX;
    use.process.ancestors = {container_.pid()};
    use.mapped_at = MonotonicNow() + kSecond;
    return FindMappedFile(use);
  }

  TempDir dir_;
  Child container_{{"unshare", "--mount", "sh", "-ec", R"(
      mkdir mounts; mount -t tmpfs none mounts; cd mounts; mkdir lower upper work root
      for name in single linked other library; do echo $name >lower/$name; done; ln lower/linked lower/link
      mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work,index=off none root
      exec 3<root/linked; chmod +x root/single root/linked root/other
      echo mounted; exec sleep 1000)"},
                   dir_.path()};
  std::string path_;
  RecordedInode recorded_;
};

TEST_F(CopiedUp, FileIsFoundByItsPath) {
  const MappedFile found = Must(Find(recorded_, path_));
  EXPECT_EQ(found.stamp, StampAt(path_));
  EXPECT_FALSE(found.rewritten);
}

TEST_F(CopiedUp, FileIsNotMistakenForItsReplacement) {
  std::filesystem::rename(Inside(dir_ / "mounts/root/other"), Inside(path_));
  const Result<MappedFile> found = Find(recorded_, path_);
  ASSERT_FALSE(found.ok());
  EXPECT_EQ(found.error().code, Code::kNotFound);
}

TEST_F(CopiedUp, FileIsNotTakenForTheLowerOneThatIsStillMapped) {
  const std::string library = Inside(dir_ / "mounts/root/library");
  const UniqueFd lower = Must(OpenFile(library, O_RDONLY));
  void* code = mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE, lower.get(), 0);
  const auto start = reinterpret_cast<uint64_t>(code);
  const RecordedInode file = RecordOf(library);
  const FileUse use{std::make_shared<FileName>(FileName{BinaryKind::kFile, "/library", file.major,
                                                        file.minor, file.inode, file.generation}),
                    {{getpid(), 0}, getpid()},
                    start,
                    start + 4096,
                    MonotonicNow()};
  Sleep(30 * kMillisecond);  // File times are coarse.
  OutputOf({"cp", "-p", Inside(dir_ / "mounts/lower/other"), library});
  const Result<MappedFile> found = FindMappedFile(use);
  EXPECT_TRUE(!found.ok() || found->rewritten ||
              Must(ReadFile("/proc/self/fd/" + std::to_string(found->path_fd.get()))) ==
                  "library\n");
  munmap(code, 4096);
}

TEST_F(CopiedUp, FileIsNotMistakenForOneOfAnotherDeviceOrGeneration) {
  RecordedInode other = recorded_;
  other.minor += 1000;
  EXPECT_FALSE(Find(other, path_).ok());
  other = recorded_;
  other.generation += 1;
  EXPECT_FALSE(Find(other, path_).ok());
}

}  // namespace
}  // namespace profd::test

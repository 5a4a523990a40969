// The real disk, with faults, and with a model of what a power cut would leave of it.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <vector>

#include "daemon/keep/history/disk.h"
#include "lib/base/file.h"
#include "support/check.h"
#include "support/footprint.h"

namespace profd::test {

// Nothing is really synced, which keeps the sweeps fast. The model is as harsh as POSIX allows:
// only synced data in synced directories survives, and a failed sync drops what was dirty.
class FaultyDisk final : public Disk {
 public:
  // Fails the nth change from now, counting from 0, and if `lasting` all after it.
  void FailAt(int nth, bool lasting, int number = EIO) {
    const std::lock_guard lock(mutex_);
    countdown_ = nth;
    lasting_ = lasting;
    number_ = number;
  }
  void Heal() { FailAt(-1, false); }
  int faults() const { return faults_; }

  // The filesystem has `total` bytes, of which `foreign` and the files below `root` are taken.
  void SetCapacity(const std::string& root, uint64_t total, uint64_t foreign = 0) {
    const std::lock_guard lock(mutex_);
    space_ = [=] {
      return DiskSpace{total, total - std::min(total, foreign + TreeFootprint(root))};
    };
  }

  std::atomic<bool> stalled = false;

  // Builds in `to` what would be left of `from`.
  void CopyAfterPowerCut(const std::string& from, const std::string& to) {
    const std::lock_guard lock(mutex_);
    Restore(NodeAt(from), to);
  }

  Result<WritableFile> Open(const std::string& path) override {
    PROFD_TRY(Fault("open " + path));
    return Disk::Open(path);
  }

  Status Write(const WritableFile& file, uint64_t offset, std::string_view bytes) override {
    while (stalled) Sleep(kMillisecond);
    Status fault = Fault("write " + file.path);
    if (!fault.ok()) bytes = bytes.substr(0, bytes.size() / 2);
    PROFD_TRY(Disk::Write(file, offset, bytes));
    const std::lock_guard lock(mutex_);
    NodeOf(file).dirty.emplace_back(offset, bytes);
    return fault;
  }

  Status Sync(const WritableFile& file) override {
    Status fault = Fault("sync " + file.path);
    const std::lock_guard lock(mutex_);
    Node& node = NodeOf(file);
    for (const auto& [offset, bytes] : std::exchange(node.dirty, {})) {
      if (!fault.ok()) break;
      node.content.resize(std::max(node.content.size(), offset + bytes.size()));
      node.content.replace(offset, bytes.size(), bytes);
    }
    return fault;
  }

  Status SyncDirectory(const std::string& path) override {
    PROFD_TRY(Fault("sync " + path));
    PROFD_ASSIGN(const auto names, ListDirectory(path));
    const std::lock_guard lock(mutex_);
    Node& node = NodeAt(path);
    node.entries.clear();
    for (const std::string& name : names) node.entries[name] = &NodeAt(JoinPath(path, name));
    return {};
  }

  Status Rename(const std::string& from, const std::string& to) override {
    PROFD_TRY(Fault("rename " + from));
    return Disk::Rename(from, to);
  }

  Status Remove(const std::string& path) override {
    PROFD_TRY(Fault("remove " + path));
    return Disk::Remove(path);
  }

  Result<DiskSpace> Space(const std::string& /*path*/) override {
    const std::lock_guard lock(mutex_);
    return space_();
  }

 private:
  struct Node {
    UniqueFd pin;  // Keeps the inode's number from being reused.
    bool directory = false;
    std::string content;
    std::vector<std::pair<uint64_t, std::string>> dirty;
    std::map<std::string, const Node*> entries;
  };

  Status Fault(const std::string& action) {
    const std::lock_guard lock(mutex_);
    const bool fails = countdown_ == 0;
    if (countdown_ > 0 || (fails && !lasting_)) --countdown_;
    if (!fails) return {};
    ++faults_;
    return SystemError("cannot " + action, number_);
  }

  Node& NodeAt(const std::string& path) {
    UniqueFd pin(open(path.c_str(), O_PATH | O_CLOEXEC));
    struct stat info{};
    fstat(pin.get(), &info);
    Node& node = nodes_[info.st_ino];
    node.pin = std::move(pin);
    node.directory = S_ISDIR(info.st_mode);
    return node;
  }
  Node& NodeOf(const WritableFile& file) {
    return NodeAt("/proc/self/fd/" + std::to_string(file.fd.get()));
  }

  static void Restore(const Node& node, const std::string& path) {
    if (!node.directory) {
      std::ofstream(path) << node.content;
      return;
    }
    std::filesystem::create_directories(path);
    for (const auto& [name, child] : node.entries) Restore(*child, JoinPath(path, name));
  }

  std::mutex mutex_;
  int countdown_ = -1;
  bool lasting_ = false;
  int number_ = EIO;
  std::atomic<int> faults_ = 0;
  std::function<DiskSpace()> space_ = [] { return DiskSpace(); };
  std::map<ino_t, Node> nodes_;
};

}  // namespace profd::test

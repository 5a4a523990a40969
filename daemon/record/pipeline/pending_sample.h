#pragma once

#include <memory>
#include <vector>

#include "daemon/record/buffer/live_wait.h"
#include "daemon/record/pipeline/runtime_tracker.h"
#include "daemon/record/process/kernel_maps.h"
#include "daemon/record/process/process.h"
#include "daemon/record/rings/record.h"

namespace profd {

// A sample copied out of its ring, with the state of its moment, while something is looked up.
class PendingSample {
 public:
  PendingSample(const RawSample& raw, std::shared_ptr<const Thread> its_thread,
                const KernelMaps& its_kernel)
      : sample(raw),
        thread(std::move(its_thread)),
        kernel(its_kernel),
        space_bytes_(thread->process->space.unshared_bytes()) {
    space = thread->process->space;
    const auto views = {&sample.kernel_chain, &sample.user_chain, &sample.registers, &sample.stack};
    size_t size = 0;
    for (const std::string_view* view : views) size += view->size();
    storage_->reserve(size);
    for (std::string_view* view : views) {
      const char* copy = storage_->data() + storage_->size();
      storage_->insert(storage_->end(), view->begin(), view->end());
      *view = {copy, view->size()};
    }
  }
  PendingSample(PendingSample&&) = default;
  PendingSample& operator=(PendingSample&&) = default;

  size_t bytes() const { return sizeof *this + storage_->capacity() + space_bytes_; }
  std::shared_ptr<const void> storage() const { return storage_; }  // What `sample` points into.
  bool awaits_java() const { return runtimes.java && !runtimes.java->done; }
  bool urgent() const { return !awaits_java() || runtimes.java->urgent; }

  RawSample sample;
  std::shared_ptr<LiveWait> wait;  // Null for a CPU sample.
  std::shared_ptr<const Thread> thread;
  AddressSpace space;
  KernelMaps kernel;
  std::shared_ptr<const Cgroup> cgroup;  // Null until /proc has been asked.
  bool awaits_scan = false;
  bool awaits_text = false;  // The scan is to tell what some huge pages hold.
  bool lacks_text = false;   // That scan was given up, because of its user's share.
  bool in_doubt = false;     // Records are missing, so `space` may have another moment's libraries.
  Nanos scanned = kNever;    // Set if `space` is from a scan at this later time.
  std::shared_ptr<Binary> awaits_binary;
  SampleRuntimes runtimes;
  Nanos deadline = kNever;

 private:
  size_t space_bytes_;
  std::shared_ptr<std::vector<char>> storage_ = std::make_shared<std::vector<char>>();
};

}  // namespace profd

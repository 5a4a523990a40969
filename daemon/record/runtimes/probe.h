// The kernel's side of reading runtimes: the program that runs at each sample, and the maps that it
// shares with the wait sampler.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <span>

#include "daemon/record/loader/bpf_object.h"
#include "daemon/record/runtimes/protocol.h"

namespace profd {

// For one thread at a time, apart from ShareMapsWith. No call waits for a process.
class RuntimeProbe {
 public:
  using Output = std::function<void(std::string_view record)>;

  static Result<std::shared_ptr<RuntimeProbe>> Open();
  RuntimeProbe() = default;
  RuntimeProbe(const RuntimeProbe&) = delete;
  ~RuntimeProbe();

  int program() const;
  Status ShareMapsWith(bpf_object& unloaded) const;

  // From then on, the process's samples and waits are looked into.
  Status Publish(int32_t pid, const RuntimeProcess& process);
  void Withdraw(int32_t pid);

  // Gives the records that protocol.h describes.
  void Drain(const Output& output);

  // Has texts sent again.
  void ForgetText(uint64_t key) { sent_[(key >> 32) % kSentSlots] = 0; }
  void ForgetTexts() { std::ranges::fill(sent_, 0); }

 private:
  int MapNamed(const char* name) const;

  BpfObject object_;
  Owned<ring_buffer, ring_buffer__free> ring_;
  std::span<uint64_t> sent_;
  const Output* output_ = nullptr;
};

}  // namespace profd

// How old stored things are. Age counts only the time that profd has run, so neither downtime nor
// the wall clock can make anything expire.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "daemon/keep/history/disk.h"
#include "lib/base/clock.h"
#include "lib/recording/framing.h"

namespace profd {

inline constexpr FileFormat kAgesFormat = {"PROFDAGE", 1};

// Over 70 years, yet sums of a few such ages cannot overflow.
inline constexpr Nanos kGreatestAge = Nanos{1} << 61;

using Ages = std::map<std::string, Nanos>;

std::string EncodeAges(const Ages& ages);
// Fails with NewerFormat or kDataLoss.
Result<Ages> DecodeAges(std::string_view bytes);

// A birth is a time on this run's monotonic clock, as if all earlier runs had led up to this one
// without a gap. Losing the file, or a save, only makes things younger. Thread-safe.
class AgeLedger {
 public:
  AgeLedger(std::string path, Disk& disk, std::function<Nanos()> clock);

  // Fails only for lack of descriptors or memory. Nothing is saved until it has succeeded.
  Status Load();

  // What the ledger does not know was born when this run began.
  Nanos BirthOf(const std::string& key) const;
  void SetBirth(const std::string& key, Nanos time);
  void Forget(const std::string& key);
  void KeepOnly(const std::function<bool(const std::string& key)>& exists);

  // These two are for one thread at a time.
  void Save();
  // Returns when it is next due.
  Nanos SaveIfDue();

 private:
  const std::string path_;
  Disk& disk_;
  const std::function<Nanos()> clock_;
  const Nanos started_;

  Nanos save_due_;
  bool failing_ = false;

  mutable std::mutex mutex_;  // Never held while the disk is used.
  std::map<std::string, Nanos> births_;
  bool writable_ = false;
  bool on_disk_ = false;
};

}  // namespace profd

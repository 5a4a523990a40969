// Decides from readings when one trigger fires.
#pragma once

#include <optional>

#include "daemon/keep/captures/capture_service.h"
#include "daemon/watch/probe.h"

namespace profd {

class Trigger {
 public:
  // `last_fired` carries the cooldown over a restart.
  Trigger(TriggerConfig config, std::optional<Now> last_fired);

  // Keeps the cooldown and the counts.
  void Reconfigure(TriggerConfig config);

  // The capture to make, if it fires.
  std::optional<CaptureRequest> Update(const Reading& reading, Now now);

  const TriggerStatus& status() const { return status_; }

 private:
  bool CoolingDown(Now now) const;
  bool ConditionHolds(const Reading& reading, Nanos now);

  TriggerStatus status_;
  std::optional<Now> last_fired_;
  std::optional<Nanos> last_reading_;
  Nanos above_for_ = 0;
  bool held_ = false;
};

}  // namespace profd

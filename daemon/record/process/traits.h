// What tells a live process from others of its name. It is read from /proc after the fact, so its
// parts are shared, and whoever holds one sees it once it is known. A known part never changes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "lib/base/clock.h"
#include "lib/recording/process_facts.h"

namespace profd {

struct LateName {
  bool known = false;
  std::string text;  // Empty if there turned out to be none.
};

struct Credentials {
  std::optional<uint32_t> uid;
  std::shared_ptr<const LateName> name;  // Set along with `uid`.
  Nanos fixed_since = kNever;            // When it was seen to be unable to change its user.
};

struct Traits {
  Nanos since = 0;  // A reading that began earlier does not apply.
  std::shared_ptr<Credentials> own = std::make_shared<Credentials>();
  // An ancestor's, which count if they were fixed when they were handed down.
  std::shared_ptr<const Credentials> inherited;
  Nanos inherited_at = 0;
  std::shared_ptr<LateName> script;  // Shared across a fork.
  std::string parent_name;
  std::shared_ptr<const LateName> parent_script;  // Null until the parent is known.

  const Credentials* credentials() const;  // Null if the user is unknown.
  ProcessDetails Details() const;

  // How many parts are known. It only grows.
  static constexpr int kParts = 5;
  int KnownParts() const;
};

}  // namespace profd

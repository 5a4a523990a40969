#include "daemon/record/process/traits.h"

namespace profd {

const Credentials* Traits::credentials() const {
  if (own->uid) return own.get();
  return inherited && inherited->fixed_since <= inherited_at ? inherited.get() : nullptr;
}

ProcessDetails Traits::Details() const {
  ProcessDetails details{.script = script->text, .parent_name = parent_name};
  if (const Credentials* user = credentials()) {
    details.uid = user->uid;
    details.user = user->name->text;
  }
  if (parent_script) details.parent_script = parent_script->text;
  return details;
}

int Traits::KnownParts() const {
  const Credentials* user = credentials();
  return (user != nullptr ? 1 + user->name->known : 0) + script->known +
         (parent_script ? 1 + parent_script->known : 0);
}

}  // namespace profd

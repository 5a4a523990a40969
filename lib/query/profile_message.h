// A Profile of one host, to and from the API's message.
#pragma once

#include "lib/base/result.h"
#include "lib/query/profile.h"

namespace profd {

namespace v1 {
class Profile;
}

void WriteProfileMessage(const Profile& profile, v1::Profile& message);

// Checks every index. The host has labels and no name.
Result<Profile> ReadProfileMessage(const v1::Profile& message);

}  // namespace profd

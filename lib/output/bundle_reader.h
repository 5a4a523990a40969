#pragma once

#include "lib/query/kept_recording.h"

namespace profd {

// Reads a bundle's recording into memory. The bundle is untrusted, so whatever is damaged or past
// the limits of bundle_index.h is refused. Queries of the result may run on several threads.
Result<KeptRecording> ReadBundle(int fd);

}  // namespace profd

#pragma once

namespace profd {

// Settings of the whole process. Call it before any thread is started or descriptor opened.
void SetUpProcess();

}  // namespace profd

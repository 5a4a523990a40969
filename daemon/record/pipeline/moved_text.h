// Some programs copy their code to anonymous huge pages, at the addresses that it had in its file.
#pragma once

#include "daemon/record/process/proc_reader.h"

namespace profd {

bool MayHaveMovedText(const ScannedProcess& scan);

// Turns such memory back into a mapping of its file. It takes only what cannot be written, and is
// equal byte for byte to the part of the file that belongs there. What it reads is not kept. It may
// block for as long as the process or the file's mount likes.
void RestoreMovedText(const SystemRoots& roots, ScannedProcess& scan);

}  // namespace profd

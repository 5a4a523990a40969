#pragma once

#include <memory>
#include <string>

#include "daemon/keep/captures/capture.h"
#include "daemon/keep/symbols/symbol_store.h"
#include "lib/symbols/symbolizer.h"

namespace profd {

// Names a capture's frames from the tables in its `directory`. Without a store it names none.
inline std::unique_ptr<Symbolizer> CaptureSymbolizer(SymbolStore* symbols, const Capture& capture,
                                                     const std::string& directory) {
  if (symbols != nullptr) return symbols->NewSymbolizer(capture.boot_id, directory);
  return std::make_unique<Symbolizer>(capture.boot_id, [](const auto&) { return nullptr; });
}

}  // namespace profd

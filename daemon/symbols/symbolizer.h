// Names the frames of one export.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "buffer/dictionary.h"

namespace profd {

class SymbolTable;

// A table by its key (symbols/table_key.h), or null.
using TableLoader = std::function<std::shared_ptr<const SymbolTable>(const std::string& key)>;

// JIT code, whose names belong to the process. Any other frame has one name in all processes.
bool NameDependsOnProcess(const StoredBinary& binary);

// "libc.so.6", "[kernel]", "[ext4]", "[vdso]", "[jit]" or "[unknown]". Raw bytes.
std::string BinaryLabel(const StoredBinary& binary);

struct FrameName {
  std::string text;    // Demangled; `binary+0xoffset` if unknown. Raw bytes: see Printable.
  bool known = false;  // Whether it is a function's name.
  // The frame offsets that have this name too, with 1 taken off a return address. May be empty.
  uint64_t same_from = 0;
  uint64_t same_until = 0;
};

// Holds a bounded cache of tables. For one thread and one boot; from SymbolStore::NewSymbolizer.
class Symbolizer {
 public:
  Symbolizer(std::string boot_id, TableLoader loader,
             std::function<bool(const std::string& key)> being_read = {});
  Symbolizer(const Symbolizer&) = delete;
  ~Symbolizer();

  // About a microsecond, so cache it per frame. `return_address` is false for the first kernel
  // frame and the first user frame of a stack, and true for their callers.
  FrameName Name(const Dictionary& dictionary, const Frame& frame, const StoredProcess& process,
                 bool return_address);

  // The key of the table that names the binary's code, or empty if there is none.
  std::string KeyOf(const StoredBinary& binary, const StoredProcess& process);
  std::shared_ptr<const SymbolTable> Table(const std::string& key);

  // For the user, if a table was asked for and not ready in time. Otherwise empty.
  std::string Warning() const;

  const std::string& boot_id() const { return boot_id_; }

 private:
  struct Cache;

  std::string boot_id_;
  TableLoader loader_;
  std::function<bool(const std::string&)> being_read_;
  bool late_ = false;
  std::unique_ptr<Cache> cache_;
};

}  // namespace profd

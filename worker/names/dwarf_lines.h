// Source lines and inlined functions from DWARF, for a few addresses. For the worker only.
#pragma once

#include <elfutils/libdw.h>

#include <map>
#include <memory>

#include "lib/symbols/line_table.h"
#include "worker/elf/elf_file.h"

namespace profd {

class DwarfFile {
 public:
  // Null if the file, which must outlive the result, has no DWARF that can be read.
  static std::unique_ptr<DwarfFile> Open(const ElfFile& file);
  ~DwarfFile() { dwarf_end(dwarf_); }

  // For the file into which dwz has moved what several binaries share.
  void UseSupplement(const DwarfFile& supplement) { dwarf_setalt(dwarf_, supplement.dwarf_); }

  // `offsets` are by address, and are what the table gets.
  LineTable LinesAt(const std::map<uint64_t, uint64_t>& offsets) const;

 private:
  void UnpackZstd(const ElfFile& file);

  std::deque<std::string> unpacked_;
  Dwarf* dwarf_ = nullptr;
};

}  // namespace profd

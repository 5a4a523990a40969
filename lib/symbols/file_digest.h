// The digest of an Identity. It parses nothing, so profctl can check a file against one.
#pragma once

#include <elf.h>

#include <span>
#include <string>
#include <string_view>

namespace profd {

struct NamedSection {
  std::string_view name;
  Elf64_Shdr header{};
};

std::string FileDigest(std::string_view file, std::span<const Elf64_Phdr> segments,
                       std::span<const NamedSection> sections);

}  // namespace profd

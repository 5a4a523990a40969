#pragma once

#include <string>

namespace profd {

// Where the kernel's own filesystems are. Tests point these at trees of their own.
struct SystemRoots {
  std::string proc = "/proc";
  std::string sys = "/sys";
  std::string host;  // Prefix for what a sandbox may hide or replace: see host_path.h.
};

}  // namespace profd

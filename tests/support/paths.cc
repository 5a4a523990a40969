#include "support/paths.h"

#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>

namespace profd::test {
namespace fs = std::filesystem;

std::string BuildPath(std::string_view relative) { return fs::path(PROFD_BUILD_DIR) / relative; }
std::string SourcePath(std::string_view relative) { return fs::path(PROFD_SOURCE_DIR) / relative; }
std::string WorkloadPath(std::string_view name) { return fs::path(BuildPath("workloads")) / name; }

TempDir::TempDir() : path_(fs::temp_directory_path() / "profd-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot create " + path_);
  chmod(path_.c_str(), 0755);
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string TempDir::Write(std::string_view name, std::string_view content) const {
  const fs::path file = *this / name;
  fs::create_directories(file.parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

std::string TempDir::Copy(const std::string& source, std::string_view name) const {
  const fs::path file = *this / name;
  fs::create_directories(file.parent_path());
  fs::copy_file(source, file, fs::copy_options::overwrite_existing);
  return file;
}

}  // namespace profd::test

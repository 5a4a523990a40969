#pragma once

#include <string>
#include <string_view>

namespace profd::test {

std::string BuildPath(std::string_view relative);   // "bin/profd"
std::string SourcePath(std::string_view relative);  // "config/profd.toml"
std::string WorkloadPath(std::string_view name);    // A program from tests/workloads.

// A fresh directory that others can enter, removed with its content.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  ~TempDir();

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }

  // Creates the file and its parents, and returns its path.
  std::string Write(std::string_view name, std::string_view content) const;
  std::string Copy(const std::string& source, std::string_view name) const;

 private:
  std::string path_;
};

}  // namespace profd::test

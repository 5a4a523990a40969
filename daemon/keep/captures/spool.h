// A temporary directory for the files that captures.command gets, which cannot enter the state
// directory. The directory stays the daemon's, so the command can plant nothing in it.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>

#include "lib/base/sink.h"

namespace profd {

// How the paths of one daemon's spools start. An empty `directory` is $TMPDIR or /tmp.
std::string SpoolPrefix(const std::string& directory, const std::string& state_dir);

// Removes what a killed daemon left.
void RemoveStaleSpools(const std::string& prefix);

class Spool {
 public:
  static Result<std::unique_ptr<Spool>> Create(const std::string& prefix, uid_t reader);
  Spool(std::string path, uid_t reader) : path_(std::move(path)), reader_(reader) {}
  Spool(const Spool&) = delete;
  ~Spool();

  // Makes a file that only the reader can read, and returns its path.
  Result<std::string> Add(const std::string& name, const std::function<Status(Sink&)>& write);

 private:
  std::string path_;
  uid_t reader_;
};

}  // namespace profd

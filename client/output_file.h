#pragma once

#include <memory>
#include <string>

#include "client/signals.h"
#include "lib/base/sink.h"
#include "lib/base/unique_fd.h"

namespace profd::client {

inline constexpr std::string_view kStandardOutput = "-";

// A file of mode 0600 that appears whole at Commit, or not at all. Standard output, pipes and
// devices are written in place.
class OutputFile final : public Sink {
 public:
  enum class Earlier { kReplace, kRename };

  // A file with no name vanishes even at SIGKILL. Where the file system has none, as on NFS, a
  // hidden name stands in.
  enum class Staging { kUnnamedIfPossible, kHiddenName };

  static Result<std::unique_ptr<OutputFile>> Create(Signals& signals, std::string path,
                                                    Earlier earlier,
                                                    Staging staging = Staging::kUnnamedIfPossible);
  ~OutputFile() override;

  Status Write(std::string_view bytes) override;
  Status Commit();

  std::string name() const { return path_ == kStandardOutput ? "standard output" : path_; }
  bool in_place() const { return in_place_; }
  bool IsTerminal() const;

  // After Commit, the new name of the file that was there; empty if none was renamed.
  const std::string& earlier_renamed_to() const { return earlier_renamed_to_; }

 private:
  OutputFile(Signals& signals, std::string path, Earlier earlier);

  Status Open(Staging staging);
  Status Stage(Staging staging);
  Status NameUnnamedFile();
  Status RenameEarlier();
  Status MoveIntoPlace();
  Error Failure(int number) const;

  Signals& signals_;
  std::string path_;
  Earlier earlier_;
  UniqueFd fd_;
  bool in_place_ = false;
  size_t unsynced_bytes_ = 0;
  std::string hidden_path_;
  std::string earlier_renamed_to_;
};

}  // namespace profd::client

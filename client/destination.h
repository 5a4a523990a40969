// Where a download goes, and in what format.
#pragma once

#include <memory>
#include <string>

#include "client/command.h"
#include "client/output_file.h"
#include "profd/v1/snapshot.pb.h"

namespace profd::client {

struct Destination {
  std::string path;  // "{host}" in it stands for each host's name.
  v1::Format format = v1::FORMAT_PERF;
  OutputFile::Earlier earlier = OutputFile::Earlier::kReplace;
  bool merged = false;  // One file for many hosts.
  bool fill_buildid_cache = false;

  std::string PathFor(const std::string& host) const;
  Result<std::unique_ptr<OutputFile>> Open(Signals& signals, const std::string& host) const;
};

OptionGroup OutputOptions();

Result<Destination> ChooseDestination(const Arguments& arguments, bool many_hosts);

}  // namespace profd::client

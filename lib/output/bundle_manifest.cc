#include "lib/output/bundle_manifest.h"

#include <nlohmann/json.hpp>

#include "lib/base/rfc3339.h"
#include "lib/base/text.h"
#include "lib/base/version.h"
#include "lib/output/bundle_index.h"
#include "lib/output/coverage_json.h"
#include "lib/output/message_json.h"

namespace profd {
namespace {

using ManifestJson = nlohmann::ordered_json;

ManifestJson DescribeHost(const HostInfo& host) {
  return {{"hostname", Printable(host.hostname)},
          {"boot_id", Printable(host.boot_id)},
          {"kernel_release", Printable(host.kernel_release)},
          {"kernel_build_id", ToHex(host.kernel_build_id)},
          {"architecture", Printable(host.architecture)},
          {"cpu_model", Printable(host.cpu_model)},
          {"cpus_online", host.cpus_online}};
}

// With the names of the API's fields, and only those that select anything.
ManifestJson FilterJson(const Filter& filter) {
  ManifestJson lists = ManifestJson::object();
  const auto add_names = [&](const char* field, const std::vector<std::string>& names) {
    for (const std::string& name : names) lists[field].push_back(Printable(name));
  };
  if (!filter.pids.empty()) lists["pids"] = filter.pids;
  add_names("comms", filter.comms);
  add_names("cgroups", filter.cgroups);
  add_names("units", filter.units);
  add_names("containers", filter.containers);
  add_names("pods", filter.pods);
  if (!filter.cpus.empty()) lists["cpus"] = filter.cpus;
  add_names("events", filter.events);
  if (!filter.tids.empty()) lists["tids"] = filter.tids;
  add_names("users", filter.users);
  add_names("functions", filter.functions);
  for (const WaitReason reason : filter.reasons) lists["reasons"].push_back(NameOf(reason));
  if (filter.MeasuresThreadTime())
    lists["measure"] = filter.measure == Measure::kWall ? "MEASURE_WALL" : "MEASURE_WAITS";
  if (filter.no_kernel) lists["no_kernel"] = true;
  if (filter.inlined) lists["inlined"] = true;
  if (filter.command != 0) lists["only_command"] = true;
  for (const Filter& wider : filter.within) lists["within"].push_back(FilterJson(wider));
  return lists;
}

ManifestJson DescribeBinary(const BundledBinary& binary) {
  constexpr const char* kKinds[] = {"unknown", "file",          "jit",          "vdso",
                                    "kernel",  "kernel_module", "kernel_symbol"};
  return {{"kind", kKinds[static_cast<size_t>(binary.kind)]},
          {"path", Printable(binary.path)},
          {"build_id", ToHex(binary.build_id)},
          {"derived_build_id", binary.derived_build_id},
          {"perf_build_id", ToHex(binary.perf_build_id)},
          {"symbols", binary.symbols},
          {"file", binary.file}};
}

}  // namespace

std::string BundleManifest(const Window& window, const WindowFacts& facts,
                           const ExportRequest& request, const BundleContents& contents) {
  ManifestJson manifest = {
      {"version", kBundleFormat.version},
      {"profd_version", Version()},
      {"usage", "perf --buildid-dir .debug report"},
      {"start", Rfc3339(window.begin + window.wall_offset)},
      {"end", Rfc3339(window.end + window.wall_offset)},
      {"samples", contents.samples},
      {"capture_id", Printable(request.capture_id)},
      {"note", Printable(request.note)},
      {"filter", FilterJson(request.filter)},
      {"warnings", contents.warnings},
      {"findings", FindingsJson(contents.findings)},
      {"events", ManifestJson::array()},
      {"labels", ManifestJson::object()},
      {"host", DescribeHost(facts.host)},
      {"coverage", CoverageJson(facts.held_begin, facts.held_end, facts.holes, window.wall_offset)},
      {"binaries", ManifestJson::array()}};
  for (const EventInfo& event : facts.events) manifest["events"].push_back(Printable(event.name));
  for (const auto& [key, value] : request.labels)
    manifest["labels"][Printable(key)] = Printable(value);
  for (const BundledBinary& binary : contents.binaries)
    manifest["binaries"].push_back(DescribeBinary(binary));
  return manifest.dump(2) + "\n";
}

}  // namespace profd

#include "client/destination.h"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>

#include "lib/base/text.h"
#include "lib/base/typed_text.h"

namespace profd::client {
namespace {

constexpr std::string_view kHostMark = "{host}";

struct FormatName {
  std::string_view name;
  std::string_view extension;
  v1::Format format;
};

constexpr FormatName kFormatNames[] = {{"perf", ".data", v1::FORMAT_PERF},
                                       {"pprof", ".pb.gz", v1::FORMAT_PPROF},
                                       {"folded", ".folded", v1::FORMAT_FOLDED},
                                       {"html", ".html", v1::FORMAT_HTML},
                                       {"bundle", ".tar.zst", v1::FORMAT_BUNDLE}};
constexpr FormatName kOtherSpellings[] = {{"pprof", ".pprof", v1::FORMAT_PPROF},
                                          {"html", ".htm", v1::FORMAT_HTML}};
// Endings of formats that profctl does not write.
constexpr std::string_view kForeignEndings =
    ".svg .png .jpg .jpeg .gif .pdf .json .txt .csv .tsv .xml .yaml .yml .md .dot .pb .jfr "
    ".collapsed .speedscope .cpuprofile .gz .tgz .tar .zip .zst .xz .bz2";

const FormatName* FormatByExtension(std::string_view path) {
  const std::string normal = NormalizeTyped(path);
  for (const FormatName& format : kFormatNames) {
    if (normal.ends_with(format.extension)) return &format;
  }
  for (const FormatName& format : kOtherSpellings) {
    if (normal.ends_with(format.extension)) return &format;
  }
  return nullptr;
}

Result<FormatName> ChooseFormat(const Arguments& arguments, std::string_view path) {
  const FormatName* implied = FormatByExtension(path);
  if (implied != nullptr && !arguments.Has("--format")) return *implied;
  for (const std::string_view ending : Split(kForeignEndings, ' ')) {
    if (arguments.Has("--format") || !NormalizeTyped(path).ends_with(ending)) continue;
    return UsageError(fmt::format(
        "-o: profctl writes no {} files. End the name in .html for a flame graph, or in .data, "
        ".pb.gz, .folded or .tar.zst; or keep the name and give --format",
        ending));
  }
  std::vector<std::string> names;
  for (const FormatName& format : kFormatNames) names.emplace_back(format.name);
  PROFD_ASSIGN(const size_t index, arguments.Choice("--format", names));
  return kFormatNames[index];
}

mode_t TypeOfFile(const std::string& path) {
  struct stat file{};
  return stat(path.c_str(), &file) == 0 ? file.st_mode & S_IFMT : 0;
}

}  // namespace

OptionGroup OutputOptions() {
  return {"Output",
          {{"-o,--output", "FILE", "A file, a directory, or - for standard output [perf.data]"},
           {"--format", "F", "perf, pprof, folded, html or bundle [by FILE's extension]"},
           {"--strict", "", "Exit with 4 if samples or names are missing"},
           {"--no-buildid-cache", "", "Add nothing to perf's build-id cache, ~/.debug"}}};
}

Result<Destination> ChooseDestination(const Arguments& arguments, bool many_hosts) {
  std::string path = arguments.Text("--output");
  if (arguments.Has("--output") && path.empty()) return UsageError("-o is empty; name a file");
  if (path == "/dev/stdout") path = kStandardOutput;
  const mode_t type = path == kStandardOutput ? S_IFIFO : TypeOfFile(path);
  if (type == S_IFDIR && !path.ends_with('/')) path += '/';
  const bool is_directory = path.ends_with('/');
  PROFD_ASSIGN(const FormatName format, ChooseFormat(arguments, path));

  Destination destination{.format = format.format};
  destination.fill_buildid_cache =
      format.format == v1::FORMAT_PERF && !arguments.Has("--no-buildid-cache");
  if (format.format == v1::FORMAT_PERF && type == S_IFIFO)
    destination.format = v1::FORMAT_PERF_PIPE;
  if (path.empty() || is_directory) {
    path += "perf" + std::string(format.extension);
    destination.earlier = OutputFile::Earlier::kRename;
  }
  if (many_hosts && path.find(kHostMark) == path.npos) {
    const bool can_merge = format.format == v1::FORMAT_PPROF || format.format == v1::FORMAT_FOLDED;
    if (can_merge && !is_directory) {
      destination.merged = true;
    } else if (type == S_IFIFO || type == S_IFCHR) {
      return UsageError(
          "only pprof and folded merge hosts into one stream; give -o a directory or a file's "
          "name");
    } else {
      const FormatName* named = FormatByExtension(path);
      path.insert(path.size() - (named != nullptr ? named->extension.size() : 0),
                  "." + std::string(kHostMark));
    }
  }
  destination.path = path;
  return destination;
}

std::string Destination::PathFor(const std::string& host) const {
  // scp and tar take a colon for the end of a host's name.
  const std::string name =
      absl::StrReplaceAll(std::string(BaseName(host)), {{"[", ""}, {"]", ""}, {":", "_"}});
  return absl::StrReplaceAll(path, {{std::string(kHostMark), name}});
}

Result<std::unique_ptr<OutputFile>> Destination::Open(Signals& signals,
                                                      const std::string& host) const {
  PROFD_ASSIGN(auto file, OutputFile::Create(signals, PathFor(host), earlier));
  if (file->IsTerminal() && format != v1::FORMAT_FOLDED && format != v1::FORMAT_HTML) {
    return UsageError(
        "will not write binary data to a terminal; pipe it to `perf report -i -`, name a file with "
        "-o, or use --format folded");
  }
  return file;
}

}  // namespace profd::client

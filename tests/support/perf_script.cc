#include "support/perf_script.h"

#include <algorithm>
#include <optional>
#include <stdexcept>

#include "lib/base/text.h"

namespace profd::test {
namespace {

std::string TakeLastWord(std::string_view& text) {
  text = text.substr(0, text.find_last_not_of(' ') + 1);
  const size_t start = text.rfind(' ') + 1;
  std::string word(text.substr(start));
  text = text.substr(0, start);
  return word;
}

// "comm pid/tid [cpu] seconds.nanos: period event:", read from the right since comm has spaces.
std::optional<ScriptSample> ParseHeading(std::string_view line) {
  ScriptSample sample;
  sample.event = TakeLastWord(line);
  const std::string period = TakeLastWord(line);
  const std::string time = TakeLastWord(line);
  const std::string cpu = TakeLastWord(line);
  const std::string ids = TakeLastWord(line);
  if (!sample.event.ends_with(':') || !cpu.starts_with('[')) return std::nullopt;
  sample.event.pop_back();
  sample.period = std::stoull(period);
  sample.time = std::stoll(time) * kSecond + std::stoll(time.substr(time.find('.') + 1));
  sample.cpu = std::stoi(cpu.substr(1));
  sample.pid = std::stoi(ids);
  sample.tid = std::stoi(ids.substr(ids.find('/') + 1));
  sample.comm = Trim(line);
  return sample;
}

// "\taddress symbol (binary)"
ScriptFrame ParseFrame(std::string_view line) {
  ScriptFrame frame;
  frame.address = ParseInteger<uint64_t>(TakeWord(line), 16).value_or(0);
  const size_t open = std::min(line.find(" (/"), line.find(" (["));
  const size_t split = open != std::string_view::npos ? open : line.rfind(" (");
  frame.symbol = Trim(line.substr(0, split));
  frame.binary = line.substr(split + 2, line.size() - split - 3);
  return frame;
}

}  // namespace

bool ScriptSample::HasSymbol(const std::string& symbol) const {
  return std::ranges::any_of(frames, [&](const auto& frame) { return frame.symbol == symbol; });
}

Argv Perf(const std::string& file, const Argv& arguments) {
  return Argv{"env", "HOME=" + file.substr(0, file.rfind('/')), "DEBUGINFOD_URLS=", "perf"} +
         arguments + Argv{"-i", file};
}

std::vector<ScriptSample> PerfScript(const std::string& file, const Argv& arguments) {
  const std::string text =
      OutputOf(Perf(file, Argv{"script", "--ns", "--no-inline", "--max-stack", "2048", "-F",
                               "comm,pid,tid,cpu,time,period,event,ip,sym,dso"} +
                              arguments));
  std::vector<ScriptSample> samples;
  for (const std::string_view line : Split(text, '\n')) {
    if (line.starts_with('\t') && !samples.empty()) {
      samples.back().frames.push_back(ParseFrame(line));
    } else if (auto sample = ParseHeading(line)) {
      samples.push_back(std::move(*sample));
    }
  }
  return samples;
}

std::vector<ScriptSample> SamplesOf(const std::vector<ScriptSample>& samples, int pid) {
  std::vector<ScriptSample> chosen;
  for (const ScriptSample& sample : samples) {
    if (sample.pid == pid) chosen.push_back(sample);
  }
  return chosen;
}

}  // namespace profd::test

#include "daemon/config/value_types.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "lib/base/cpu_list.h"
#include "lib/base/host_port.h"
#include "lib/base/text.h"
#include "lib/base/typed_text.h"
#include "lib/base/units.h"
#include "lib/recording/event_names.h"

namespace profd {
namespace {

using Kind = SettingValue::Kind;

template <typename... Args>
Error Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return {Code::kInvalidArgument, Printable(fmt::format(format, std::forward<Args>(args)...))};
}

Result<std::string> Scalar(const SettingValue& value) {
  if (value.kind == Kind::kText || value.kind == Kind::kDecimal) return value.text;
  if (value.kind == Kind::kOther) return Invalid("put the value in quotes");
  return Invalid("takes one value, not a {}", value.kind == Kind::kList ? "list" : "table");
}

Result<std::string> Text(const SettingValue& value) {
  if (value.kind == Kind::kDecimal) return Invalid("takes text; put the value in quotes");
  PROFD_ASSIGN(const std::string text, Scalar(value));
  const std::string trimmed(Trim(text));
  if (Printable(trimmed) != trimmed) {
    return Invalid("\"{}\" has a control character or is not UTF-8", trimmed);
  }
  return trimmed;
}

// A list, or one text with commas.
Result<Words> List(const SettingValue& value) {
  if (value.kind != Kind::kList && value.kind != Kind::kText) {
    return Invalid("takes a list of texts, such as [\"a\", \"b\"]");
  }
  Words items = value.list;
  for (const std::string_view item : Split(Trim(value.text), ',')) items.emplace_back(item);
  for (std::string& item : items) {
    PROFD_ASSIGN(item, Text({.text = item}));
    if (item.empty()) return Invalid("has an empty item");
  }
  return items;
}

std::string PrintList(const Words& items) {
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : ", ") + QuoteToml(item);
  return "[" + text + "]";
}

using NamedUnit = std::pair<uint64_t, std::string_view>;

// In the largest unit that loses nothing.
std::string Exact(uint64_t amount, std::initializer_list<NamedUnit> units) {
  for (const auto& [size, name] : units) {
    if (amount >= size && amount % size == 0) return fmt::format("{}{}", amount / size, name);
  }
  return "0";
}

std::string ExactDuration(Nanos duration) {
  if (duration == kDay) return "24h";
  if (duration == 0) return "0s";
  return Exact(
      duration,
      {{kDay, "d"}, {kHour, "h"}, {kMinute, "m"}, {kSecond, "s"}, {kMillisecond, "ms"}, {1, "ns"}});
}

std::string ExactSize(uint64_t bytes) {
  return Exact(bytes, {{kGiB, "GiB"}, {kMiB, "MiB"}, {kKiB, "KiB"}, {1, "B"}});
}

bool MeansOff(std::string_view text) {
  const std::string word = NormalizeTyped(text);
  return word == "off" || word == "false" || word == "no" || word == "none";
}

Error TooSmall(std::string_view text, const std::string& least, std::string_view zero) {
  return Invalid("\"{}\" is too small; the least is {}{}{}", Trim(text), least,
                 zero.empty() ? "" : ", or 0 for ", zero);
}

}  // namespace

std::string QuoteToml(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (static_cast<uint8_t>(c) < 0x20 || c == 0x7f) {
      quoted += fmt::format("\\u{:04x}", static_cast<int>(c));
      continue;
    }
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

ValueType<bool> BooleanType() {
  return {[](const SettingValue& value) -> Result<bool> {
            PROFD_ASSIGN(const std::string text, Scalar(value));
            const std::string word = NormalizeTyped(text);
            if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
            if (MeansOff(word) || word == "0") return false;
            return Invalid("\"{}\" is neither true nor false", text);
          },
          [](bool value) { return value ? "true" : "false"; }};
}

ValueType<uint32_t> IntegerType(uint32_t least, uint32_t most) {
  return {[=](const SettingValue& value) -> Result<uint32_t> {
            PROFD_ASSIGN(const std::string text, Scalar(value));
            const auto number = ParseInteger<uint32_t>(Trim(text));
            if (number && *number >= least && *number <= most) return *number;
            return Invalid("\"{}\" is not a whole number from {} to {}", text, least, most);
          },
          [](uint32_t value) { return std::to_string(value); }};
}

ValueType<double> PercentType() {
  return {[](const SettingValue& value) -> Result<double> {
            PROFD_ASSIGN(const std::string text, Scalar(value));
            std::string_view digits = Trim(text);
            if (digits.ends_with('%')) digits = Trim(digits.substr(0, digits.size() - 1));
            double percent = -1;
            const char* end = digits.data() + digits.size();
            if (std::from_chars(digits.data(), end, percent).ptr == end && percent >= 0 &&
                percent <= 100) {
              return percent;
            }
            return Invalid("\"{}\" is not a percentage from 0 to 100", text);
          },
          [](double value) { return fmt::format("{}", value); }};
}

ValueType<Nanos> DurationType(Nanos least, Nanos most, std::string_view zero) {
  return {[=](const SettingValue& value) -> Result<Nanos> {
            PROFD_ASSIGN(const std::string text, Scalar(value));
            if (zero == "off" && MeansOff(text)) return 0;
            PROFD_ASSIGN(const Nanos duration, ParseDuration(text));
            if (duration < least && (duration != 0 || zero.empty())) {
              return TooSmall(text, ExactDuration(least), zero);
            }
            if (duration > most) {
              return Invalid("\"{}\" is too long; the most is {}", text, ExactDuration(most));
            }
            return duration;
          },
          [](Nanos value) { return QuoteToml(ExactDuration(value)); }};
}

ValueType<uint64_t> SizeType(uint64_t least, std::string_view zero) {
  return {[=](const SettingValue& value) -> Result<uint64_t> {
            PROFD_ASSIGN(const std::string text, Scalar(value));
            if (zero == "off" && MeansOff(text)) return uint64_t{0};
            PROFD_ASSIGN(const uint64_t bytes, ParseSize(text));
            if (bytes < least && (bytes != 0 || zero.empty())) {
              return TooSmall(text, ExactSize(least), zero);
            }
            return bytes;
          },
          [](uint64_t value) { return QuoteToml(ExactSize(value)); }};
}

ValueType<uint64_t> AutoSizeType(uint64_t least) {
  return {[=](const SettingValue& value) -> Result<uint64_t> {
            if (NormalizeTyped(value.text) == "auto") return uint64_t{0};
            return SizeType(least, "auto").parse(value);
          },
          [](uint64_t value) { return QuoteToml(value == 0 ? "auto" : ExactSize(value)); }};
}

ValueType<uint32_t> StackSizeType() {
  return {[](const SettingValue& value) -> Result<uint32_t> {
            // The kernel takes a multiple of 8 that fits in 16 bits.
            constexpr uint64_t kMost = 65528;
            PROFD_ASSIGN(const uint64_t bytes, SizeType(64).parse(value));
            if (bytes > 64 * kKiB) {
              return Invalid("\"{}\" is more than the kernel's limit of 64KiB", value.text);
            }
            if (bytes % 8 != 0) {
              return Invalid("\"{}\" is not a multiple of 8 bytes; use {}", value.text,
                             bytes / 8 * 8);
            }
            return static_cast<uint32_t>(std::min(bytes, kMost));
          },
          [](uint32_t value) { return QuoteToml(ExactSize(value)); }};
}

ValueType<std::string> TextType() { return {Text, QuoteToml}; }

ValueType<std::string> RequiredTextType(size_t most_bytes) {
  return {[=](const SettingValue& value) -> Result<std::string> {
            PROFD_ASSIGN(std::string text, Text(value));
            if (text.empty()) return Invalid("cannot be empty");
            if (text.size() > most_bytes) {
              return Invalid("is {} bytes long; the limit is {}", text.size(), most_bytes);
            }
            return text;
          },
          QuoteToml};
}

ValueType<std::string> ListenAddressType() {
  return {[](const SettingValue& value) -> Result<std::string> {
            PROFD_ASSIGN(const std::string text, Text(value));
            if (text.empty() || MeansOff(text)) return std::string();
            const bool any_host = text.starts_with(':') && text.rfind(':') == 0;
            PROFD_ASSIGN(const HostPort address, ParseHostPort(any_host ? "0.0.0.0" + text : text));
            return address.ToString();
          },
          QuoteToml};
}

ValueType<std::string> CgroupType() {
  return {[](const SettingValue& value) -> Result<std::string> {
            PROFD_ASSIGN(const std::string text, Text(value));
            std::string_view rest = text;
            TakePrefix(rest, "/sys/fs/cgroup/");
            std::string path;
            for (const std::string_view part : Split(rest, '/')) {
              if (part == "." || part == "..") {
                return Invalid("\"{}\" is not a path such as /system.slice/api.service", text);
              }
              path += "/" + std::string(part);
            }
            return path;
          },
          QuoteToml};
}

ValueType<size_t> ChoiceType(Words names) {
  return {[=](const SettingValue& value) -> Result<size_t> {
            PROFD_ASSIGN(const std::string text, Scalar(value));
            std::string word = NormalizeTyped(text);
            std::ranges::replace(word, '-', '_');
            const auto found = std::ranges::find(names, word);
            if (found != names.end()) return static_cast<size_t>(found - names.begin());
            return Invalid("\"{}\" is not one of {}; the nearest is \"{}\"", text, PrintList(names),
                           NearestName(word, names));
          },
          [=](size_t index) { return QuoteToml(names.at(index)); }};
}

ValueType<Words> ChoicesType(const Words& names) {
  return {[=](const SettingValue& value) -> Result<Words> {
            PROFD_ASSIGN(const Words items, List(value));
            std::set<size_t> indexes;
            for (const std::string& item : items) {
              PROFD_ASSIGN(const size_t index, ChoiceType(names).parse({.text = item}));
              indexes.insert(index);
            }
            Words chosen;
            for (const size_t index : indexes) chosen.push_back(names[index]);
            return chosen;
          },
          PrintList};
}

ValueType<Words> NamesType() { return {List, PrintList}; }

ValueType<Words> UrlsType() {
  return {
      [](const SettingValue& value) -> Result<Words> {
        PROFD_ASSIGN(const Words items, List(value));
        Words urls;
        // DEBUGINFOD_URLS, which people paste, has spaces between them.
        for (std::string_view item : items) {
          for (std::string_view url; !(url = TakeWord(item)).empty();) urls.emplace_back(url);
        }
        for (const std::string& url : urls) {
          const size_t host = url.starts_with("http://") ? 7 : url.starts_with("https://") ? 8 : 0;
          if (host == 0 || host == url.size()) {
            return Invalid("\"{}\" is not a URL such as \"https://debuginfod.example.com\"", url);
          }
        }
        return urls;
      },
      PrintList};
}

ValueType<Words> HostsType() {
  return {[](const SettingValue& value) -> Result<Words> {
            PROFD_ASSIGN(Words hosts, List(value));
            for (const std::string& host : hosts) PROFD_TRY(ParseHostPort(host));
            return hosts;
          },
          PrintList};
}

ValueType<Words> EventsType() {
  return {[](const SettingValue& value) -> Result<Words> {
            PROFD_ASSIGN(const Words names, List(value));
            if (names.empty()) return Invalid("needs an event, such as \"cpu-clock\"");
            Words events;
            for (const std::string& name : names) {
              const EventName* event = FindEvent(NormalizeTyped(name));
              if (event == nullptr) {
                Words known;
                for (const EventName& each : kEventNames) known.emplace_back(each.name);
                return Invalid(
                    "\"{}\" is not one of perf's generic software and hardware events; the nearest "
                    "is \"{}\"",
                    name, NearestName(name, known));
              }
              if (std::ranges::count(events, event->name) > 0) {
                return Invalid("names {} twice", event->name);
              }
              events.emplace_back(event->name);
            }
            return events;
          },
          PrintList};
}

ValueType<Words> CommandType() {
  return {[](const SettingValue& value) -> Result<Words> {
            if (value.kind == Kind::kList) {
              for (const std::string& word : value.list) {
                if (word.find('\0') != std::string::npos) return Invalid("has a NUL character");
              }
              if (!value.list.empty() && value.list[0].empty()) return Invalid("names no program");
              return value.list;
            }
            if (value.kind != Kind::kText ||
                value.text.find_first_of("\"'\\|&;<>$`*") != std::string::npos) {
              return Invalid(
                  "runs without a shell; write a list, such as [\"/bin/sh\", \"-c\", \"...\"]");
            }
            PROFD_ASSIGN(const std::string text, Text(value));
            const std::vector<std::string_view> words = Split(text, ' ');
            return Words(words.begin(), words.end());
          },
          PrintList};
}

ValueType<CpuChoice> CpusType() {
  return {[](const SettingValue& value) -> Result<CpuChoice> {
            const std::string word = NormalizeTyped(value.text);
            if (word == "auto" || word == "all") return CpuChoice{.all = word == "all"};
            PROFD_ASSIGN(const Words ranges, List(value));
            if (ranges.empty()) return Invalid(R"(needs "auto", "all" or a list such as "0-3,8")");
            std::string text;
            for (const std::string& range : ranges) text += range + ",";
            const auto cpus = ParseCpuList(text);
            if (!cpus.ok()) return Invalid(R"({}, or "auto" or "all")", cpus.error().message);
            return CpuChoice{*cpus};
          },
          [](const CpuChoice& choice) {
            if (choice.cpus.empty()) return QuoteToml(choice.all ? "all" : "auto");
            return QuoteToml(FormatCpuList(choice.cpus));
          }};
}

}  // namespace profd

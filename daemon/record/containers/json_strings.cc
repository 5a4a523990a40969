#include "daemon/record/containers/json_strings.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

namespace profd {
namespace {

constexpr size_t kDeepest = 32;

using Visit = std::function<void(JsonPlace, const std::string&)>;

class StringFinder final : public nlohmann::json::json_sax_t {
 public:
  explicit StringFinder(const Visit& visit) : visit_(visit) {}

  bool null() override { return BeginValue(); }
  bool boolean(bool /*value*/) override { return BeginValue(); }
  bool number_integer(int64_t /*value*/) override { return BeginValue(); }
  bool number_unsigned(uint64_t /*value*/) override { return BeginValue(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return BeginValue(); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool string(std::string& text) override {
    BeginValue();
    visit_(place_, text);
    return true;
  }
  bool key(std::string& text) override {
    place_.back() = text;
    return true;
  }
  bool start_object(size_t /*size*/) override { return Enter(std::nullopt); }
  bool start_array(size_t /*size*/) override { return Enter(0); }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

 private:
  bool BeginValue() {
    if (!indexes_.empty() && indexes_.back()) place_.back() = std::to_string((*indexes_.back())++);
    return true;
  }
  bool Enter(std::optional<size_t> first_index) {
    BeginValue();
    place_.emplace_back();
    indexes_.push_back(first_index);
    return place_.size() <= kDeepest;
  }
  bool Leave() {
    place_.pop_back();
    indexes_.pop_back();
    return true;
  }

  const Visit& visit_;
  std::vector<std::string> place_;
  std::vector<std::optional<size_t>> indexes_;  // The next of each level that is an array.
};

}  // namespace

bool VisitJsonStrings(std::string_view json, const Visit& visit) {
  StringFinder finder(visit);
  // On an error the parser spells out each control character since the last value, in 8 bytes.
  std::string spaced(json);
  std::ranges::replace_if(spaced, [](char c) { return c == '\n' || c == '\r' || c == '\t'; }, ' ');
  return nlohmann::json::sax_parse(spaced, &finder);
}

std::string JsonStringAt(std::string_view json, std::initializer_list<std::string_view> place) {
  std::string found;
  const bool valid = VisitJsonStrings(json, [&](JsonPlace at, const std::string& text) {
    if (std::ranges::equal(at, place)) found = text;
  });
  return valid ? found : "";
}

}  // namespace profd

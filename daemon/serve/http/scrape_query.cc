#include "daemon/serve/http/scrape_query.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "lib/base/cpu_list.h"
#include "lib/base/text.h"
#include "lib/base/typed_text.h"
#include "lib/http/query.h"
#include "lib/query/convert.h"

namespace profd {
namespace {

using Field = google::protobuf::FieldDescriptor;

constexpr int kMostSeconds = 600;

Error Invalid(const QueryParameter& parameter, std::string_view problem) {
  return {Code::kInvalidArgument,
          Printable(fmt::format("{}={}: {}", parameter.name, parameter.value, problem))};
}

std::string Dashed(std::string name) {
  std::ranges::replace(name, '_', '-');
  return name;
}

std::map<std::string, const Field*> FieldsByParameter() {
  const google::protobuf::Descriptor& filter = *v1::Filter::descriptor();
  std::map<std::string, const Field*> fields;
  for (int i = 0; i < filter.field_count(); ++i) {
    const Field* field = filter.field(i);
    std::string name = Dashed(std::string(field->name()));
    if (field->is_repeated() && name.ends_with('s')) name.pop_back();
    if (field->number() == v1::Filter::kMeasureFieldNumber) {
      fields["waits"] = fields["wall"] = field;
    } else {
      fields[field->number() == v1::Filter::kInlinedFieldNumber ? "inline" : name] = field;
    }
  }
  return fields;
}

// Whether a value is one name, which may have commas.
bool TakesOneName(const Field& field) {
  return field.number() == v1::Filter::kCommsFieldNumber ||
         field.number() == v1::Filter::kCgroupsFieldNumber ||
         field.number() == v1::Filter::kFunctionsFieldNumber;
}

Status AddItem(const QueryParameter& parameter, const Field& field, std::string_view item,
               v1::Filter& filter) {
  if (field.cpp_type() == Field::CPPTYPE_STRING) {
    v1::Filter::GetReflection()->AddString(&filter, &field, Printable(item));
  } else if (field.number() == v1::Filter::kCpusFieldNumber) {
    const Result<std::vector<int>> cpus = ParseCpuList(item);
    if (!cpus.ok()) return Invalid(parameter, cpus.error().message);
    filter.mutable_cpus()->Add(cpus->begin(), cpus->end());
  } else if (const auto id = ParseInteger<int32_t>(item); id && *id >= 0) {
    v1::Filter::GetReflection()->AddInt32(&filter, &field, *id);
  } else {
    return Invalid(parameter, "it takes IDs; names go with comm");
  }
  return {};
}

Status AddItems(const QueryParameter& parameter, const Field& field, v1::Filter& filter) {
  // An empty value, as from an unset variable, must not quietly select everything.
  const std::vector<std::string_view> items = Split(parameter.value, ',');
  if (items.empty()) return Invalid(parameter, "it needs a value");
  if (TakesOneName(field)) return AddItem(parameter, field, parameter.value, filter);
  for (const std::string_view item : items) {
    PROFD_TRY(AddItem(parameter, field, Trim(item), filter));
  }
  return {};
}

Status SetFlag(const QueryParameter& parameter, const Field& field, v1::Filter& filter) {
  const std::string value = NormalizeTyped(parameter.value);
  if (value == "0" || value == "false") return {};
  if (!parameter.is_bare && value != "1" && value != "true") {
    return Invalid(parameter, "it takes 1 or 0");
  }
  if (field.cpp_type() == Field::CPPTYPE_BOOL) {
    v1::Filter::GetReflection()->SetBool(&filter, &field, true);
    return {};
  }
  const v1::Measure measure = parameter.name == "wall" ? v1::MEASURE_WALL : v1::MEASURE_WAITS;
  if (filter.measure() != v1::MEASURE_UNSPECIFIED && filter.measure() != measure) {
    return Invalid(parameter, "choose either waits or wall, which includes the waits");
  }
  filter.set_measure(measure);
  return {};
}

Status AddFilter(const QueryParameter& parameter, v1::Filter& filter) {
  static const std::map<std::string, const Field*> fields = FieldsByParameter();
  const auto found = fields.find(Dashed(parameter.name));
  if (found == fields.end()) {
    std::string known = "seconds";
    for (const auto& [name, field] : fields) known += ", " + name;
    return Invalid(parameter, "there is no such parameter; there are " + known);
  }
  const Field& field = *found->second;
  return (field.is_repeated() ? AddItems : SetFlag)(parameter, field, filter);
}

}  // namespace

Result<ScrapeQuery> ParseScrapeQuery(std::string_view query) {
  PROFD_ASSIGN(const std::vector<QueryParameter> parameters, ParseQuery(query));
  ScrapeQuery parsed;
  bool has_length = false;
  for (const QueryParameter& parameter : parameters) {
    if (parameter.name != "seconds") {
      PROFD_TRY(AddFilter(parameter, parsed.filter));
      continue;
    }
    // Parca and Alloy can repeat it, and Go's server takes the first.
    if (std::exchange(has_length, true)) continue;
    const int seconds = ParseInteger<int>(Trim(parameter.value)).value_or(0);
    if (seconds < 1 || seconds > kMostSeconds) {
      return Invalid(parameter, fmt::format("it takes a whole number from 1 to {}", kMostSeconds));
    }
    parsed.length = seconds * kSecond;
  }
  PROFD_TRY(FromProto(parsed.filter));  // Now, and not after the wait.
  return parsed;
}

}  // namespace profd

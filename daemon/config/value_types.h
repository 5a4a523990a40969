// The types that settings have: how a value of each is checked, read and written.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/config/assignment.h"
#include "lib/base/clock.h"
#include "lib/base/result.h"

namespace profd {

template <typename T>
struct ValueType {
  std::function<Result<T>(const SettingValue&)> parse;
  std::function<std::string(const T&)> print;  // As TOML.
};

using Words = std::vector<std::string>;

std::string QuoteToml(std::string_view text);

ValueType<bool> BooleanType();
ValueType<uint32_t> IntegerType(uint32_t least, uint32_t most);
ValueType<double> PercentType();

// A `least` above 0 still lets 0 through if `zero` names what 0 means.
ValueType<Nanos> DurationType(Nanos least, Nanos most = kNever, std::string_view zero = "");
ValueType<uint64_t> SizeType(uint64_t least, std::string_view zero = "");
ValueType<uint64_t> AutoSizeType(uint64_t least);  // "auto" is 0.
ValueType<uint32_t> StackSizeType();

ValueType<std::string> TextType();
ValueType<std::string> RequiredTextType(size_t most_bytes = 4095);
ValueType<std::string> ListenAddressType();
ValueType<std::string> CgroupType();

// The index of one of the names.
ValueType<size_t> ChoiceType(Words names);

ValueType<Words> ChoicesType(const Words& names);  // Any of them, in this order.
ValueType<Words> NamesType();
ValueType<Words> UrlsType();
ValueType<Words> HostsType();
ValueType<Words> EventsType();
ValueType<Words> CommandType();

// No CPUs stand for "auto", or for "all".
struct CpuChoice {
  std::vector<int> cpus;
  bool all = false;
};
ValueType<CpuChoice> CpusType();

}  // namespace profd

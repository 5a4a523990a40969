// Something for g++ to compile, with the templates of ordinary C++.
#include <algorithm>
#include <map>
#include <regex>
#include <sstream>
#include <string>
#include <vector>

std::string Inventory(const std::string& text) {
  const std::regex item("([a-z]+)=([0-9]+)");
  std::map<std::string, std::vector<int>> counts;
  for (std::sregex_iterator match(text.begin(), text.end(), item), end; match != end; ++match) {
    counts[(*match)[1]].push_back(std::stoi((*match)[2]));
  }
  std::ostringstream out;
  for (auto& [name, values] : counts) {
    std::sort(values.begin(), values.end());
    out << name << ' ' << values[values.size() / 2] << '\n';
  }
  return out.str();
}

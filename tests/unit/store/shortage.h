#pragma once

#include <string>

namespace profd::test {

// While it lives, the nth attempt of this program to open something below `directory`, counting
// from 0, fails as if descriptors had run out. That includes SQLite's attempts.
class Shortage {
 public:
  Shortage(const std::string& directory, int nth);
  Shortage(const Shortage&) = delete;
  ~Shortage();

  bool struck() const;
};

}  // namespace profd::test

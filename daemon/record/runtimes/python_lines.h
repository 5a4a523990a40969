#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace profd {

// A code object's table of lines, from untrusted bytes.
class PythonLines {
 public:
  // `format` is as in protocol.h. `cut` says that the table had more bytes.
  PythonLines(uint8_t format, std::string_view bytes, bool cut);

  // 0 if the instruction at this byte has no line.
  uint32_t LineAt(int32_t position, int32_t first_line) const;

  size_t bytes() const { return sizeof *this + ranges_.capacity() * sizeof(Range); }

 private:
  static constexpr int32_t kNoLine = INT32_MIN;
  struct Range {
    uint32_t end = 0;
    int32_t line = 0;  // From the first.
  };

  void Extend(uint32_t size, int32_t line);
  void ReadLocations(std::string_view bytes);

  std::vector<Range> ranges_;
};

}  // namespace profd

// The offsets are those of each version's own headers, and the same on x86-64 and arm64.
#include "daemon/record/runtimes/python_layout.h"

#include <fmt/format.h>

namespace profd {
namespace {

constexpr uint32_t kFirstMinor = 9;
constexpr uint32_t kLastMinor = 14;

// Each version is the one before, with changes. `interpreters` and `gil` count from _PyRuntime.
PythonLayout LayoutOfVersion(uint32_t minor) {
  PythonLayout layout{.interpreters = 32,
                      .gil = 352,
                      .interpreter_threads = 8,
                      .thread_id = 176,
                      .thread_frame = 24,
                      .frame_bytes = 112,
                      .frame_previous = 24,
                      .frame_code = 32,
                      .frame_position = 104,
                      .code_name = 112,
                      .code_file = 104,
                      .code_lines = 120,
                      .code_first_line = 40,
                      .ascii_text = 48,
                      .other_text = 72,
                      .entries = kEveryFrameEnters,
                      .lines_format = kLines39};
  if (minor >= 10) {
    layout.thread_cframe = 48;
    layout.cframe_previous = 8;
    layout.frame_position = 96;
    layout.lines_format = kLines310;
  }
  if (minor >= 11) {
    layout.interpreters = 40;
    layout.gil = 360;
    layout.interpreter_threads = 16;
    layout.thread_id = 152;
    layout.thread_frame = 0;
    layout.thread_cframe = 56;
    layout.cframe_frame = 8;
    layout.cframe_previous = 16;
    layout.frame_bytes = 72;
    layout.frame_previous = 48;
    layout.frame_position = 56;
    layout.frame_flag = 68;
    layout.code_name = 128;
    layout.code_file = 112;
    layout.code_lines = 136;
    layout.code_first_line = 72;
    layout.code_instructions = 184;
    layout.entries = kEntryIsFlagged;
    layout.lines_format = kLines311;
  }
  if (minor >= 12) {
    layout.gil = 0;
    layout.interpreter_threads = 72;
    layout.interpreter_gil = 384;
    layout.thread_id = 136;
    layout.cframe_frame = 0;
    layout.frame_previous = 8;
    layout.frame_code = 0;
    layout.frame_flag = 70;
    layout.code_first_line = 68;
    layout.code_instructions = 192;
    layout.ascii_text = 40;
    layout.other_text = 56;
    layout.entries = kEntryHasShim;
  }
  if (minor >= 13) {
    layout.thread_cframe = 0;
    layout.code_instructions = 200;
  }
  if (minor >= 14) {
    layout.frame_bytes = 80;
    layout.frame_flag = 74;
    layout.code_instructions = 208;
  }
  return layout;
}

// From 3.13 on, CPython lists the offsets that may change with a patch release.
Status TakeDebugOffsets(const RuntimeExports& exports, uint32_t minor, PythonLayout& layout) {
  constexpr uint64_t kCookie = 0x7970677562656478;  // "xdebugpy"
  const auto& words = exports.debug_offsets;
  if (words[0] != kCookie || words[1] != exports.version || words[2] != 0) {
    return Error{Code::kUnimplemented, "this build of CPython does not describe itself as usual"};
  }
  layout.interpreters = words[5];
  layout.interpreter_next = words[8];
  layout.interpreter_threads = words[9];
  layout.interpreter_gil = words[minor == 13 ? 14 : 15];
  layout.thread_frame = words[minor == 13 ? 23 : 26];
  layout.thread_id = words[minor == 13 ? 24 : 27];
  return {};
}

std::string WhyUnread(const RuntimeExports& exports, uint32_t minor) {
  constexpr uint32_t kFinalRelease = 0xf0;
  if (exports.flaw == RuntimeExports::Flaw::kNoSymbols) return "its CPython exports no symbols";
  if (exports.version >> 24 != 3 || minor < kFirstMinor || minor > kLastMinor) {
    return fmt::format(
        "it runs CPython {}, and profd reads 3.{} to 3.{}",
        exports.version == 0 ? "3.8 or older" : fmt::format("{}.{}", exports.version >> 24, minor),
        kFirstMinor, kLastMinor);
  }
  if ((exports.version & 0xff) != kFinalRelease) return "it runs a pre-release of CPython";
  switch (exports.flaw) {
    case RuntimeExports::Flaw::kNone:
      return "";
    case RuntimeExports::Flaw::kFreeThreaded:
      return "it runs a free-threaded build of CPython";
    case RuntimeExports::Flaw::kDebugBuild:
      return "it runs a debug build of CPython";
    default:
      return "its CPython is built for neither x86-64 nor arm64";
  }
}

}  // namespace

Result<PythonLayout> PythonLayoutOf(const RuntimeExports& exports, uint64_t bias) {
  const uint32_t minor = exports.version >> 16 & 0xff;
  if (std::string why = WhyUnread(exports, minor); !why.empty()) {
    return Error{Code::kUnimplemented, std::move(why)};
  }
  PythonLayout layout = LayoutOfVersion(minor);
  if (minor >= 13) PROFD_TRY(TakeDebugOffsets(exports, minor, layout));
  layout.interpreters += bias + exports.runtime;
  if (layout.gil != 0) layout.gil += bias + exports.runtime;
  layout.code_type = bias + exports.code_type;
  layout.string_type = bias + exports.string_type;
  layout.bytes_type = bias + exports.bytes_type;
  return layout;
}

}  // namespace profd

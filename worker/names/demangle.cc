#include "worker/names/demangle.h"

#define HAVE_DECL_BASENAME 1  // Or libiberty declares one that conflicts with glibc's.
#include <libiberty/demangle.h>

#include <exception>

#include "lib/symbols/table_format.h"
#include "worker/names/stub_symbols.h"

namespace profd {
namespace {

// The C++ demangler's use of the stack grows with the name.
constexpr size_t kMaxMangledName = 8192;

// Back references let a short name expand without end. The demanglers that take a callback
// allocate nothing, so they may be left by an exception.
struct LongEnough : std::exception {};

void Append(const char* piece, size_t size, void* out) {
  std::string& text = *static_cast<std::string*>(out);
  text.append(piece, size);
  if (text.size() > kMaxSymbolName) throw LongEnough();
}

// Rust's older names end in a hash, which only a suffix that begins with a dot may follow.
bool MayBeRust(std::string_view name) {
  constexpr size_t kHashAndEnd = 20;
  if (name.starts_with("_R")) return true;
  if (name.find('.') == name.npos && name.size() > kHashAndEnd) {
    return name.substr(name.size() - kHashAndEnd).starts_with("17h");
  }
  return name.find("17h") != name.npos;
}

}  // namespace

std::optional<std::string> Demangle(std::string_view name) {
  if ((!name.starts_with("_Z") && !name.starts_with("_R")) || name.size() > kMaxMangledName) {
    return std::nullopt;
  }
  const std::string_view suffix = name.ends_with(kPltSuffix) ? kPltSuffix : "";
  name.remove_suffix(suffix.size());
  const std::string mangled(name.substr(0, name.find(".llvm.")));
  std::string text;
  try {
    // Rust's older names are valid C++ names too, so it goes first.
    if (!MayBeRust(name) || rust_demangle_callback(mangled.c_str(), 0, Append, &text) == 0) {
      text.clear();
      if (cplus_demangle_v3_callback(mangled.c_str(), DMGL_NO_RECURSE_LIMIT, Append, &text) == 0) {
        return std::nullopt;
      }
    }
  } catch (const LongEnough&) {
    return text;
  }
  return text.append(suffix);
}

}  // namespace profd

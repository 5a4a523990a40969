// The project's one error convention: whatever can fail returns Result<T> or Status.
#pragma once

#include <cerrno>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

namespace profd {

// Named after the canonical gRPC codes, to which they map one to one.
enum class Code {
  kInternal,
  kInvalidArgument,
  kNotFound,
  kAlreadyExists,
  kOutOfRange,
  kPermissionDenied,
  kResourceExhausted,
  kFailedPrecondition,
  kUnavailable,
  kUnimplemented,
  kDataLoss,
  kDeadlineExceeded,
  kCancelled,
};

struct Error {
  Code code = Code::kInternal;
  std::string message;  // For a person: the cause, then the remedy.
  int system_errno = 0;

  // The same error as "context: message".
  [[nodiscard]] Error Within(std::string_view context) const;
};

// "action: strerror(number)", with the nearest code.
Error SystemError(std::string_view action, int number = errno);

template <typename T>
class [[nodiscard]] Result {
 public:
  template <typename U = T>
    requires(std::is_convertible_v<U, T> && !std::is_same_v<std::remove_cvref_t<U>, Error> &&
             !std::is_same_v<std::remove_cvref_t<U>, Result>)
  Result(U&& value) : state_(std::in_place_index<0>, std::forward<U>(value)) {}
  Result(Error error) : state_(std::in_place_index<1>, std::move(error)) {}

  bool ok() const { return state_.index() == 0; }
  const Error& error() const { return std::get<1>(state_); }
  T& operator*() & { return std::get<0>(state_); }
  const T& operator*() const& { return std::get<0>(state_); }
  T&& operator*() && { return std::get<0>(std::move(state_)); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  T value_or(T fallback) const& { return ok() ? **this : std::move(fallback); }

 private:
  std::variant<T, Error> state_;
};

// Success, written `return {};`, or an Error.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(Error error) : error_(std::move(error)) {}

  bool ok() const { return !error_; }
  const Error& error() const { return error_.value(); }

 private:
  std::optional<Error> error_;
};

}  // namespace profd

#define PROFD_JOIN_INNER(a, b) a##b
#define PROFD_JOIN(a, b) PROFD_JOIN_INNER(a, b)

// Returns the expression's error, if it has one.
#define PROFD_TRY(...)                                                   \
  do {                                                                   \
    if (auto&& tried = (__VA_ARGS__); !tried.ok()) return tried.error(); \
  } while (false)

// PROFD_ASSIGN(auto text, ReadFile(path)); takes the value or returns the error.
#define PROFD_ASSIGN(target, ...) \
  PROFD_ASSIGN_VIA(PROFD_JOIN(result_, __LINE__), target, __VA_ARGS__)
#define PROFD_ASSIGN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);                \
  if (!result.ok()) return result.error();    \
  target = *std::move(result)

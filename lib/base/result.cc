#include "lib/base/result.h"

#include <system_error>

namespace profd {
namespace {

Code CodeOfErrno(int number) {
  switch (number) {
    case ENOENT:
    case ESRCH:
      return Code::kNotFound;
    case EEXIST:
      return Code::kAlreadyExists;
    case EACCES:
    case EPERM:
      return Code::kPermissionDenied;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
    case ENOMEM:
    case EMFILE:
    case ENFILE:
      return Code::kResourceExhausted;
    case ETIMEDOUT:
      return Code::kDeadlineExceeded;
    default:
      return Code::kInternal;
  }
}

}  // namespace

Error Error::Within(std::string_view context) const {
  return {code, std::string(context) + ": " + message, system_errno};
}

Error SystemError(std::string_view action, int number) {
  return Error{CodeOfErrno(number), std::generic_category().message(number), number}.Within(action);
}

}  // namespace profd

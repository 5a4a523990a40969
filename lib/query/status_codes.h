// The project's error codes as gRPC's, for the daemon and for profctl.
#pragma once

#include <grpcpp/support/status_code_enum.h>

#include <algorithm>
#include <string_view>

#include "lib/base/result.h"

namespace profd {

struct CanonicalCode {
  Code code;
  grpc::StatusCode number;
  std::string_view name;
};

// A look-up takes the first that matches, or else the first of all.
inline constexpr CanonicalCode kCanonicalCodes[] = {
    {Code::kInternal, grpc::INTERNAL, "INTERNAL"},
    {Code::kInvalidArgument, grpc::INVALID_ARGUMENT, "INVALID_ARGUMENT"},
    {Code::kNotFound, grpc::NOT_FOUND, "NOT_FOUND"},
    {Code::kAlreadyExists, grpc::ALREADY_EXISTS, "ALREADY_EXISTS"},
    {Code::kOutOfRange, grpc::OUT_OF_RANGE, "OUT_OF_RANGE"},
    {Code::kPermissionDenied, grpc::PERMISSION_DENIED, "PERMISSION_DENIED"},
    {Code::kResourceExhausted, grpc::RESOURCE_EXHAUSTED, "RESOURCE_EXHAUSTED"},
    {Code::kFailedPrecondition, grpc::FAILED_PRECONDITION, "FAILED_PRECONDITION"},
    {Code::kUnavailable, grpc::UNAVAILABLE, "UNAVAILABLE"},
    {Code::kUnimplemented, grpc::UNIMPLEMENTED, "UNIMPLEMENTED"},
    {Code::kDataLoss, grpc::DATA_LOSS, "DATA_LOSS"},
    {Code::kDeadlineExceeded, grpc::DEADLINE_EXCEEDED, "DEADLINE_EXCEEDED"},
    {Code::kCancelled, grpc::CANCELLED, "CANCELLED"},
    {Code::kPermissionDenied, grpc::UNAUTHENTICATED, "UNAUTHENTICATED"},
};

inline const CanonicalCode& CanonicalCodeOf(Code code) {
  const auto* found = std::ranges::find(kCanonicalCodes, code, &CanonicalCode::code);
  return found != std::end(kCanonicalCodes) ? *found : kCanonicalCodes[0];
}

inline Code CodeOf(grpc::StatusCode number) {
  const auto* found = std::ranges::find(kCanonicalCodes, number, &CanonicalCode::number);
  return found != std::end(kCanonicalCodes) ? found->code : kCanonicalCodes[0].code;
}

}  // namespace profd

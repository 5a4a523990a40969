// One call of the API, as its handler sees it. Handlers know nothing of gRPC.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include "lib/base/clock.h"
#include "lib/base/result.h"

namespace google::protobuf {
class Message;
}

namespace profd {

// Who is calling, as the kernel or a certificate vouches.
struct Caller {
  std::string name;  // Printable: "root (uid 0, pid 812)" or "oncall (10.0.0.7:51234)".
  bool admin = false;
  bool local = false;  // On the Unix socket. Only then are the next two set.
  uint32_t uid = 0;
  int32_t pid = 0;
};

class Call {
 public:
  virtual ~Call() = default;

  virtual const Caller& caller() const = 0;

  // True once the client has gone, its deadline has passed or the daemon is stopping. Thread-safe.
  virtual bool cancelled() const = 0;

  // Sends the next message of a stream, of the method's response type. Blocks while the client
  // does not read.
  virtual Status Send(const google::protobuf::Message& message) = 0;

  // From another thread, these make a blocked Send return. Disconnect ends the client's other
  // calls too, and is for when it does not even read its socket.
  virtual void Cancel(const Error& reason) = 0;
  virtual void Disconnect() = 0;
};

// A call that the daemon makes on someone's behalf, of a method with one answer. It is
// cancelled once `stopping` is set, or after a minute, when nobody waits for it any more.
class InternalCall final : public Call {
 public:
  InternalCall(std::string caller_name, const std::atomic<bool>& stopping)
      : caller_{std::move(caller_name)}, stopping_(stopping) {}

  const Caller& caller() const override { return caller_; }
  bool cancelled() const override { return stopping_ || MonotonicNow() > deadline_; }
  Status Send(const google::protobuf::Message& /*message*/) override {
    return Error{Code::kInternal, "this call has no stream"};
  }
  void Cancel(const Error& /*reason*/) override {}
  void Disconnect() override {}

 private:
  Caller caller_;
  const std::atomic<bool>& stopping_;
  const Nanos deadline_ = MonotonicNow() + kMinute;
};

// What a handler returns when it finds the call cancelled.
Error CallCancelled();

// Sleeps until that monotonic time, or fails when the call is cancelled.
Status WaitUntil(const Call& call, Nanos time);

// Logs "audit: WHO ACTION", where an action reads "deleted capture 20260301-143210-9f3a1c".
void Audit(std::string_view who, std::string_view action);

}  // namespace profd

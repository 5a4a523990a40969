#include "daemon/serve/grpc/tls_relay.h"

#include <sys/socket.h>

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/ssl/error.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>

namespace profd {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

constexpr std::chrono::seconds kHandshakeLimit{10};
// Time for the client to receive the last bytes, which a reset would destroy.
constexpr std::chrono::seconds kLinger{2};

class Relay final : public TlsRelay, public std::enable_shared_from_this<Relay> {
 public:
  Relay(asio::io_context& loop, SSL* ssl, Callbacks callbacks)
      : secure_(loop, ssl), plain_(loop), timer_(loop), callbacks_(std::move(callbacks)) {}

  void Handshake(UniqueFd socket) {
    error_code error;
    // The protocol matters only for addresses, which are not asked for.
    secure_.next_layer().assign(asio::ip::tcp::v6(), socket.get(), error);
    if (error) return;
    socket.Release();
    CloseAfter(kHandshakeLimit);
    secure_.async_handshake(asio::ssl::stream_base::server,
                            [self = shared_from_this()](const error_code& failure) {
                              failure ? self->Refuse(failure) : self->Establish();
                            });
  }

  bool established() const override { return established_; }

  void Close() override {
    error_code ignored;
    secure_.next_layer().close(ignored);
    plain_.close(ignored);
    timer_.cancel();
  }

 private:
  using Buffer = std::array<char, 16 * kKiB>;  // A TLS record.

  void Refuse(const error_code& failure) {
    // Any other failure is a client that hung up, such as a load balancer's probe.
    if (failure.category() != asio::error::get_ssl_category()) return Close();
    const long verdict = SSL_get_verify_result(secure_.native_handle());
    callbacks_.on_refused(verdict != X509_V_OK ? X509_verify_cert_error_string(verdict)
                                               : failure.message());
    error_code ignored;
    secure_.next_layer().shutdown(asio::socket_base::shutdown_send, ignored);
    CloseAfter(kLinger);
  }

  void Establish() {
    int pair[2];
    if (!secure_.next_layer().is_open() ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) != 0) {
      return Close();
    }
    UniqueFd ours(pair[0]);
    UniqueFd theirs(pair[1]);
    error_code error;
    plain_.assign({}, ours.get(), error);
    if (error) return Close();
    ours.Release();
    established_ = true;
    timer_.cancel();
    // A pump that is stuck writing to the client would not see gRPC hang up.
    plain_.async_wait(
        asio::socket_base::wait_error,
        [self = shared_from_this()](const error_code&) { self->CloseAfter(kLinger); });
    Pump(secure_, plain_, inbound_);
    Pump(plain_, secure_, outbound_);
    callbacks_.on_established(std::move(theirs), ClientCertificate(secure_.native_handle()));
  }

  template <typename From, typename To>
  void Pump(From& from, To& to, Buffer& buffer) {
    const auto self = shared_from_this();
    from.async_read_some(asio::buffer(buffer), [&, self](const error_code& error, size_t size) {
      if (error) return self->Close();
      asio::async_write(to, asio::buffer(buffer, size),
                        [&, self](const error_code& failure, size_t) {
                          failure ? self->Close() : self->Pump(from, to, buffer);
                        });
    });
  }

  void CloseAfter(std::chrono::seconds delay) {
    if (!secure_.next_layer().is_open()) return;
    timer_.expires_after(delay);
    timer_.async_wait([self = shared_from_this()](const error_code& cancelled) {
      if (!cancelled) self->Close();
    });
  }

  asio::ssl::stream<asio::ip::tcp::socket> secure_;
  asio::local::stream_protocol::socket plain_;
  asio::steady_timer timer_;
  Callbacks callbacks_;
  bool established_ = false;
  Buffer inbound_;
  Buffer outbound_;
};

}  // namespace

std::weak_ptr<TlsRelay> TlsRelay::Start(asio::io_context& loop, UniqueFd socket, SSL_CTX* context,
                                        Callbacks callbacks) {
  SSL* ssl = SSL_new(context);
  if (ssl == nullptr) return {};
  const auto relay = std::make_shared<Relay>(loop, ssl, std::move(callbacks));
  relay->Handshake(std::move(socket));
  return relay;
}

}  // namespace profd

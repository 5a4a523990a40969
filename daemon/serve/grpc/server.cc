#include "daemon/serve/grpc/server.h"

#include <sys/socket.h>

#include <algorithm>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>
#include <future>

#include "daemon/serve/grpc/service.h"
#include "daemon/serve/grpc/sockets.h"
#include "daemon/serve/grpc/tls_relay.h"
#include "lib/base/log.h"

namespace profd {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

constexpr size_t kMaxHandshakes = 64;
constexpr Nanos kDisconnectAfter = 500 * kMillisecond;

// Passes on each connection to a listening socket, for as long as it lives.
class Acceptor : public std::enable_shared_from_this<Acceptor> {
 public:
  Acceptor(asio::io_context& loop, UniqueFd listener, std::function<void(UniqueFd)> on_connection)
      : listener_(loop, listener.Release()),
        pause_(loop),
        on_connection_(std::move(on_connection)) {}

  int fd() { return listener_.native_handle(); }
  std::string address() { return LocalAddress(listener_.native_handle()); }

  void Accept() {
    const auto again = [weak = weak_from_this()](const error_code&) {
      if (const auto self = weak.lock()) self->Accept();
    };
    UniqueFd socket(
        accept4(listener_.native_handle(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket.valid() && errno != EAGAIN && errno != ECONNABORTED) {
      // Out of descriptors or memory: the socket stays readable, and the loop must not spin.
      pause_.expires_after(std::chrono::milliseconds(100));
      return pause_.async_wait(again);
    }
    if (socket.valid()) on_connection_(std::move(socket));
    listener_.async_wait(asio::posix::descriptor_base::wait_read, again);
  }

 private:
  asio::posix::stream_descriptor listener_;
  asio::steady_timer pause_;
  std::function<void(UniqueFd)> on_connection_;
};

// Strangers can cause refusals at will, and must not push other lines out of the log.
class RefusalLog {
 public:
  void Add(std::string_view who, std::string_view reason) {
    constexpr int kLinesPerMinute = 30;
    if (const Nanos now = MonotonicNow(); now >= minute_ends_) {
      minute_ends_ = now + kMinute;
      lines_ = 0;
    }
    if (lines_ == kLinesPerMinute) return;
    Audit(who, fmt::format("was refused a connection: {}{}", reason,
                           ++lines_ == kLinesPerMinute ? " (no more are logged this minute)" : ""));
  }

 private:
  Nanos minute_ends_ = 0;
  int lines_ = 0;
};

class Server final : public ApiServer {
 public:
  Server(asio::io_context& loop, Backend& backend, std::unique_ptr<GrpcService> service)
      : loop_(loop), backend_(backend), service_(std::move(service)) {}

  ~Server() override {
    if (local_) unlink(socket_path_.c_str());
    local_.reset();
    remote_.reset();
    CloseRelays(/*established_too=*/false);
    try {
      ShutDownGracefully();
    } catch (const std::system_error&) {  // No thread could be started.
      service_->DisconnectAll();
      service_->Shutdown();
    }
    CloseRelays(/*established_too=*/true);
  }

  Status Listen(const ServerConfig& config) {
    PROFD_ASSIGN(const auto apply, Prepare(config));
    PROFD_ASSIGN(UniqueFd listener, ListenOnPath(config.socket));
    socket_path_ = config.socket;
    local_ = std::make_shared<Acceptor>(loop_, std::move(listener),
                                        [this](UniqueFd socket) { OnLocal(std::move(socket)); });
    apply();
    local_->Accept();
    return {};
  }

  Result<std::function<void()>> Prepare(const ServerConfig& config) override {
    std::shared_ptr<Acceptor> remote;
    if (!config.listen.empty()) {
      PROFD_TRY(TlsCredentials::Check(TlsFiles::ForGrpc(config.tls)));
      remote = remote_;
      if (config.listen != listen_) {
        PROFD_ASSIGN(UniqueFd listener, ListenOnTcp(config.listen, remote_ ? remote_->fd() : -1));
        remote = std::make_shared<Acceptor>(
            loop_, std::move(listener), [this](UniqueFd socket) { OnRemote(std::move(socket)); });
      }
    }
    return [this, config, remote] { Apply(config, remote); };
  }

  void Refresh() override { CurrentCredentials(); }

 private:
  // The relays need the loop to deliver each call's last status.
  void ShutDownGracefully() {
    const auto ended = std::async(std::launch::async, [this] { service_->Shutdown(); });
    const auto work = asio::make_work_guard(loop_);
    loop_.restart();
    for (const Nanos patience = MonotonicNow() + kDisconnectAfter;
         ended.wait_for(std::chrono::seconds(0)) != std::future_status::ready;) {
      if (MonotonicNow() > patience) service_->DisconnectAll();
      loop_.run_for(std::chrono::milliseconds(5));
    }
    loop_.poll();
  }

  void Apply(const ServerConfig& config, const std::shared_ptr<Acceptor>& remote) {
    const Status shared = ShareWithGroup(socket_path_, config.group);
    if (!shared.ok()) LogLine(LogLevel::kWarning, shared.error().message);
    credentials_->Follow(remote ? TlsFiles::ForGrpc(config.tls) : TlsFiles());
    CurrentCredentials();
    backend_.service.Update([&](ServiceFacts& facts) {
      facts.group_problem = shared.ok() ? "" : shared.error().message;
      facts.listen = remote ? remote->address() : "";
    });
    listen_ = config.listen;
    if (std::exchange(remote_, remote) == remote) return;
    CloseRelays(/*established_too=*/true);
    if (!remote) return;
    Log(LogLevel::kInfo, "listening on {} with mutual TLS", remote->address());
    remote->Accept();
  }

  TlsCredentials::Current CurrentCredentials() {
    TlsCredentials::Current current = credentials_->Get();
    backend_.service.Update([&](ServiceFacts& facts) {
      facts.certificate_expires_wall = current.expires_wall;
      facts.certificate_problem = current.problem;
    });
    return current;
  }

  void OnLocal(UniqueFd socket) {
    ucred peer{};
    socklen_t size = sizeof peer;
    if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return;
    Serve(std::move(socket), fmt::format("uid {}", peer.uid),
          {peer.uid == 0 ? Peer::Kind::kRoot : Peer::Kind::kLocalUser, peer.uid, peer.pid});
  }

  void OnRemote(UniqueFd socket) {
    const auto context = CurrentCredentials().context;
    if (!context) return;
    MakeRoomForHandshake();
    TuneTcpConnection(socket.get());
    const std::string address = PeerAddress(socket.get());
    const auto on_established = [this, address](UniqueFd plain, const ClientCertificate& shown) {
      Serve(std::move(plain), address,
            {.kind = Peer::Kind::kRemote,
             .address = address,
             .names = shown.names(),
             .check_certificate = [shown, credentials = credentials_] {
               return shown.Verify(credentials->Get().context.get());
             }});
    };
    const auto on_refused = [this, address](const std::string& why) {
      refusals_.Add(address, why);
    };
    relays_.push_back(
        TlsRelay::Start(loop_, std::move(socket), context.get(), {on_established, on_refused}));
  }

  void Serve(UniqueFd socket, const std::string& who, Peer peer) {
    peer.unlisted =
        peer.kind == Peer::Kind::kRemote && !IsListed(peer, backend_.config.Get()->server.tls);
    const Status served = service_->Serve(std::move(socket), std::move(peer));
    if (!served.ok()) refusals_.Add(who, served.error().message);
  }

  // The oldest go, so that connections which never speak cannot keep a client out.
  void MakeRoomForHandshake() {
    size_t handshakes = 0;
    for (size_t i = relays_.size(); i-- > 0;) {
      const auto relay = relays_[i].lock();
      if (relay && !relay->established() && ++handshakes >= kMaxHandshakes) relay->Close();
    }
    std::erase_if(relays_, [](const auto& relay) { return relay.expired(); });
  }

  void CloseRelays(bool established_too) {
    for (const auto& weak : relays_) {
      const auto relay = weak.lock();
      if (relay && (established_too || !relay->established())) relay->Close();
    }
  }

  asio::io_context& loop_;
  Backend& backend_;
  const std::unique_ptr<GrpcService> service_;
  const std::shared_ptr<TlsCredentials> credentials_ = std::make_shared<TlsCredentials>();
  std::string socket_path_;
  std::string listen_;  // As configured.
  std::shared_ptr<Acceptor> local_;
  std::shared_ptr<Acceptor> remote_;
  std::vector<std::weak_ptr<TlsRelay>> relays_;  // Oldest first.
  RefusalLog refusals_;
};

}  // namespace

Result<std::unique_ptr<ApiServer>> ApiServer::Start(asio::io_context& loop, Backend& backend) {
  PROFD_ASSIGN(auto service, GrpcService::Start(backend));
  auto server = std::make_unique<Server>(loop, backend, std::move(service));
  PROFD_TRY(server->Listen(backend.config.Get()->server));
  return server;
}

}  // namespace profd

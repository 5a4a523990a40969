#include "lib/http/server.h"

#include <fcntl.h>

#include <algorithm>
#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <sstream>

#include "lib/base/host_port.h"
#include "lib/base/log.h"

namespace profd {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr Nanos kLinger = 2 * kSecond;
constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";

class Connection;

// Handlers in the loop's queue keep this alive, so it may outlast the server.
struct Listener : std::enable_shared_from_this<Listener> {
  Listener(asio::io_context& io, HttpHandler& http_handler, HttpOptions http_options)
      : loop(io),
        handler(http_handler),
        options(std::move(http_options)),
        acceptor(io),
        pause(io) {}

  Status Listen();
  void Accept();
  bool MakeRoom();
  size_t CountLongRequests() const;
  void Stop();

  asio::io_context& loop;
  HttpHandler& handler;
  const HttpOptions options;
  const HttpLimits& limits = options.limits;
  tcp::acceptor acceptor;
  asio::steady_timer pause;
  std::atomic<bool> stopping = false;
  asio::thread_pool header_threads{1};
  asio::thread_pool body_threads{limits.handlers};
  asio::thread_pool long_threads{limits.long_requests};
  std::vector<std::weak_ptr<Connection>> connections;  // Oldest first.
};

// Used on the loop, except inside Offload's work, while the loop leaves the request alone.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(std::shared_ptr<Listener> listener, tcp::socket socket)
      : listener_(std::move(listener)), socket_(std::move(socket)), timer_(listener_->loop) {
    parser_.header_limit(listener_->limits.header_bytes);
    parser_.body_limit(listener_->limits.body_bytes);
    error_code ignored;
    request_.peer = socket_.remote_endpoint(ignored).address().to_string();
  }

  bool open() const { return socket_.is_open(); }
  bool busy() const { return busy_; }
  bool is_long() const { return busy_ && long_; }

  void Start() {
    CloseAfter(listener_->limits.timeout);
    if (!listener_->options.tls_context) return ReadHeader();
    Offload(
        listener_->header_threads, [this] { context_ = listener_->options.tls_context(); },
        &Connection::Handshake);
  }

  void Close() {
    error_code ignored;
    socket_.close(ignored);
    timer_.cancel();
    abandon_.request_stop();
  }

 private:
  using Step = void (Connection::*)();
  using Completion = std::function<void(error_code, size_t)>;

  // One handler type for all operations keeps Beast's instantiations few.
  Completion Then(Step next) {
    return [self = shared_from_this(), next](error_code error, size_t) {
      if (!self->open()) return;
      if (error) return self->Fail(error);
      (self.get()->*next)();
    };
  }

  template <typename Operation>
  void OnStream(Operation operation) {
    tls_ ? operation(*tls_) : operation(socket_);
  }

  // The loop does not wait for files or handlers. The connection is only ever released on it.
  void Offload(asio::thread_pool& pool, std::function<void()> work, Step next) {
    asio::post(pool, [this, work = std::move(work), done = Then(next)]() mutable {
      // A lack of memory or threads should cost one request, and not the recording.
      try {
        if (!listener_->stopping) work();
      } catch (const std::exception& exception) {
        Log(LogLevel::kError, "an HTTP request failed: {}", exception.what());
        response_ = {503, "profd is short of memory or threads; try again\n"};
      }
      asio::post(listener_->loop, [done = std::move(done)] { done({}, 0); });
    });
  }

  void CloseAfter(Nanos delay) {
    timer_.expires_after(std::chrono::nanoseconds(delay));
    timer_.async_wait([self = shared_from_this()](error_code error) {
      if (!error) self->Close();
    });
  }

  void Handshake() {
    if (!context_) return Close();
    tls_.emplace(socket_, SSL_new(context_.get()));
    tls_->async_handshake(asio::ssl::stream_base::server,
                          [done = Then(&Connection::ReadHeader)](error_code e) { done(e, 0); });
  }

  void ReadHeader() {
    OnStream([this](auto& stream) {
      http::async_read_header(stream, buffer_, parser_, Then(&Connection::HandleHeader));
    });
  }

  void TakeHeader() {
    const std::string target(parser_.get().target());
    request_.method = std::string(parser_.get().method_string());
    request_.path = target.substr(0, target.find('?'));
    request_.query = target.substr(std::min(request_.path.size() + 1, target.size()));
    request_.host = std::string(parser_.get()[http::field::host]);
    request_.origin = std::string(parser_.get()[http::field::origin]);
    request_.authorization = std::string(parser_.get()[http::field::authorization]);
  }

  void HandleHeader() {
    busy_ = true;
    TakeHeader();
    Offload(
        listener_->header_threads, [this] { response_ = listener_->handler.OnHeader(request_); },
        &Connection::AfterHeader);
  }

  void AfterHeader() {
    if (response_) return Respond();
    if (!boost::beast::iequals(parser_.get()[http::field::expect], "100-continue")) {
      return ReadBody();
    }
    Write(std::string(kContinue), &Connection::ReadBody);
  }

  void ReadBody() {
    OnStream([this](auto& stream) {
      http::async_read(stream, buffer_, parser_, Then(&Connection::HandleBody));
    });
  }

  void HandleBody() {
    const bool is_long = listener_->handler.IsLong(request_);
    if (const size_t most = listener_->limits.long_requests;
        is_long && listener_->CountLongRequests() >= most) {
      response_ = {429, fmt::format("{} such requests are under way; try again shortly\n", most)};
      return Respond();
    }
    long_ = is_long;
    timer_.cancel();
    request_.body = std::move(parser_.get().body());
    request_.abandoned = abandon_.get_token();
    // After its one request, a client has nothing to send but its end.
    socket_.async_wait(tcp::socket::wait_read,
                       [self = shared_from_this()](error_code) { self->abandon_.request_stop(); });
    Offload(
        long_ ? listener_->long_threads : listener_->body_threads,
        [this] { response_ = listener_->handler.OnBody(request_); }, &Connection::Respond);
  }

  void Fail(error_code error) {
    const bool from_parser = error.category() == error_code(http::error::bad_method).category();
    if (!from_parser || error == http::error::end_of_stream) return Close();
    const HttpLimits& limits = listener_->limits;
    if (error == http::error::body_limit) {
      TakeHeader();  // A Content-Length past the limit fails the header, which is whole by then.
      response_ = {413, fmt::format("the body is over {} bytes; {}\n", limits.body_bytes,
                                    listener_->options.body_advice)};
    } else if (error == http::error::header_limit) {
      response_ = {431, fmt::format("the header is over {} bytes\n", limits.header_bytes)};
    } else {
      response_ = {400, fmt::format("not a valid HTTP request: {}\n", error.message())};
    }
    Respond();
  }

  void Respond() {
    listener_->handler.OnAnswer(request_, response_->status);
    http::response<http::string_body> message;
    message.result(response_->status);
    message.keep_alive(false);
    message.set(http::field::content_type, response_->content_type);
    message.set("X-Content-Type-Options", "nosniff");
    for (const auto& [name, value] : response_->headers) message.set(name, value);
    message.content_length(response_->body.size());
    std::ostringstream text;
    text << message.base();
    if (request_.method == "HEAD") response_->body.clear();
    CloseAfter(listener_->limits.timeout);
    Write(std::move(text).str(), &Connection::Finish);
  }

  // With the response's body, once there is one.
  void Write(std::string head, Step next) {
    outgoing_ = std::move(head);
    const std::array<asio::const_buffer, 2> parts = {
        asio::buffer(outgoing_), response_ ? asio::buffer(response_->body) : asio::const_buffer()};
    OnStream([&](auto& stream) { asio::async_write(stream, parts, Then(next)); });
  }

  // Closing with a body unread would reset the connection and take the response with it.
  void Finish() {
    busy_ = false;
    CloseAfter(kLinger);
    if (tls_) {
      return tls_->async_shutdown([done = Then(&Connection::Drain)](error_code) { done({}, 0); });
    }
    error_code ignored;
    socket_.shutdown(tcp::socket::shutdown_send, ignored);
    Drain();
  }

  void Drain() {
    buffer_.clear();
    socket_.async_read_some(buffer_.prepare(16 * kKiB), Then(&Connection::Drain));
  }

  std::shared_ptr<Listener> listener_;
  tcp::socket socket_;
  asio::steady_timer timer_;
  std::shared_ptr<SSL_CTX> context_;
  std::optional<asio::ssl::stream<tcp::socket&>> tls_;
  // The limit stops an endless chunk header, which the parser's own limits do not count.
  boost::beast::flat_buffer buffer_{128 * kKiB};
  http::request_parser<http::string_body> parser_;
  HttpRequest request_;
  std::optional<HttpResponse> response_;
  std::string outgoing_;
  std::stop_source abandon_;
  bool busy_ = false;  // Between the request's header and the end of the response.
  bool long_ = false;
};

Status Listener::Listen() {
  PROFD_ASSIGN(const HostPort place, ParseHostPort(options.listen));
  error_code error;
  const auto endpoints =
      tcp::resolver(loop).resolve(place.host, std::to_string(place.port),
                                  tcp::resolver::passive | tcp::resolver::numeric_service, error);
  if (!error) acceptor.open(endpoints.begin()->endpoint().protocol(), error);
  if (!error) acceptor.set_option(tcp::acceptor::reuse_address(true), error);
  if (!error) acceptor.bind(endpoints.begin()->endpoint(), error);
  if (!error) acceptor.listen(tcp::acceptor::max_listen_connections, error);
  if (error) {
    return Error{Code::kUnavailable, fmt::format("cannot listen on {}: {}; {}", options.listen,
                                                 error.message(), options.listen_advice)};
  }
  // Asio leaves its sockets open across exec, and both programs start other programs.
  fcntl(acceptor.native_handle(), F_SETFD, FD_CLOEXEC);
  return {};
}

void Listener::Accept() {
  acceptor.async_accept([this, self = shared_from_this()](error_code error, tcp::socket socket) {
    if (!acceptor.is_open()) return;
    if (error) {  // Out of descriptors, most likely, so trying again at once would spin.
      pause.expires_after(std::chrono::milliseconds(100));
      return pause.async_wait([self](error_code) { self->Accept(); });
    }
    if (MakeRoom()) {
      fcntl(socket.native_handle(), F_SETFD, FD_CLOEXEC);
      const auto connection = std::make_shared<Connection>(self, std::move(socket));
      connections.push_back(connection);
      connection->Start();
    }
    Accept();
  });
}

// Clients that connect and say nothing must not shut out the health check.
bool Listener::MakeRoom() {
  std::erase_if(connections, [](const auto& weak) {
    const auto connection = weak.lock();
    return !connection || !(connection->open() || connection->busy());
  });
  if (connections.size() < limits.connections) return true;
  const auto idle =
      std::ranges::find_if(connections, [](const auto& weak) { return !weak.lock()->busy(); });
  if (idle == connections.end()) return false;
  idle->lock()->Close();
  return true;
}

size_t Listener::CountLongRequests() const {
  return std::ranges::count_if(connections, [](const auto& weak) {
    const auto connection = weak.lock();
    return connection && connection->is_long();
  });
}

void Listener::Stop() {
  error_code ignored;
  acceptor.close(ignored);
  pause.cancel();
  for (const auto& weak : connections) {
    if (const auto connection = weak.lock()) connection->Close();
  }
  stopping = true;
  header_threads.join();
  body_threads.join();
  long_threads.join();
}

class ListeningServer : public HttpServer {
 public:
  explicit ListeningServer(std::shared_ptr<Listener> listener) : listener_(std::move(listener)) {}
  ~ListeningServer() override { listener_->Stop(); }

  uint16_t port() const override { return listener_->acceptor.local_endpoint().port(); }

 private:
  std::shared_ptr<Listener> listener_;
};

}  // namespace

Result<std::unique_ptr<HttpServer>> HttpServer::Start(asio::io_context& loop, HttpOptions options,
                                                      HttpHandler& handler) {
  const auto listener = std::make_shared<Listener>(loop, handler, std::move(options));
  PROFD_TRY(listener->Listen());
  listener->Accept();
  return std::make_unique<ListeningServer>(listener);
}

}  // namespace profd

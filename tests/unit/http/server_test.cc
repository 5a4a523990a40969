// The HTTP server on loopback, with curl and bare sockets as its clients.
#include "daemon/serve/http/listener.h"

#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <atomic>
#include <boost/asio/io_context.hpp>

#include "lib/base/file.h"
#include "support/certificates.h"
#include "support/check.h"
#include "support/child.h"

namespace profd::test {
namespace {

class Server : public testing::Test, public HttpHandler {
 protected:
  void TearDown() override {
    hold_ = false;
    loop_.stop();
    if (thread_.joinable()) thread_.join();
    server_.reset();
  }

  void Start(const HttpLimits& limits = {.timeout = kMinute}) {
    server_ = Must(ListenForHttp(loop_, config_, *this, limits));
    thread_ = std::thread([this] { loop_.run(); });
  }

  std::optional<HttpResponse> OnHeader(const HttpRequest& request) override {
    if (request.path == "/echo" || IsLong(request)) return std::nullopt;
    return HttpResponse{200, request.path + request.authorization};
  }

  HttpResponse OnBody(const HttpRequest& request) override {
    ++bodies_;
    while (hold_ || (IsLong(request) && !request.abandoned.stop_requested())) Sleep(kMillisecond);
    return {200, request.body};
  }

  bool IsLong(const HttpRequest& request) const override { return request.path == "/long"; }

  void OnAnswer(const HttpRequest& request, unsigned status) override {
    oversized_echoes_ += request.path == "/echo" && status == 413;
  }

  UniqueFd Send(const std::string& bytes) const {
    UniqueFd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const sockaddr_in address{AF_INET, htons(server_->port()), {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)), 0);
    EXPECT_EQ(send(fd.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
    return fd;
  }

  std::string Exchange(const std::string& bytes) const { return Must(ReadAll(Send(bytes).get())); }
  std::string StatusOf(const std::string& bytes) const { return Exchange(bytes).substr(9, 3); }

  Outcome Curl(const std::string& path, const Argv& options = {}) const {
    const std::string scheme = config_.tls.cert.empty() ? "http" : "https";
    return RunCommand(Argv{"curl", "-qsS", "--noproxy", "*",
                           scheme + "://127.0.0.1:" + std::to_string(server_->port()) + path} +
                      options);
  }

  TempDir dir_;
  HttpConfig config_{.listen = "127.0.0.1:0"};
  boost::asio::io_context loop_;
  std::unique_ptr<HttpServer> server_;
  std::thread thread_;
  std::atomic<bool> hold_ = false;
  std::atomic<int> bodies_ = 0;
  std::atomic<int> oversized_echoes_ = 0;
};

TEST_F(Server, TakesEveryFormOfRequest) {
  Start();
  EXPECT_EQ(Curl("/a?b=c", {"-H", "Authorization: x"}).out, "/ax");
  EXPECT_EQ(Curl("/echo", {"-d", "plain"}).out, "plain");
  EXPECT_EQ(Curl("/echo", {"-d", "chunks", "-H", "Transfer-Encoding: chunked"}).out, "chunks");
  EXPECT_TRUE(Curl("/echo", {"-id", "x", "-H", "Expect: 100-continue"})
                  .out.starts_with("HTTP/1.1 100 Continue"));
  EXPECT_TRUE(Exchange("HEAD /a HTTP/1.0\r\n\r\n").ends_with("Content-Length: 2\r\n\r\n"));
  EXPECT_TRUE(Exchange("POST /echo HTTP/1.1\r\n\r\n").ends_with("Content-Length: 0\r\n\r\n"));
}

TEST_F(Server, RefusesWhatPassesItsLimitsAndSaysWhy) {
  Start();
  const std::string full(kMiB, 'x');
  EXPECT_TRUE(Curl("/echo", {"-d", "@" + dir_.Write("full", full)}).out == full);
  const std::string over = "@" + dir_.Write("over", full + "x");
  for (const char* header : {"Expect:", "Expect: 100-continue", "Transfer-Encoding: chunked"}) {
    EXPECT_EQ(Curl("/echo", {"-d", over, "-H", header, "-w", "%{http_code}"}).out,
              "the body is over 1048576 bytes; lower max_alerts in the receiver\n413");
  }
  EXPECT_EQ(oversized_echoes_, 3);
  EXPECT_EQ(StatusOf("GET / HTTP/1.1\r\nA: " + std::string(20000, 'a') + "\r\n\r\n"), "431");
  EXPECT_EQ(StatusOf("not HTTP at all\r\n\r\n"), "400");
  EXPECT_EQ(StatusOf("POST /echo HTTP/1.1\r\nContent-Length: -1\r\n\r\n"), "400");
  EXPECT_EQ(StatusOf("POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;" +
                     std::string(200000, 'a')),
            "400");
  EXPECT_EQ(bodies_, 1);
}

TEST_F(Server, DropsAClientThatStalls) {
  Start({.timeout = 100 * kMillisecond});
  for (const char* part : {"", "GET / HT", "POST /echo HTTP/1.1\r\nContent-Length: 9\r\n\r\nx"}) {
    EXPECT_EQ(ReadAll(Send(part).get()).value_or(""), "");
  }
  EXPECT_EQ(bodies_, 0);
}

TEST_F(Server, SilentClientsAndSlowWebhooksDoNotShutOutOthers) {
  Start({.connections = 8, .timeout = kHour});
  hold_ = true;
  const std::string post = "POST /echo HTTP/1.1\r\nContent-Length: 4\r\n\r\nslow";
  const UniqueFd slow[] = {Send(post), Send(post), Send(post), Send(post)};
  ASSERT_TRUE(Eventually([&] { return bodies_ == 4; }));
  std::vector<UniqueFd> silent;
  for (int i = 0; i < 20; ++i) silent.push_back(Send(""));
  EXPECT_EQ(Curl("/healthz").out, "/healthz");
  EXPECT_EQ(Must(ReadAll(silent[0].get())), "");
  hold_ = false;
  for (const UniqueFd& fd : slow) EXPECT_TRUE(Must(ReadAll(fd.get())).ends_with("slow"));
}

TEST_F(Server, LongRequestsHaveTheirOwnLimit) {
  Start({.timeout = kHour, .handlers = 1, .long_requests = 2});
  const std::string get = "GET /long HTTP/1.1\r\n\r\n";
  UniqueFd waiting[] = {Send(get), Send(get)};
  ASSERT_TRUE(Eventually([&] { return bodies_ == 2; }));
  EXPECT_EQ(StatusOf(get), "429");
  EXPECT_EQ(Curl("/echo", {"-d", "served"}).out, "served");
  waiting[0].Reset();
  EXPECT_TRUE(Eventually([&] {
    Send(get);
    return bodies_ > 3;
  }));
}

TEST_F(Server, ATakenPortIsNamed) {
  Start();
  const HttpConfig same{.listen = "127.0.0.1:" + std::to_string(server_->port())};
  boost::asio::io_context loop;
  EXPECT_EQ(ListenForHttp(loop, same, *this).error().message,
            "cannot listen on " + same.listen + ": Address already in use; change http.listen");
}

TEST_F(Server, ItsCertificateRotatesAndSurvivesAHalfDoneRotation) {
  CertificateAuthority first;
  CertificateAuthority second("Another CA");
  const auto install = [&](const std::string& source, const char* name) {
    return dir_.Write(name, Must(ReadFile(source)));
  };
  const Certificate before = first.IssueServer();
  const Certificate after = second.IssueServer();
  config_.tls = {install(before.cert, "cert"), install(after.key, "key")};
  EXPECT_TRUE(ListenForHttp(loop_, config_, *this).error().message.starts_with("http.tls.key"));
  install(before.key, "key");
  Start();
  EXPECT_EQ(Curl("/echo", {"--cacert", first.ca(), "-d", "secret"}).out, "secret");
  EXPECT_FALSE(ReadAll(Send("GET / HTTP/1.1\r\n\r\n").get()).value_or("").starts_with("HTTP"));
  install(after.cert, "cert");
  EXPECT_EQ(Curl("/a", {"--cacert", first.ca()}).out, "/a");
  install(after.key, "key");
  EXPECT_EQ(Curl("/a", {"--cacert", second.ca()}).out, "/a");
  EXPECT_NE(Curl("/a", {"--cacert", first.ca()}).status, 0);
}

}  // namespace
}  // namespace profd::test

#include "daemon/serve/grpc/access.h"

#include <sys/socket.h>

#include <array>

#include "daemon/serve/grpc/connections.h"
#include "support/check.h"

namespace profd::test {
namespace {

Peer Remote(std::vector<std::string> names) {
  return {.address = "10.0.0.7:1", .names = std::move(names), .check_certificate = [] {
            return Status();
          }};
}

TEST(Access, WithNoListsAnyNameReadsAndNoneDeletes) {
  EXPECT_TRUE(Authorize(Remote({"root"}), {}, Role::kReader).ok());
  EXPECT_FALSE(Authorize(Remote({"root"}), {}, Role::kAdmin).ok());
}

TEST(Access, NamesMatchExactly) {
  const ServerConfig::Tls lists{.readers = {"oncall"}, .admins = {"ops"}};
  for (const std::string& name : {std::string("Oncall"), std::string("oncall2"), std::string("*"),
                                  std::string("ops\0.other", 10)}) {
    EXPECT_FALSE(Authorize(Remote({name}), lists, Role::kReader).ok()) << name;
  }
  EXPECT_FALSE(Authorize(Remote({}), lists, Role::kReader).ok());
  EXPECT_TRUE(Authorize(Remote({"ops"}), lists, Role::kReader).ok());
}

TEST(Access, TheAuditLogUsesTheNameThatWasListed) {
  const Caller caller = Identify(Remote({"laptop", "ops"}), {.admins = {"ops"}});
  EXPECT_EQ(caller.name, "ops (10.0.0.7:1)");
  EXPECT_TRUE(caller.admin);
  EXPECT_FALSE(caller.local);
  EXPECT_EQ(Identify(Remote({"a\nb"}), {}).name, R"(a\x0ab (10.0.0.7:1))");
}

std::array<UniqueFd, 2> SocketPair() {
  int fds[2] = {-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds);
  return {UniqueFd(fds[0]), UniqueFd(fds[1])};
}

TEST(Connections, TheLimitIsForEachKindAndCountsOnlyOpenSockets) {
  Connections connections;
  std::vector<std::array<UniqueFd, 2>> sockets;
  const auto add = [&](Peer::Kind kind) {
    sockets.push_back(SocketPair());
    return connections.Add(sockets.back()[0].get(), {kind});
  };
  for (size_t i = 0; i < kMaxConnections; ++i) ASSERT_TRUE(add(Peer::Kind::kLocalUser));
  EXPECT_FALSE(add(Peer::Kind::kLocalUser));
  EXPECT_TRUE(add(Peer::Kind::kRoot));
  sockets[0] = {};
  EXPECT_TRUE(add(Peer::Kind::kLocalUser));
}

TEST(Connections, DisconnectSparesASocketThatReusesTheNumber) {
  Connections connections;
  const auto first = SocketPair();
  const auto second = SocketPair();
  ASSERT_TRUE(connections.Add(first[0].get(), {}));
  ASSERT_GE(dup2(second[0].get(), first[0].get()), 0);
  connections.DisconnectAll();
  EXPECT_EQ(send(second[0].get(), "x", 1, MSG_NOSIGNAL), 1);

  ASSERT_TRUE(connections.Add(first[0].get(), {}));
  connections.DisconnectAll();
  EXPECT_EQ(send(second[0].get(), "x", 1, MSG_NOSIGNAL), -1);
}

}  // namespace
}  // namespace profd::test

// A synthetic host on which a test stages incidents.
#pragma once

#include <gmock/gmock.h>

#include "lib/base/proto_time.h"
#include "lib/explain/explain.h"
#include "support/scene.h"

namespace profd::test {

// "api" and "db" work steadily throughout. The usual incident is from second 60 to 75.
class Story : public testing::Test {
 protected:
  static constexpr Nanos kLength = 100 * kSecond;
  static constexpr Nanos kFrom = 60 * kSecond;
  static constexpr Nanos kTo = 75 * kSecond;
  static constexpr int32_t kApi = 100;
  static constexpr int32_t kDb = 200;

  explicit Story(bool with_waits = true) {
    for (Nanos time = kSecond / 20; with_waits && time < kLength; time += kSecond / 10) {
      scene_.writer().waits().AddPass(time);
    }
    scene_.Play(Api("main;serve;parse", 0.3, 0, kLength));
    scene_.Play(Db("main;query", 0.2, 0, kLength));
  }

  static Load Of(const std::string& name, int32_t pid, const std::string& stack, double cores,
                 Nanos from, Nanos to) {
    return {name, stack, cores, from, to, pid, "/usr/bin/" + name, "/" + name + ".service"};
  }
  static Load Api(const std::string& stack, double cores = 1, Nanos from = kFrom, Nanos to = kTo) {
    return Of("api", kApi, stack, cores, from, to);
  }
  static Load Db(const std::string& stack, double cores = 1, Nanos from = kFrom, Nanos to = kTo) {
    return Of("db", kDb, stack, cores, from, to);
  }
  static Load OnThread(int32_t tid, Load load) {
    load.tid = tid;
    return load;
  }

  // A process of "mailer" from its start to its end, in seconds.
  void RunMailer(int32_t pid, int from, int to) {
    Load mailer = Of("mailer", pid, "main;send", 0.4, from * kSecond, to * kSecond);
    mailer.born = mailer.from;
    scene_.Play(mailer);
    if (mailer.to < kLength) scene_.End(mailer);
  }

  v1::ExplainResponse Ask(Filter filter = {}, Nanos begin = 0, Filter kept_with = {}) {
    if (!std::exchange(sealed_, true)) scene_.Seal(kLength);
    const Recording recording{.window = scene_.Between(begin, kLength),
                              .filter = std::move(filter),
                              .new_symbolizer = [&] { return scene_.NewSymbolizer(); },
                              .kept_with = std::move(kept_with)};
    const Window whole = scene_.Whole();
    return Must(Explain({&recording, 1}, &whole, 0));
  }

  v1::Finding OnlyFinding(Filter filter = {}, Nanos begin = 0) {
    const v1::ExplainResponse answer = Ask(std::move(filter), begin);
    if (answer.findings_size() != 1)
      throw std::runtime_error("not one finding:\n" + answer.DebugString());
    return answer.findings(0);
  }

  static std::string Gist(const v1::Finding& finding) {
    return finding.kind() + " " + finding.process() + " " + finding.function();
  }
  static double SecondOf(const google::protobuf::Timestamp& time) {
    return ToSeconds(NanosOf(time) - SyntheticHeader(0).wall_offset);
  }

  Scene scene_;
  bool sealed_ = false;
};

}  // namespace profd::test

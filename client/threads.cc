#include "lib/query/threads.h"

#include <fmt/format.h>
#include "client/commands.h"
#include "client/coverage.h"
#include "client/fitting.h"
#include "client/selection.h"
#include "client/sources.h"
#include "client/summaries.h"
#include "client/threads_text.h"
#include "lib/base/proto_time.h"
#include "lib/base/units.h"

namespace profd::client {
namespace {

// The moment is the end of a window, so it is found as windows are, in captures and bundles too.
Arguments AsWindow(Arguments arguments) {
  if (arguments.Has("--at")) arguments.options["--until"] = arguments.All("--at");
  arguments.options["--last"] = {fmt::format("{}s", kThreadsLookBack / kSecond)};
  return arguments;
}

Result<int> RunThreads(Session& session, const Arguments& arguments) {
  if (arguments.Has("--at")) PROFD_TRY(arguments.WallTime("--at", WallNow()));
  v1::SummarizeRequest request;
  request.mutable_threads();
  PROFD_ASSIGN(Summaries summaries, Summarize(session, AsWindow(arguments), request));

  // Among many hosts, each thread and deadlock names its own.
  v1::Threads all;
  std::string text;
  for (auto& [host, answer] : summaries.answers) {
    v1::Threads& dump = *answer.mutable_dump();
    const std::string prefix = session.many_hosts ? host + ": " : "";
    if (!session.json) {
      session.console.Note(fmt::format("{}{}: {}.", prefix, FormatWallTime(NanosOf(dump.time())),
                                       DescribeThreadCounts(dump)));
      if (session.many_hosts) text += fmt::format("{}== {} ==\n", text.empty() ? "" : "\n", host);
      text += FormatThreads(dump, arguments.Has("--idle"), TerminalColumns());
    }
    if (session.many_hosts) {
      for (v1::ThreadState& thread : *dump.mutable_threads()) thread.set_host(host);
      for (v1::Deadlock& deadlock : *dump.mutable_deadlocks()) deadlock.set_host(host);
    }
    const uint32_t omitted = all.threads_omitted() + dump.threads_omitted();
    all.MergeFrom(dump);
    all.set_threads_omitted(omitted);
    answer.clear_dump();
  }

  JsonObject json;
  if (session.json && !summaries.answers.empty()) {
    if (!session.many_hosts) json.AddFieldsOf(summaries.answers.front().second);
    json.AddFieldsOf(all);
  }
  return PrintAnswer(session, arguments, summaries.outcomes, std::move(json), text);
}

}  // namespace

Command ThreadsCommand() {
  return {
      .name = "threads",
      .summary = "Show what each thread was doing at a past moment, and whom it waited for",
      .groups =
          {SourceOptions(),
           {"Moment",
            {{"--at", "T", "14:32, \"10m ago\", RFC 3339 or @EPOCH [now, or the source's end]"},
             {"--boot", "N", "0 is this boot, -1 the end of the one before"}}},
           FilterOptionsWithout({"--cpu", "--event"}),
           {"Output",
            {{"--idle", "", "Show the whole stacks of idle threads, and not a line for each group"},
             StrictOption()}}},
      .examples = R"(  profctl threads --unit api
  profctl threads --at 03:12 --pid 1234
  profctl threads --at "5m ago" --reason lock,disk
  profctl threads -i hang.tar.zst --no-kernel
  profctl threads --json | jq '.threads[] | select(.holder_tid)')",
      .run = RunThreads};
}

}  // namespace profd::client

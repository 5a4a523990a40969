#include "daemon/serve/http/scrape_windows.h"

namespace profd {
namespace {

constexpr Nanos kLongestPause = 3 * kSecond;

}  // namespace

Nanos ScrapeWindows::Begin(const std::string& client, Nanos now, Nanos length) {
  const std::lock_guard lock(mutex_);
  std::erase_if(answers_,
                [&](const auto& entry) { return now - entry.second.time > kLongestPause; });
  const auto last = answers_.extract(client);
  // Whoever asks twice by hand should get about the length that they asked for.
  return last && now - last.mapped().time <= length / 4 ? last.mapped().window_end : now;
}

void ScrapeWindows::NoteAnswered(const std::string& client, Nanos end, Nanos now) {
  const std::lock_guard lock(mutex_);
  answers_[client] = {end, now};
}

}  // namespace profd

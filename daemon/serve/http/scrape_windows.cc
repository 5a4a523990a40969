#include "daemon/serve/http/scrape_windows.h"

#include <algorithm>

namespace profd {
namespace {

constexpr Nanos kLongestPause = 3 * kSecond;

}  // namespace

Nanos ScrapeWindows::Begin(const std::string& client, Nanos now, Nanos length) {
  const std::lock_guard lock(mutex_);
  std::erase_if(ends_, [&](const auto& entry) { return now - entry.second > kLongestPause; });
  const auto last = ends_.extract(client);
  // Whoever asks twice by hand should get about the length that they asked for.
  return last && now - last.mapped() <= length / 4 ? std::min(last.mapped(), now) : now;
}

void ScrapeWindows::NoteAnswered(const std::string& client, Nanos end) {
  const std::lock_guard lock(mutex_);
  ends_[client] = end;
}

}  // namespace profd

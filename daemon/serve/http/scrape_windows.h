#pragma once

#include <map>
#include <mutex>
#include <string>

#include "lib/base/clock.h"

namespace profd {

// Joins up the windows of a scraper, which asks again a moment after each answer: Parca once it has
// stored the profile, and Alloy a second later. Thread-safe.
class ScrapeWindows {
 public:
  // Where the window of a request begins: at `now`, or where the client's last one has just ended.
  Nanos Begin(const std::string& client, Nanos now, Nanos length);

  void NoteAnswered(const std::string& client, Nanos end, Nanos now);

 private:
  struct Answer {
    Nanos window_end = 0;
    Nanos time = 0;
  };

  std::mutex mutex_;
  std::map<std::string, Answer> answers_;
};

}  // namespace profd

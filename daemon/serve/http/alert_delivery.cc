#include "daemon/serve/http/alert_delivery.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <map>
#include <random>
#include <span>
#include <thread>

#include "daemon/serve/http/alert_capture.h"
#include "daemon/serve/http/alert_route.h"
#include "daemon/serve/http/remote_backend.h"
#include "profd/v1/status.pb.h"

namespace profd {
namespace {

constexpr size_t kHostsAtOnce = 16;
constexpr Nanos kTimeLimit = 20 * kSecond;  // What is not begun by then is left for the retry.

struct Parcel {
  const Alert* alert;
  Delivery* delivery;
};

std::string OwnHostname() {
  char name[HOST_NAME_MAX + 1] = {};
  gethostname(name, sizeof(name) - 1);
  return name;
}

void RecordError(Delivery& delivery, const Error& error) {
  const bool lasting = error.code == Code::kInvalidArgument || error.code == Code::kOutOfRange ||
                       error.code == Code::kPermissionDenied;
  delivery.outcome = lasting ? AlertOutcome::kRefused : AlertOutcome::kFailed;
  delivery.detail = error.message;
}

struct Courier {
  Status CheckTime() const {
    if (!stop.stop_requested() && MonotonicNow() < deadline) return {};
    return Error{Code::kDeadlineExceeded, "there was no time left for it; send it again"};
  }

  // Removes the parcels that it has dealt with. The error is that of the rest.
  Status Deliver(const std::string& address, std::span<const Parcel>& parcels) const {
    PROFD_TRY(CheckTime());
    PROFD_ASSIGN(const HttpBackend host,
                 address.empty() ? local : ConnectToPeer(address, config.forward, stop));
    PROFD_ASSIGN(const v1::GetStatusResponse status, host.get_status());
    for (; !parcels.empty(); parcels = parcels.subspan(1)) {
      PROFD_TRY(CheckTime());
      Delivery& delivery = *parcels[0].delivery;
      if (const auto capture = CaptureAlert(*parcels[0].alert, config, status, host, creator);
          capture.ok()) {
        delivery.outcome = capture->existed ? AlertOutcome::kRepeated : AlertOutcome::kCaptured;
        delivery.detail = capture->id;
      } else {
        RecordError(delivery, capture.error());
      }
    }
    return {};
  }

  const AlertsConfig& config;
  const HttpBackend& local;
  const std::string& creator;
  const std::stop_token& stop;
  const Nanos deadline = MonotonicNow() + kTimeLimit;
};

}  // namespace

std::vector<Delivery> DeliverAlerts(const std::vector<Alert>& alerts, const AlertsConfig& config,
                                    const HttpBackend& local, const std::string& creator,
                                    const std::stop_token& stop) {
  std::vector<Delivery> deliveries(alerts.size());
  std::map<std::string, std::vector<Parcel>> by_host;
  const std::string hostname = OwnHostname();
  for (size_t i = 0; i < alerts.size(); ++i) {
    if (!alerts[i].firing) continue;
    if (const auto host = RouteAlert(alerts[i].labels, config.forward, hostname); host.ok()) {
      deliveries[i].host = *host;
      by_host[*host].push_back({&alerts[i], &deliveries[i]});
    } else {
      RecordError(deliveries[i], host.error());
    }
  }

  // In a fixed order, the same dead hosts would use up the time of every retry.
  std::vector<std::pair<std::string, std::vector<Parcel>>> queue(by_host.begin(), by_host.end());
  std::ranges::shuffle(queue, std::minstd_rand(MonotonicNow()));
  const Courier courier{config, local, creator, stop};
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < queue.size(); i = next++) {
      std::span<const Parcel> parcels = queue[i].second;
      Status status;
      try {
        status = courier.Deliver(queue[i].first, parcels);
      } catch (const std::exception& exception) {
        status = Error{Code::kResourceExhausted, exception.what()};
      }
      for (const Parcel& parcel : parcels) RecordError(*parcel.delivery, status.error());
    }
  };
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < std::min(queue.size(), kHostsAtOnce)) helpers.emplace_back(work);
  } catch (const std::system_error&) {
    // Out of threads: those that there are do all the work.
  }
  work();
  helpers.clear();
  return deliveries;
}

}  // namespace profd

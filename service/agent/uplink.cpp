#include "service/agent/uplink.hpp"

#include <utility>

#include "base/log.hpp"
#include "core/util/error.hpp"
#include "service/http/gzip.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr auto kTimeout = 3s;
constexpr auto kSpan = 30s;
constexpr auto kAfterRefusal = 5s;

double unix_seconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string first_line(const HttpResponse& response) {
  return response.body.substr(0, std::min<size_t>(response.body.find('\n'), 300));
}

}  // namespace

Uplink::Uplink(const Url& hub, const AgentSettings& settings)
    : hub_(hub),
      base_(hub.path.substr(0, hub.path.find_last_not_of('/') + 1)),
      client_(hub, settings.hub_client(kTimeout)),
      spool_(settings.spool_path, settings.spool_bytes) {}

std::optional<HubOrders> Uplink::send(const AgentReport& report) {
  std::optional<HubOrders> orders;
  std::string problem;
  try {
    const HttpResponse response = client_.post(base_ + std::string(kSyncPath), encode(report));
    if (response.status != 200)
      throw Error("It answered {}: {}", response.status, first_line(response));
    orders = decode_orders(response.body);
  } catch (const std::runtime_error& error) {
    problem = error.what();
  }
  if (std::exchange(problem_, problem) == problem) return orders;
  if (orders) {
    log::info("reporting to {} as {}", hub_.origin(), report.host);
  } else {
    log::warn("cannot report to {}, and will keep trying: {}", hub_.origin(), problem);
  }
  return orders;
}

void Uplink::end_span(const AgentReport& report, const Probers& probers, Time now) {
  const std::string lines = std::exchange(span_was_missed_, false) ? backlog_.lines(probers) : "";
  if (!lines.empty()) {
    spool_.push({.key = fmt::format("{:016x}-{}", report.instance, report.sequence),
                 .t = unix_seconds(),
                 .body = gzip(lines)});
  }
  backlog_ = {};
  span_began_ = now;
}

// One batch a second catches up thirty times as fast as the spool filled, and a hub that thousands
// of agents are catching up with can ask for less.
void Uplink::drain() {
  const std::optional<Spool::Entry> entry = spool_.oldest();
  if (!entry) return;
  const std::string target = fmt::format("{}{}?age={:.3f}", base_, kObservationsPath,
                                         std::max(0.0, unix_seconds() - entry->t));
  HttpResponse response{.status = 503};
  try {
    response = client_.post(target, entry->body,
                            {{"Content-Encoding", "gzip"}, {"Idempotency-Key", entry->key}});
  } catch (const ConnectionError& error) {
    log::debug("cannot send a spooled batch: {}", error.what());
  }
  const bool is_refused = response.status == 400 || response.status == 413;
  if (is_refused) {
    log::warn("the hub refused a spooled batch: {}", first_line(response));
    spool_.drop(entry->id);
  } else if (response.status == 200) {
    spool_.remove(entry->id);
  } else {
    next_drain_ = Clock::now() + kAfterRefusal;
  }
}

std::optional<HubOrders> Uplink::exchange(const AgentReport& report, const Probers& probers,
                                          Time now) {
  const bool was_up = is_up();
  std::optional<HubOrders> orders = send(report);
  span_was_missed_ = span_was_missed_ || !orders;
  if (now - span_began_ >= kSpan || (orders && !was_up) || report.finished) {
    end_span(report, probers, now);
  }
  if (orders && now >= next_drain_) drain();
  return orders;
}

}  // namespace graylink::service

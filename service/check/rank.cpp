#include "service/check/rank.hpp"

#include "base/log.hpp"
#include "base/sleep.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr auto kRetry = 200ms;
constexpr auto kQuietWait = 3s;  // ranks never start at quite the same time

}  // namespace

Rank::Rank(const CheckSettings& settings, Post post)
    : settings_(settings),
      post_(std::move(post)),
      agent_(settings.agent),
      load_(agent_.probers(), settings.agent.host) {
  Probers& probers = agent_.probers();
  probers.open();
  if (probers.all().empty() && settings.membership.ranks == 1) {
    throw Error("{}", probers.problems().front());
  }
  for (const std::string& problem : probers.problems()) log::warn("not probing from {}", problem);
}

std::optional<int> Rank::run(const std::stop_token& stop) {
  stop_ = stop;
  return agent_.run(*this, stop);
}

void Rank::wait_until(Time deadline) {
  sleep_for(deadline - Clock::now(), stop_);
}

std::optional<HubOrders> Rank::exchange(AgentReport& report, const Measurements& /*measured*/) {
  report.rank = settings_.membership.rank;
  report.ranks = settings_.membership.ranks;
  report.load = load_answer_;
  std::optional<HubOrders> orders = send(report);
  if (!orders) return orders;
  if (report.sequence == 1 && report.rank != 0) log::end_progress();
  load_.count(report.ports, orders->packets_per_second);
  if (!orders->load.empty()) load_answer_ = encode(load_.run(decode_load_order(orders->load)));
  return orders;
}

std::optional<HubOrders> Rank::send(const AgentReport& report) {
  const std::string hub = settings_.membership.rendezvous.value_or(HostPort()).text();
  const std::string body = encode(report);
  const bool has_joined = report.sequence > 1;
  for (const Time began = Clock::now();; sleep_for(kRetry, stop_)) {
    HttpResponse response;
    try {
      response = post_(body);
    } catch (const TokenRefused&) {
      response = {401,
                  "the token is missing or wrong; give every rank the same GRAYLINK_TOKEN, and the "
                  "same release of graylink"};
    } catch (const ConnectionError& error) {
      response = {503, error.what()};
    }
    if (response.status == 200) return decode_orders(response.body);
    const std::string why =
        printable(response.body.substr(0, std::min<size_t>(response.body.find('\n'), 500)));
    const bool may_pass = response.status == 429 || response.status == 503;
    if (!may_pass) throw Error("{} refused rank {}: {}", hub, report.rank, why);
    if (stop_.stop_requested()) return std::nullopt;
    const Clock::duration silence = Clock::now() - began;
    if (silence > settings_.hub.wait) {
      throw Error(
          "rank 0 {}: {} at {}; check that it is running, and that no firewall is in the way",
          has_joined ? "stopped answering" : "never arrived", why, hub);
    }
    if (!has_joined && silence > kQuietWait)
      log::progress(fmt::format("waiting for rank 0: {} at {}", why, hub));
  }
}

}  // namespace graylink::service

#include "service/agent/serve.hpp"

#include <algorithm>
#include <fstream>
#include <utility>

#include "base/signals.hpp"
#include "core/util/statistics.hpp"
#include "service/agent/admin_server.hpp"
#include "service/agent/agent.hpp"
#include "service/agent/privileges.hpp"
#include "service/agent/uplink.hpp"
#include "service/http/daemon.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

// Measures the process itself, every few seconds.
class FootprintMeter {
 public:
  Footprint read(Time now) {
    if (now - read_at_ < 5s) return last_;
    const double cpu = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
    const std::chrono::duration<double> elapsed = now - std::exchange(read_at_, now);
    last_.cpu_ratio = static_cast<float>((cpu - std::exchange(cpu_, cpu)) / elapsed.count());
    uint64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    last_.resident_bytes = pages * sysconf(_SC_PAGESIZE);
    return last_;
  }

 private:
  Footprint last_;
  Time read_at_;
  double cpu_ = 0;
};

void add_totals(std::span<const verbs::Prober::Results> results, const Probers& probers,
                std::vector<ProbeTotals>& all) {
  for (ProbeTotals& totals : all) {
    totals.flows = 0;
    totals.median_rtt_us.reset();
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const verbs::PortInfo& port = probers.all()[i]->port();
    const std::string device = port.name.substr(0, port.name.find(':'));
    auto totals = std::ranges::find_if(
        all, [&](const ProbeTotals& it) { return it.device == device && it.port == port.number; });
    if (totals == all.end()) totals = all.insert(totals, {device, port.number});
    totals->flows = static_cast<uint32_t>(probers.flows_of(i));
    std::vector<double> times;
    for (const Observation& probes : results[i].probes) {
      totals->sent += probes.sent;
      totals->lost += probes.lost;
      times.insert(times.end(), probes.rtt_us.begin(), probes.rtt_us.end());
    }
    if (!times.empty()) totals->median_rtt_us = median(std::move(times));
  }
}

// What `graylink agent` adds to an Agent: the spool, the admin server and systemd.
class Daemon final : public AgentDriver {
 public:
  Daemon(const AgentSettings& settings, Uplink* uplink)
      : settings_(settings), uplink_(uplink), admin_(settings), agent_(settings) {
    agent_.view().started =
        static_cast<double>(std::chrono::system_clock::now().time_since_epoch() / 1s);
  }

  void run(const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { admin_.wakeup().ring(); });
    agent_.run(*this, stop);
  }

  std::optional<HubOrders> exchange(AgentReport& report, const Measurements& measured) override {
    if (report.finished) notify_systemd("STOPPING=1");
    // By now the devices have been closed, or opened again.
    for (const HttpServer::Reply& reply : std::exchange(request_.replies, {})) {
      reply({200, request_.released ? "Released.\n" : "Resumed.\n"});
    }
    std::optional<HubOrders> orders;
    if (uplink_ != nullptr) orders = send(report, measured);
    admin_.show(agent_.view());
    if (report.sequence == 1) notify_systemd("READY=1");
    return orders;
  }

  void wait_until(Time deadline) override {
    std::array fds{admin_.wakeup().watch()};
    poll_until(fds, deadline);
    admin_.wakeup().silence();
    request_ = admin_.take_request();
    agent_.set_released(request_.released);
  }

 private:
  std::optional<HubOrders> send(AgentReport& report, const Measurements& measured) {
    const Time now = Clock::now();
    const Probers& probers = agent_.probers();
    AgentView& view = agent_.view();
    add_totals(measured.probes, probers, view.probes);
    uplink_->backlog().add(measured.probes, probers, settings_.host);
    uplink_->backlog().add(measured.sensors.ports);
    uplink_->backlog().add(measured.sensors.records);
    report.footprint = meter_.read(now);
    report.footprint.spooled_bytes = uplink_->spool().bytes();

    std::optional<HubOrders> orders = uplink_->exchange(report, probers, now);
    view.hub_up = uplink_->is_up();
    view.spooled_bytes = uplink_->spool().bytes();
    view.dropped_reports = uplink_->spool().dropped();
    return orders;
  }

  const AgentSettings& settings_;
  Uplink* uplink_;  // null with no hub
  AdminServer admin_;
  Agent agent_;
  AdminServer::ReleaseRequest request_;
  FootprintMeter meter_;
};

}  // namespace

void serve_agent(const AgentSettings& settings) {
  std::unique_ptr<Uplink> uplink;
  if (settings.hub) uplink = std::make_unique<Uplink>(*settings.hub, settings);
  drop_privileges(settings);
  const std::stop_token stop = stop_on_signal();
  Daemon(settings, uplink.get()).run(stop);
}

}  // namespace graylink::service

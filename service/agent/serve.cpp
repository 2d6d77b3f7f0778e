#include "service/agent/serve.hpp"

#include <algorithm>
#include <fstream>
#include <utility>

#include <absl/strings/str_join.h>

#include "base/log.hpp"
#include "base/signals.hpp"
#include "core/util/statistics.hpp"
#include "core/util/text.hpp"
#include "service/agent/admin_server.hpp"
#include "service/agent/privileges.hpp"
#include "service/agent/sensors.hpp"
#include "service/agent/uplink.hpp"
#include "service/http/daemon.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

// Measures the process itself, every few seconds.
class Gauge {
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

void add_totals(const Agent::Results& results, const Probers& probers,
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

std::string scope_of(std::vector<std::string> devices) {
  std::ranges::sort(devices);
  return absl::StrJoin(devices, ",").substr(0, kMaxNameBytes);
}

class Daemon {
 public:
  Daemon(const AgentSettings& settings, Uplink* uplink)
      : settings_(settings),
        uplink_(uplink),
        admin_(settings),
        agent_({.host = settings.host, .scope = scope_of(settings.ports.devices)}, settings.ports,
               settings.traces),
        sensors_(settings) {
    view_.started = static_cast<double>(std::chrono::system_clock::now().time_since_epoch() / 1s);
  }

  void run(const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { admin_.doorbell().ring(); });
    std::array fds{admin_.doorbell().watch()};
    for (bool first = true; !stop.stop_requested(); first = false) {
      const Time began = Clock::now();
      const std::chrono::milliseconds pause = turn(began, false);
      if (first) notify_systemd("READY=1");
      poll_until(fds, began + pause);
      admin_.doorbell().silence();
    }
    notify_systemd("STOPPING=1");
    turn(Clock::now(), true);
  }

 private:
  void release(bool released) {
    if (std::exchange(released_, released) == released) return;
    if (released) {
      agent_.probers().close();
      sensors_.close();
      view_.sweep = {};
    }
    log::info(fmt::runtime(released ? "released every device and hook" : "resuming"));
  }

  SensorOutput sense(Time now) {
    view_.collectors.clear();
    if (released_)
      return {.introduction = {.problems = {"it has been asked to release its devices"}}};
    std::vector<std::string> closed;
    if (settings_.probes && uplink_ != nullptr) {
      closed = agent_.probers().tend(now);
      view_.collectors.push_back({"probes", !agent_.probers().all().empty(),
                                  std::chrono::duration<double>(Clock::now() - now).count()});
    }
    return sensors_.read(now, closed, view_, false);
  }

  std::chrono::milliseconds turn(Time now, bool last) {
    const AdminServer::Wish wish = admin_.take_wish();
    release(wish.released);
    SensorOutput sensed = last ? SensorOutput() : sense(now);
    for (const HttpServer::Reply& reply : wish.replies) {
      reply({200, released_ ? "Released.\n" : "Resumed.\n"});
    }
    std::chrono::milliseconds pause = kReportPeriod;
    if (uplink_ != nullptr) pause = report(std::move(sensed), now, last);

    admin_.show(view_);
    return pause;
  }

  std::chrono::milliseconds report(SensorOutput sensed, Time now, bool last) {
    const Probers& probers = agent_.probers();
    const Agent::Results results = agent_.take();
    add_totals(results, probers, view_.probes);
    uplink_->backlog().add(results, probers, settings_.host);
    uplink_->backlog().add(sensed.ports);
    uplink_->backlog().add(sensed.records);

    AgentReport report = agent_.report(results, std::move(sensed.introduction), Clock::now());
    std::ranges::move(sensed.observations, std::back_inserter(report.observations));
    report.ports = std::move(sensed.ports);
    std::ranges::move(sensed.records, std::back_inserter(unsent_records_));
    report.records = take_report_lines(unsent_records_);
    report.finished = last;
    report.footprint = gauge_.read(now);
    report.footprint.spooled_bytes = uplink_->spool().bytes();

    std::optional<HubOrders> orders = uplink_->exchange(report, probers, now);
    view_.hub_up = uplink_->is_up();
    view_.spooled_bytes = uplink_->spool().bytes();
    view_.dropped_reports = uplink_->spool().dropped();
    if (!orders) return kReportPeriod;
    const std::chrono::milliseconds pause(orders->report_after_ms);
    agent_.obey(std::move(*orders));
    return std::clamp<std::chrono::milliseconds>(pause, 200ms, 2s);
  }

  const AgentSettings& settings_;
  Uplink* uplink_;  // null with no hub
  AdminServer admin_;
  Agent agent_;
  Sensors sensors_;
  AgentView view_;
  std::vector<Record> unsent_records_;
  Gauge gauge_;
  bool released_ = false;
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

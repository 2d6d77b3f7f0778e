// Runs the WAN's recorders, and posts their batches to the hub by way of a spool of its own.
#include <thread>
#include <utility>

#include "base/entropy.hpp"
#include "base/log.hpp"
#include "base/sleep.hpp"
#include "core/util/error.hpp"
#include "service/agent/sensors/sensor.hpp"
#include "service/wan/outbox.hpp"
#include "service/wan/wan_service.hpp"
#include "wan/kernel.hpp"
#include "wan/recorder.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

class WanSensor final : public Sensor {
 public:
  WanSensor(const SensorSettings& settings, const Url& hub)
      : sites_(wan::read_sites(settings.sites)),
        recorder_(sites_, settings.host, settings.collects("wan")),
        target_(fmt::format("{}{}", hub.path.substr(0, hub.path.find_last_not_of('/') + 1),
                            wan::kBatchesPath)),
        client_(hub, settings.hub_client(10s)),
        outbox_(settings.spool_path.empty() ? "" : settings.spool_path + ".wan",
                settings.spool_bytes),
        sending_([this](const std::stop_token& stop) { keep_sending(stop); }),
        recording_([this](const std::stop_token& stop) { record(stop); }) {
    log::info("recording the bytes between sites");
  }

  void read(Time /*now*/, SensorOutput& /*out*/, AgentView& view) override {
    view.wan = outbox_.counts();
    const std::scoped_lock lock(mutex_);
    if (!failure_.empty()) throw Error("{}", failure_);
  }

 private:
  void record(const std::stop_token& stop) {
    try {
      recorder_.run(
          stop, [&](const wan::Batch& batch) { outbox_.add(batch); },
          [&] { return outbox_.is_backed_up(); });
    } catch (const std::runtime_error& error) {
      const std::scoped_lock lock(mutex_);
      failure_ = error.what();
    }
  }

  // Every host ends its slot at once, so each sends at moments of its own. It hurries for a while
  // after a log has had to wait, as more of it will follow.
  void keep_sending(const std::stop_token& stop) {
    Random random(entropy());
    const auto spread_ms = static_cast<uint64_t>(sites_.layout.slot_s) * 1000 / 4;
    Time hurry_until;
    for (bool is_last = false; !is_last;) {
      sleep_for(
          std::chrono::milliseconds(Clock::now() < hurry_until ? 100 : random.below(spread_ms)),
          stop);
      is_last = stop.stop_requested();
      const bool was_backed_up = outbox_.is_backed_up();
      const Time deadline = Clock::now() + 5s;
      while (outbox_.send_oldest([this](const std::string& body) { return send(body); }) &&
             Clock::now() < deadline) {
        if (was_backed_up) hurry_until = Clock::now() + 3s;
      }
    }
  }

  wan::Outbox::Outcome send(const std::string& body) {
    using enum wan::Outbox::Outcome;
    HttpResponse response;
    try {
      response = client_.post(target_, body);
    } catch (const ConnectionError& error) {
      response = {0, error.what()};
    }
    const bool is_refused = response.status == 400 || response.status == 413;
    if (std::exchange(last_status_, response.status) != response.status && response.status != 200) {
      log::warn("{} a batch of WAN bytes: {}", is_refused ? "the hub refused" : "spooling",
                response.body.substr(0, std::min<size_t>(response.body.find('\n'), 300)));
    }
    if (response.status == 200) return taken;
    return is_refused ? refused : deferred;
  }

  wan::Sites sites_;
  wan::Recorder recorder_;
  std::string target_;
  HttpClient client_;
  unsigned last_status_ = 200;
  wan::Outbox outbox_;
  std::mutex mutex_;  // guards the next
  std::string failure_;
  std::jthread sending_;
  std::jthread recording_;  // it ends first, so that its last batch is sent
};

std::unique_ptr<Sensor> make_wan_sensor(const SensorSettings& settings) {
  if (!settings.hub) throw Error("--sites needs a hub to keep the ledger; add --hub");
  return std::make_unique<WanSensor>(settings, *settings.hub);
}

Readiness wan_readiness() {
  return try_sensor("WAN bytes", "`graylink wan record` can hook this host's sockets",
                    [] { const wan::KernelRecorder recorder({}, 1); });
}

}  // namespace

// Its flag turns off only the kernel's hooks. The services' logs are read either way.
SensorKind wan_sensor() {
  // Only CAP_SYS_ADMIN lets a program find the types of a module, such as NFS.
  const auto capabilities = [](const SensorSettings& settings) {
    return settings.collects("wan")
               ? std::vector{CAP_DAC_READ_SEARCH, CAP_BPF, CAP_PERFMON, CAP_SYS_ADMIN}
               : std::vector{CAP_DAC_READ_SEARCH};
  };
  return {.name = "wan",
          .help = "With --sites, hook TCP, UDP and NFS",
          .runs = [](const auto& settings, bool) { return !settings.sites.empty(); },
          .make = make_wan_sensor,
          .capabilities = capabilities,
          .readiness = wan_readiness};
}

}  // namespace graylink::service

#include "service/wan/sensor.hpp"

#include <thread>
#include <utility>

#include "base/entropy.hpp"
#include "base/log.hpp"
#include "base/sleep.hpp"
#include "core/error.hpp"
#include "service/agent/spool.hpp"
#include "service/gzip.hpp"
#include "service/wan/office.hpp"
#include "wan/recorder.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

class WanSensor final : public Sensor {
 public:
  WanSensor(const AgentSettings& settings, const Url& hub)
      : sites_(wan::read_sites(settings.sites)),
        recorder_(sites_, settings.host, settings.wan_hooks),
        target_(fmt::format("{}{}batches", hub.path.substr(0, hub.path.find_last_not_of('/') + 1),
                            wan::kRoutes)),
        client_(hub, {settings.token, {.authority = settings.tls.authority}, 10s}),
        spool_(settings.spool_path.empty() ? "" : settings.spool_path + ".wan",
               settings.spool_bytes),
        sending_([this](const std::stop_token& stop) { keep_sending(stop); }),
        recording_([this](const std::stop_token& stop) { record(stop); }) {
    log::info("recording the bytes between sites");
  }

  void read(Time /*now*/, Sensed& /*out*/, AgentView& /*view*/) override {
    const std::scoped_lock lock(mutex_);
    if (!failure_.empty()) throw Error("{}", failure_);
  }

 private:
  void record(const std::stop_token& stop) {
    try {
      recorder_.run(stop, [&](const wan::Batch& batch) {
        bool is_empty = true;
        wan::Batch::each_list(batch, [&](auto, const auto& rows) { is_empty &= rows.empty(); });
        if (is_empty) return;
        const std::string body = gzip(wan::to_json_text(batch));
        const std::scoped_lock lock(mutex_);
        spool_.push({.t = static_cast<double>(batch.t), .body = body});
      });
    } catch (const std::runtime_error& error) {
      const std::scoped_lock lock(mutex_);
      failure_ = error.what();
    }
  }

  // Every host ends its slot at once, so each sends at moments of its own.
  void keep_sending(const std::stop_token& stop) {
    Random random(entropy());
    const auto spread_ms = static_cast<uint64_t>(sites_.layout.slot_s) * 1000 / 4;
    for (bool is_last = false; !is_last;) {
      sleep_for(std::chrono::milliseconds(random.below(spread_ms)), stop);
      is_last = stop.stop_requested();
      const Time deadline = Clock::now() + 5s;
      while (send_oldest() && Clock::now() < deadline) {
      }
    }
  }

  bool send_oldest() {
    std::unique_lock lock(mutex_);
    const std::optional<Spool::Entry> entry = spool_.oldest();
    lock.unlock();
    if (!entry) return false;
    HttpResponse response;
    try {
      response = client_.post(target_, entry->body);
    } catch (const ConnectionError& error) {
      response = {0, error.what()};
    }
    const bool is_settled =
        response.status == 200 || response.status == 400 || response.status == 413;
    if (std::exchange(last_status_, response.status) != response.status && response.status != 200) {
      log::warn("{} a batch of WAN bytes: {}", is_settled ? "the hub refused" : "spooling",
                response.body.substr(0, std::min<size_t>(response.body.find('\n'), 300)));
    }
    lock.lock();
    if (is_settled) spool_.remove(entry->id);
    return is_settled;
  }

  wan::Sites sites_;
  wan::Recorder recorder_;
  std::string target_;
  HttpClient client_;
  unsigned last_status_ = 200;
  std::mutex mutex_;  // guards the next two
  Spool spool_;
  std::string failure_;
  std::jthread sending_;
  std::jthread recording_;  // it ends first, so that its last batch is sent
};

}  // namespace

std::unique_ptr<Sensor> make_wan_sensor(const AgentSettings& settings) {
  if (!settings.hub) throw Error("--sites needs a hub to keep the ledger; add --hub");
  return std::make_unique<WanSensor>(settings, *settings.hub);
}

}  // namespace graylink::service

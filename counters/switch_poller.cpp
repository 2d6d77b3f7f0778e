#include "counters/switch_poller.hpp"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "base/log.hpp"
#include "base/unix_time.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "counters/switch_list.hpp"
#include "counters/words.hpp"
#include "counters/workers.hpp"

namespace graylink::counters {
namespace {

struct Object {
  std::string_view name;
  std::string_view oid;
};

// IF-MIB, EtherLike-MIB, IEEE8021-PFC-MIB, and CISCO-PFC-EXT-MIB, which SONiC offers too.
constexpr size_t kFirstCounter = 10;
constexpr auto kObjects = std::to_array<Object>({
    {"sysUpTime", "1.3.6.1.2.1.1.3"},
    {"ifDescr", "1.3.6.1.2.1.2.2.1.2"},
    {"ifType", "1.3.6.1.2.1.2.2.1.3"},
    {"ifAdminStatus", "1.3.6.1.2.1.2.2.1.7"},
    {"ifOperStatus", "1.3.6.1.2.1.2.2.1.8"},
    {"ifLastChange", "1.3.6.1.2.1.2.2.1.9"},
    {"ifName", "1.3.6.1.2.1.31.1.1.1.1"},
    {"ifHighSpeed", "1.3.6.1.2.1.31.1.1.1.15"},
    {"ifAlias", "1.3.6.1.2.1.31.1.1.1.18"},
    {"ifCounterDiscontinuityTime", "1.3.6.1.2.1.31.1.1.1.19"},

    {"ifHCInOctets", "1.3.6.1.2.1.31.1.1.1.6"},
    {"ifHCInUcastPkts", "1.3.6.1.2.1.31.1.1.1.7"},
    {"ifHCInMulticastPkts", "1.3.6.1.2.1.31.1.1.1.8"},
    {"ifHCInBroadcastPkts", "1.3.6.1.2.1.31.1.1.1.9"},
    {"ifHCOutOctets", "1.3.6.1.2.1.31.1.1.1.10"},
    {"ifHCOutUcastPkts", "1.3.6.1.2.1.31.1.1.1.11"},
    {"ifHCOutMulticastPkts", "1.3.6.1.2.1.31.1.1.1.12"},
    {"ifHCOutBroadcastPkts", "1.3.6.1.2.1.31.1.1.1.13"},
    {"ifInDiscards", "1.3.6.1.2.1.2.2.1.13"},
    {"ifInErrors", "1.3.6.1.2.1.2.2.1.14"},
    {"ifOutDiscards", "1.3.6.1.2.1.2.2.1.19"},
    {"ifOutErrors", "1.3.6.1.2.1.2.2.1.20"},
    {"dot3StatsFCSErrors", "1.3.6.1.2.1.10.7.2.1.3"},
    {"dot3StatsFrameTooLongs", "1.3.6.1.2.1.10.7.2.1.13"},
    {"dot3StatsSymbolErrors", "1.3.6.1.2.1.10.7.2.1.18"},
    {"dot3InPauseFrames", "1.3.6.1.2.1.10.7.10.1.3"},
    {"dot3OutPauseFrames", "1.3.6.1.2.1.10.7.10.1.4"},
    {"dot3HCStatsFCSErrors", "1.3.6.1.2.1.10.7.11.1.2"},
    {"dot3HCStatsSymbolErrors", "1.3.6.1.2.1.10.7.11.1.6"},
    {"ieee8021PfcRequests", "1.3.111.2.802.1.1.21.1.1.1.2"},
    {"ieee8021PfcIndications", "1.3.111.2.802.1.1.21.1.1.1.3"},
    {"cpfcIfRequests", "1.3.6.1.4.1.9.9.813.1.1.1.1"},
    {"cpfcIfIndications", "1.3.6.1.4.1.9.9.813.1.1.1.2"},
    {"cpfcIfPriorityRequests", "1.3.6.1.4.1.9.9.813.1.2.1.2"},
    {"cpfcIfPriorityIndications", "1.3.6.1.4.1.9.9.813.1.2.1.3"},
});

constexpr uint64_t kStatusUp = 1;
constexpr uint64_t kStatusDown = 2;
// ethernetCsmacd, its three obsolete synonyms, and infiniband.
constexpr std::array<uint64_t, 5> kCabledTypes{6, 62, 69, 117, 199};

// One poll's answers.
class Tables {
 public:
  explicit Tables(snmp::Client& client) {
    std::array<std::string_view, kObjects.size()> oids;
    std::ranges::transform(kObjects, oids.begin(), &Object::oid);
    columns_ = client.walk(oids);
  }

  const snmp::Column& column(std::string_view name) const {
    const auto* const object = std::ranges::find_if(
        kObjects, [&](const Object& each) { return equal_ignoring_case(each.name, name); });
    return columns_.at(object - kObjects.begin());
  }

  snmp::Value at(std::string_view name, uint32_t index) const {
    const snmp::Column& values = column(name);
    const auto value = values.find(index);
    return value == values.end() ? snmp::Value() : value->second;
  }

 private:
  std::vector<snmp::Column> columns_;
};

// Turns one switch's tables into totals, and keeps the state needed to count flaps across polls.
class SwitchReader {
 public:
  explicit SwitchReader(const SwitchEntry& entry)
      : name_(entry.name), port_names_(entry.port_names), client_(entry.target) {}

  std::vector<PortTotals> read() {
    const Tables tables(client_);
    if (tables.column("ifType").empty()) {
      throw Error("it shows no interfaces; let this user or community read IF-MIB");
    }
    const std::optional<uint64_t> uptime = tables.at("sysUpTime", 0).number;
    if (uptime < std::exchange(uptime_, uptime)) histories_.clear();  // it restarted

    std::map<uint32_t, History> old = std::exchange(histories_, {});
    std::vector<PortTotals> ports;
    for (const auto& [index, type] : tables.column("ifType")) {
      if (std::ranges::find(kCabledTypes, type.number.value_or(0)) == kCabledTypes.end() ||
          tables.at("ifAdminStatus", index).number == kStatusDown) {
        continue;
      }
      PortIdentity id{.kind = Node::Kind::network_switch,
                      .device = name_,
                      .number = index,
                      .name = port_name(tables, index)};
      const History& history = histories_[index] = advance(old[index], tables, id);
      ports.push_back({std::move(id), {reading_of(tables, index, history)}});
    }
    return ports;
  }

 private:
  struct History {
    uint64_t epoch = 0;
    std::string name;
    std::optional<uint64_t> discontinuity;
    std::optional<uint64_t> last_change;
    std::optional<bool> up;
    uint64_t link_downs = 0;
  };

  std::string port_name(const Tables& tables, uint32_t index) const {
    for (const std::string_view object : {port_names_.c_str(), "ifName", "ifDescr"}) {
      const std::string name(trim(tables.at(object, index).text));
      if (!name.empty()) return name.substr(0, kMaxNameBytes);
    }
    return std::to_string(index);
  }

  // No MIB counts flaps, but a port that was up and has changed since must have gone down.
  History advance(const History& before, const Tables& tables, const PortIdentity& port) {
    History now{.name = port.name,
                .discontinuity = tables.at("ifCounterDiscontinuityTime", port.number).number,
                .last_change = tables.at("ifLastChange", port.number).number};
    if (const auto status = tables.at("ifOperStatus", port.number).number) {
      now.up = status == kStatusUp;
    }
    const bool continues = now.name == before.name && now.discontinuity == before.discontinuity;
    const bool changed = now.up == false || moved(before.last_change, now.last_change);
    now.epoch = continues ? before.epoch : ++last_epoch_;
    now.link_downs = continues ? before.link_downs + (before.up == true && changed ? 1 : 0) : 0;
    return now;
  }

  // Some agents recompute ifLastChange at each poll, so it jitters by a tick or two.
  static bool moved(std::optional<uint64_t> before, std::optional<uint64_t> now) {
    constexpr uint64_t kTicksPerSecond = 100;
    return before && now && *now > *before + kTicksPerSecond;
  }

  // Three tables count the same PFC frames, and a port is read from the best that it has. SONiC's
  // cpfcIfTable holds priority 3 alone, so that one comes last.
  static bool is_outdone(const Tables& tables, std::string_view object, uint32_t index) {
    if (!object.starts_with("cpfc")) return false;
    return tables.at("ieee8021PfcIndications", index).number ||
           (!object.starts_with("cpfcIfPriority") &&
            tables.at("cpfcIfPriorityIndications", index).number);
  }

  static Reading reading_of(const Tables& tables, uint32_t index, const History& history) {
    Reading reading{.source = Source::snmp, .at = Clock::now(), .epoch = history.epoch};
    reading.state.up = history.up;
    const uint64_t mbps = tables.at("ifHighSpeed", index).number.value_or(0);
    if (mbps > 0 && mbps <= 1'000'000'000)
      reading.state.rate_gbps = static_cast<double>(mbps) / 1e3;

    std::vector<std::string> names;
    for (const Object& object : std::span(kObjects).subspan(kFirstCounter)) {
      const std::optional<uint64_t> value = tables.at(object.name, index).number;
      if (!value || is_outdone(tables, object.name, index)) continue;
      names.emplace_back(object.name);
      reading.values.push_back(value);
    }
    names.emplace_back("linkDowns");
    reading.values.emplace_back(history.link_downs);
    reading.layout = Layout::of(Source::snmp, names);
    return reading;
  }

  std::string name_;
  std::string port_names_;
  snmp::Client client_;
  std::optional<uint64_t> uptime_;
  std::map<uint32_t, History> histories_;
  uint64_t last_epoch_ = 0;
};

using Poll = std::function<std::vector<PortTotals>()>;

Poll poll_of(const SwitchEntry& entry, const ConnectPrometheus& connect) {
  if (entry.prometheus.url.empty())
    return [reader = std::make_shared<SwitchReader>(entry)] { return reader->read(); };
  const auto timeout = entry.target.timeout * (entry.target.retries + 1);
  return [reader = PrometheusReader(entry.name, entry.prometheus,
                                    connect(entry.prometheus, timeout))]() mutable {
    return reader.read();
  };
}

// Only the thread that polls it uses `read`. The rest is guarded by Shared's mutex.
struct Switch {
  Switch(const std::string& name, Poll poll) : read(std::move(poll)), status{name} {}

  Poll read;
  SwitchStatus status;
  std::vector<PortTotals> ports;  // from the last poll that was answered
  Clock::time_point began;
  bool busy = false;
  bool polled = false;
  bool fresh = false;  // answered since the last collect()
  bool told = false;
};

struct Shared {
  std::mutex mutex;
  std::condition_variable ended;
};

void poll_switch(Switch& polled, Shared& shared) {
  const Clock::time_point began = Clock::now();
  std::vector<PortTotals> ports;
  std::string problem;
  try {
    ports = polled.read();
  } catch (const std::exception& error) {
    problem = error.what();
  }
  const double seconds = std::chrono::duration<double>(Clock::now() - began).count();
  for (PortTotals& port : ports) port.readings.front().duration_s = seconds;

  const std::scoped_lock lock(shared.mutex);
  if (problem.empty()) polled.ports = std::move(ports);
  polled.fresh = problem.empty();
  polled.status.problem = std::move(problem);
  polled.status.duration_s = seconds;
  polled.busy = false;
  polled.polled = true;
  shared.ended.notify_one();
}

}  // namespace

class SwitchPoller::Switches {
 public:
  Switches(const std::vector<SwitchEntry>& entries, const ConnectPrometheus& connect) {
    for (const SwitchEntry& entry : entries)
      all_.push_back(std::make_shared<Switch>(entry.name, poll_of(entry, connect)));
  }

  void start() {
    std::vector<std::function<void()>> jobs;
    t_ = unix_seconds();
    began_ = Clock::now();
    {
      const std::scoped_lock lock(shared_->mutex);
      for (const auto& each : all_) {
        if (std::exchange(each->busy, true)) continue;
        each->began = began_;
        jobs.emplace_back([each, shared = shared_] { poll_switch(*each, *shared); });
      }
    }
    workers_.run(std::move(jobs));
  }

  Sweep collect(std::chrono::milliseconds timeout) {
    std::unique_lock lock(shared_->mutex);
    shared_->ended.wait_for(lock, timeout, [&] {
      return std::ranges::none_of(all_,
                                  [&](auto& one) { return one->busy && one->began == began_; });
    });
    Sweep sweep{.t = t_, .at = began_};
    for (const auto& each : all_) {
      const bool failed = !each->status.problem.empty();
      if (std::exchange(each->told, failed) != failed) {
        log::warn("switch {}: {}", each->status.name,
                  failed ? each->status.problem : "it answers again");
      }
      // The old totals stay, so that the next answer gives all that was counted meanwhile.
      const bool old = !std::exchange(each->fresh, false) && (each->busy || failed);
      for (const PortTotals& port : each->ports) {
        sweep.ports.emplace_back(port).readings.front().stuck = old;
      }
    }
    return sweep;
  }

  std::vector<SwitchStatus> statuses() const {
    const std::scoped_lock lock(shared_->mutex);
    std::vector<SwitchStatus> statuses;
    for (const auto& each : all_) {
      if (each->polled) statuses.push_back(each->status);
    }
    return statuses;
  }

 private:
  std::vector<std::shared_ptr<Switch>> all_;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  double t_ = 0;
  Clock::time_point began_;
  Workers workers_;
};

SwitchPoller::SwitchPoller(const std::string& path, const ConnectPrometheus& connect)
    : switches_(std::make_unique<Switches>(read_switch_list(path), connect)) {}

SwitchPoller::~SwitchPoller() = default;

void SwitchPoller::start() {
  switches_->start();
}

Sweep SwitchPoller::collect(std::chrono::milliseconds timeout) {
  return switches_->collect(timeout);
}

std::vector<SwitchStatus> SwitchPoller::statuses() const {
  return switches_->statuses();
}

}  // namespace graylink::counters

#include "counters/collector.hpp"

#include <atomic>
#include <condition_variable>
#include <mutex>

#include <unistd.h>

#include "base/log.hpp"
#include "base/unix_time.hpp"
#include "core/util/text.hpp"
#include "counters/ethtool.hpp"
#include "counters/inventory.hpp"
#include "counters/rdma_netlink.hpp"
#include "counters/settings.hpp"
#include "counters/sysfs.hpp"
#include "counters/workers.hpp"

namespace graylink::counters {
namespace {

using namespace std::chrono_literals;

constexpr auto kInspectEvery = 30s;  // addresses and the members of bonds change
constexpr auto kModuleEvery = 60s;   // its bus is slow, and the driver needs it too
constexpr auto kSettingsEvery = 9s;
constexpr double kStuckAfterS = 1;

double seconds_since(Clock::time_point time) {
  return std::chrono::duration<double>(Clock::now() - time).count();
}

uint64_t new_epoch() {
  static std::atomic<uint64_t> last;
  return ++last;
}

// One source of one port. The first three never change; only the thread that reads it uses
// `reader`; the rest is guarded by the Round's mutex.
struct Slot {
  Source source;
  std::string interface;
  uint64_t epoch;
  std::unique_ptr<Reader> reader;

  std::optional<Reading> latest;
  bool fresh = false;  // not yet collected
  bool busy = false;
  Clock::time_point began;
  Backoff backoff;
  bool told_of_failure = false;
  bool told_of_gaps = false;

  Reading blank() const { return {.source = source, .interface = interface, .epoch = epoch}; }
};

// What the caller and the workers share.
struct Round {
  std::mutex mutex;
  std::condition_variable ended;
  Clock::time_point began;
  size_t unfinished = 0;  // of the reads that began then
};

void read_slot(Slot& slot, Round& round) {
  std::optional<Reading> reading = slot.blank();
  const Clock::time_point began = Clock::now();
  try {
    if (!slot.reader->read(*reading)) reading.reset();
  } catch (const std::exception& error) {
    reading = slot.blank();
    reading->problem = error.what();
  }
  if (reading) {
    reading->at = Clock::now();
    reading->duration_s = seconds_since(began);
  }

  const std::scoped_lock lock(round.mutex);
  if (reading && reading->ok()) {
    slot.backoff.succeeded();
  } else if (slot.source != Source::module) {
    slot.backoff.failed();
  }
  slot.latest = std::move(reading);
  slot.fresh = true;
  slot.busy = false;
  if (slot.began == round.began && --round.unfinished == 0) round.ended.notify_one();
}

// The newest reading of a slot, marked if a newer one is overdue.
std::optional<Reading> newest(Slot& slot) {
  // Optical power is read rarely and slowly, so the last reading stays valid during the next read.
  const bool patient = slot.source == Source::module && Clock::now() - slot.began < kModuleEvery;
  if (std::exchange(slot.fresh, false) || !slot.busy || (patient && slot.latest))
    return slot.latest;
  Reading reading = slot.latest.value_or(slot.blank());
  reading.stuck = true;
  reading.duration_s = seconds_since(slot.began);
  return reading;
}

// What to log about a reading. Each kind of problem is logged once.
std::string news_of(const Reading& reading, Slot& slot) {
  const bool overdue = reading.stuck && reading.duration_s >= kStuckAfterS;
  if ((overdue || !reading.problem.empty()) && !std::exchange(slot.told_of_failure, true)) {
    return overdue ? "the driver has not answered; going on without it" : reading.problem;
  }
  if (reading.remark.empty() || std::exchange(slot.told_of_gaps, true)) return "";
  std::vector<std::string> names;
  for (size_t i = 0; i < reading.values.size(); ++i) {
    if (!reading.values[i]) names.push_back(reading.layout->counters[i].name);
  }
  return fmt::format("cannot read {}: {}; trying less and less often", list_some(names, 2),
                     reading.remark);
}

struct WatchedPort {
  PortIdentity id;
  std::vector<std::shared_ptr<Slot>> slots;
};

struct Device {
  std::string name;
  uint64_t inode = 0;  // a device that was registered again has a new one
  Clock::time_point inspected;
  std::vector<WatchedPort> ports;
};

}  // namespace

bool names_port(std::string_view wanted, const PortIdentity& port) {
  return wanted == port.device || wanted == fmt::format("{}:{}", port.device, port.number);
}

class Collector::Ports {
 public:
  explicit Ports(CollectorOptions options)
      : options_(std::move(options)), live_(is_live(options_.sysfs)) {}

  void start() {
    find_devices();
    std::vector<std::function<void()>> jobs;
    {
      const std::scoped_lock lock(round_->mutex);
      round_->began = Clock::now();
      for (Device& device : devices_) {
        for (WatchedPort& port : device.ports) {
          for (const auto& slot : port.slots) {
            if (begin(*slot))
              jobs.emplace_back([slot, round = round_] { read_slot(*slot, *round); });
          }
        }
      }
      round_->unfinished = jobs.size();
    }
    t_ = unix_seconds();
    workers_.run(std::move(jobs));
  }

  Sweep collect(std::chrono::milliseconds timeout) {
    std::vector<std::string> news;
    std::unique_lock lock(round_->mutex);
    round_->ended.wait_for(lock, timeout, [&] { return round_->unfinished == 0; });
    Sweep sweep{.t = t_, .at = round_->began};
    for (const Device& device : devices_) {
      for (const WatchedPort& port : device.ports) sweep.ports.push_back(totals_of(port, news));
    }
    lock.unlock();
    if (options_.quiet) return sweep;
    for (const std::string& line : news) log::warn("{}", line);
    return sweep;
  }

  void release(std::string_view name) {
    std::erase_if(devices_, [&](const Device& device) { return device.name == name; });
  }

 private:
  bool begin(Slot& slot) const {
    const Clock::duration since = round_->began - slot.began;
    const bool rests = slot.began != Clock::time_point() &&
                       ((slot.source == Source::module && since < kModuleEvery) ||
                        (slot.source == Source::settings && since < kSettingsEvery));
    if (slot.busy || rests || !slot.backoff.take_turn()) return false;
    slot.busy = true;
    slot.began = round_->began;
    return true;
  }

  static PortTotals totals_of(const WatchedPort& port, std::vector<std::string>& news) {
    PortTotals totals{port.id};
    for (const auto& slot : port.slots) {
      std::optional<Reading> reading = newest(*slot);
      if (!reading) continue;
      if (const std::string line = news_of(*reading, *slot); !line.empty()) {
        news.push_back(fmt::format("{}: {}{}{}: {}", port.id.name, name_of(slot->source),
                                   slot->interface.empty() ? "" : " of ", slot->interface, line));
      }
      totals.readings.push_back(std::move(*reading));
    }
    return totals;
  }

  bool is_chosen(const PortIdentity& port) const {
    return options_.devices.empty() ||
           std::ranges::any_of(options_.devices,
                               [&](const std::string& wanted) { return names_port(wanted, port); });
  }

  void find_devices() {
    const std::string directory = options_.sysfs + "/class/infiniband";
    std::vector<Device> old = std::exchange(devices_, {});
    for (const auto& [name, inode] : list_directory(directory)) {
      const auto known = std::ranges::find(old, name, &Device::name);
      const bool same = known != old.end() && known->inode == inode;
      Device& device = devices_.emplace_back(same ? std::move(*known) : Device{name, inode});
      if (device.inspected == Clock::time_point() ||
          Clock::now() - device.inspected > kInspectEvery) {
        inspect(device);
      }
    }
    if (devices_.empty() && !options_.quiet && !std::exchange(told_of_none_, true)) {
      log::info("{} lists no RDMA device, so there are no NIC counters", directory);
    }
  }

  void inspect(Device& device) const {
    const std::vector<PortIdentity> found = inspect_device(options_.sysfs, device.name);
    if (!found.empty()) device.inspected = Clock::now();  // or it is still being registered
    const std::vector<WatchedPort> old = std::exchange(device.ports, {});
    for (const PortIdentity& id : found) {
      if (!is_chosen(id)) continue;
      WatchedPort port{id, slots_for(id, &id == found.data())};
      for (const WatchedPort& before : old) {
        if (before.id.number == id.number) keep_slots(before, port);
      }
      device.ports.push_back(std::move(port));
    }
  }

  static void keep_slots(const WatchedPort& before, WatchedPort& port) {
    for (auto& slot : port.slots) {
      for (const auto& kept : before.slots) {
        if (kept->source == slot->source && kept->source != Source::settings &&
            kept->interface == slot->interface)
          slot = kept;
      }
    }
  }

  std::vector<std::shared_ptr<Slot>> slots_for(const PortIdentity& id, bool first_port) const {
    const std::string device = options_.sysfs + "/class/infiniband/" + id.device;
    const std::string port = fmt::format("{}/ports/{}", device, id.number);
    std::vector<std::shared_ptr<Slot>> slots;
    const auto add = [&](Source source, std::unique_ptr<Reader> reader, std::string member = "") {
      slots.push_back(
          std::make_shared<Slot>(Slot{source, std::move(member), new_epoch(), std::move(reader)}));
    };
    using enum Source;

    // A virtual function has neither a PCIe link nor a cable of its own.
    add(state, state_reader(port, id.virtual_function ? "" : device + "/device"));
    add(counters, directory_reader(counters, port + "/counters"));
    add(counters_ext, directory_reader(counters_ext, port + "/counters_ext"));
    auto files = directory_reader(hw_counters, port + "/hw_counters");
    add(hw_counters, live_ ? rdma_statistics_reader(id, std::move(files)) : std::move(files));
    if (first_port)
      add(device_counters, directory_reader(device_counters, device + "/hw_counters"));
    if (live_ && options_.qp_sets) add(qp_sets, qp_sets_reader(id));
    // A virtual function is listed as a port only if its physical function is not visible.
    if (options_.settings && list_directory(device + "/device/physfn/infiniband").empty())
      add(settings, settings_reader(options_.sysfs, id));
    if (id.virtual_function) return slots;

    for (const std::string& member : id.members) {
      const std::string path = options_.sysfs + "/class/net/" + member;
      add(netdev, netdev_reader(path), member);
      if (!live_ || !is_reachable(options_.sysfs, member)) continue;
      add(ethtool, ethtool_statistics_reader(member, options_.per_queue), member);
      if (access((path + "/device").c_str(), F_OK) != 0) continue;
      add(fec, fec_reader(member), member);
      add(module, module_reader(member), member);
    }
    return slots;
  }

  CollectorOptions options_;
  bool live_;
  bool told_of_none_ = false;
  double t_ = 0;
  std::vector<Device> devices_;
  std::shared_ptr<Round> round_ = std::make_shared<Round>();
  Workers workers_;
};

Collector::Collector(CollectorOptions options)
    : ports_(std::make_unique<Ports>(std::move(options))) {}

Collector::~Collector() = default;

void Collector::start() {
  ports_->start();
}

Sweep Collector::collect(std::chrono::milliseconds timeout) {
  return ports_->collect(timeout);
}

void Collector::release(std::string_view device) {
  ports_->release(device);
}

}  // namespace graylink::counters

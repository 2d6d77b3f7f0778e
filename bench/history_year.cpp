// Fills a hub's database with a year of simulated modules and incidents, for bench/history.py.
//
//   history_year SHAPE DB   prints the topology, and then each port that is wearing out
#include <random>

#include <fmt/format.h>

#include "core/records/record_json.hpp"
#include "service/repair/incident_log.hpp"
#include "sim/forwarding.hpp"

namespace graylink::service {
namespace {

constexpr int kDays = 365;
constexpr uint64_t kOneWornIn = 5000;

// A module has its own levels, the seasons and some noise. A worn one loses light on a lane, or
// gains errors, over its last three months.
void add_year(PortHistory& ports, const CableEnd& end, uint64_t number, double now) {
  std::mt19937_64 random(number);
  std::normal_distribution<double> normal;
  const double dbm = -2 + 0.7 * normal(random);
  const double decades = -9 + 0.8 * normal(random);
  const bool is_worn = number % kOneWornIn == 0;
  if (is_worn) fmt::print("{}\n", end.label());
  PortRecord record{.interval_s = 1,
                    .node = end.node,
                    .port = end.port,
                    .rx_light = Light{dbm, -9, 4},
                    .module = Transceiver{.name = "ACME 800G DR8",
                                          .serial = fmt::format("SN{:012}", number),
                                          .tx_dbm = std::vector(8, 1.0),
                                          .bias_ma = std::vector(8, 60.0)}};
  // The series merges older days anyway, and reading each would take ten times as long.
  for (int age = kDays; age >= 0; age -= age > 14 ? 13 : 1) {
    const double wear = is_worn ? std::max(90 - age, 0) / 90.0 : 0;
    const bool fades = number / kOneWornIn % 2 == 0;
    const double season = std::sin(age / 58.0);
    record.module->celsius = 50 + 3 * season;
    record.module->rx_dbm.assign(8, dbm + 0.2 * season + 0.15 * normal(random));
    record.module->rx_dbm[3] -= fades ? 4 * wear : 0;
    const double errors = decades + 0.3 * normal(random) + (fades ? 0 : 3.5 * wear);
    record.counts = {
        {Count::rx_bits, uint64_t{1} << 50},
        {Count::fec_corrected_bits, std::llround(std::ldexp(std::pow(10, errors), 50))}};
    ports.add(record, now - age * kDaySeconds);
  }
}

void add_incidents(IncidentLog& incidents, const std::shared_ptr<const Topology>& fabric,
                   double now) {
  const uint64_t count = std::min<uint64_t>(IncidentLog::kMaxIncidents, fabric->link_count());
  for (uint64_t id = 1; id <= count; ++id) {
    const double began =
        now - kDays * kDaySeconds * (1 - static_cast<double>(id) / static_cast<double>(count + 1));
    Finding finding{
        .id = id,
        .suspect = Suspect::of_link(*fabric, static_cast<LinkId>(id * 7919 % fabric->link_count())),
        .symptom = Symptom::loss,
        .confidence = 0.999,
        .loss_rate = 0.01,
        .began = began,
        .evidence = std::vector(4, std::string(120, 'e')),
        .next_steps = std::vector(3, std::string(120, 's'))};
    Verdict verdict;
    verdict.fabric = fabric;
    verdict.findings = {finding};
    finding.outcome = Finding::Outcome::recovered;
    finding.ended = began + 60;
    incidents.update(verdict, std::array{finding});
  }
}

void fill(const std::shared_ptr<const Topology>& fabric, const std::string& db) {
  const auto now = static_cast<double>(std::time(nullptr));
  const std::unique_ptr<Store> store = open_sqlite({.place = db});
  PortHistory ports(*store);
  for (LinkId link = 0; link < fabric->link_count(); link += 2) {
    const Cable cable = Cable::of(*fabric, link);
    add_year(ports, cable.a, link, now);
    add_year(ports, cable.b, link + 1, now);
  }
  IncidentLog incidents(*store, ports, {}, *fabric);
  add_incidents(incidents, fabric, now);
  Changes changes;
  ports.save(changes, SIZE_MAX);
  incidents.save(changes);
  store->write(changes);
}

}  // namespace
}  // namespace graylink::service

int main(int argc, char** argv) try {
  using namespace graylink;
  if (argc != 3) throw std::runtime_error("usage: history_year SHAPE DB");
  const Topology fabric = sim::build_fabric({.shape = argv[1]}, 1).topology;
  fmt::print("{}", to_line(TopologyRecord{fabric}));
  service::fill(std::make_shared<const Topology>(fabric), argv[2]);
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}

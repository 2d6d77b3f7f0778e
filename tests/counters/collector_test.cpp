#include "counters/collector.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include <gtest/gtest.h>
#include <sys/resource.h>

#include "counters/increments.hpp"
#include "tests/counters/fake_kernel.hpp"

namespace graylink::counters {
namespace {

using namespace std::chrono_literals;
using enum Count;
namespace fs = std::filesystem;
using Counts = std::map<Count, uint64_t>;

constexpr auto kAmple = 20s;

const Reading* reading_of(const PortTotals& port, Source source) {
  const auto found = std::ranges::find(port.readings, source, &Reading::source);
  return found == port.readings.end() ? nullptr : &*found;
}

std::optional<uint64_t> total_of(const PortTotals& port, std::string_view name) {
  for (const Total& total : port.totals()) {
    if (total.counter->name == name) return total.value;
  }
  return std::nullopt;
}

ptrdiff_t open_descriptors() {
  return std::distance(fs::directory_iterator("/proc/self/fd"), {});
}

class Host : public testing::Test {
 protected:
  Host() : root(testing::TempDir() + "sysfs-XXXXXX") { EXPECT_TRUE(mkdtemp(root.data())); }
  ~Host() override { fs::remove_all(root); }

  void put(const std::string& path, const std::string& text) const {
    const fs::path file = fs::path(root) / "class" / path;
    fs::create_directories(file.parent_path());
    std::ofstream(file) << text << '\n';
  }

  void put_port(const std::string& device, const std::string& file, const std::string& text) const {
    put("infiniband/" + device + "/ports/1/" + file, text);
  }

  fake::Interface& add_interface(const std::string& name) {
    put("net/" + name + "/ifindex", "7");
    put("net/" + name + "/device/vendor", "0x15b3");
    return kernel.interfaces[name];
  }

  void add_roce(const std::string& device, const std::string& interface) const {
    put_port(device, "link_layer", "Ethernet");
    put_port(device, "state", "4: ACTIVE");
    put_port(device, "gid_attrs/ndevs/0", interface);
  }

  // A module whose memory is zero but for these bytes.
  static void write_module(fake::Interface& interface, int address, int page, int offset,
                           const std::vector<uint8_t>& bytes) {
    std::vector<uint8_t>& memory = interface.module[{address, page}];
    memory.resize(256);
    std::ranges::copy(bytes, memory.begin() + offset);
  }

  PortRecord only_record() const {
    return port_records({}, Collector({.sysfs = root}).sweep(kAmple), "gpu1").at(0);
  }

  std::string root;
  fake::Installed kernel;
};

TEST_F(Host, ReadsNetlinkEthtoolAndFecAndCountsEachMeaningOnce) {
  add_roce("mlx5_0", "eth0");
  put_port("mlx5_0", "gid_attrs/ndevs/3", "eth0");
  put_port("mlx5_0", "gids/3", "0000:0000:0000:0000:0000:ffff:0a01:0102");
  put_port("mlx5_0", "hw_counters/out_of_sequence", "999");
  put_port("mlx5_0", "counters/symbol_error", "0");
  put_port("mlx5_0", "counters/port_rcv_errors", "0");
  put("net/eth0/carrier_down_count", "1");
  fake::Interface& eth0 = add_interface("eth0");
  const auto set = [&](uint64_t n) {
    kernel.rdma["mlx5_0"] = {{"out_of_sequence", n}, {"cc_rx_ce_pkts", 2 * n}};
    eth0.statistics = {{"rx_prio3_pause", n},
                       {"rx_prio4_pause", n},
                       {"rx_pause_ctrl_phy", 2 * n},
                       {"link_down_events_phy", n},
                       {"rx_pcs_symbol_err_phy", n},
                       {"rx7_packets", n},
                       {"a_name_that_fills_all_32_letters", n}};
    eth0.fec_corrected = {3 * n, n, 2 * n};
    eth0.fec_uncorrected = {n};
    put("net/eth0/carrier_down_count", std::to_string(n));
  };
  kernel.bound_to_qp_178 = {{"out_of_sequence", 5}};
  Collector collector({.sysfs = root, .qp_sets = true});
  set(10);
  const Sweep before = collector.sweep(kAmple);
  set(11);
  const Sweep after = collector.sweep(kAmple);

  const PortRecord record = port_records(before, after, "gpu1").at(0);
  EXPECT_EQ(record.node, "gpu1/mlx5_0");
  EXPECT_EQ(record.counts, (Counts{{gaps_seen, 1},
                                   {pauses_received, 2},
                                   {link_downs, 1},
                                   {fec_uncorrected, 1},
                                   {fec_corrected_blocks, 3}}));
  EXPECT_EQ(record.others, (std::map<std::string, uint64_t>{{"cc_rx_ce_pkts", 2},
                                                            {"a_name_that_fills_all_32_letters", 1},
                                                            {"corrected_blocks_lane_0", 1},
                                                            {"corrected_blocks_lane_1", 2}}));
  const PortTotals& port = after.ports.at(0);
  EXPECT_EQ(port.id.ip, "10.1.1.2");
  EXPECT_EQ(port.state().fec, "RS");
  EXPECT_FALSE(total_of(port, "rx7_packets"));
  EXPECT_EQ(port.meanings_by_priority().at(3), (Counts{{pauses_received, 11}}));
  const QpSet& bound = reading_of(port, Source::qp_sets)->qp_sets.at(0);
  EXPECT_EQ(bound.qpns, std::vector<uint32_t>{178});
  EXPECT_EQ(bound.counters, kernel.bound_to_qp_178);
}

TEST_F(Host, ADumpThatFailsPartOfTheWayIsNotTakenForTheWhole) {
  put_port("mlx5_0", "state", "4: ACTIVE");
  kernel.rdma["mlx5_0"] = {{"out_of_sequence", 1}};
  const auto has_sets = [&] {
    const Sweep sweep = Collector({.sysfs = root, .qp_sets = true}).sweep(kAmple);
    return reading_of(sweep.ports.at(0), Source::qp_sets) != nullptr;
  };
  EXPECT_TRUE(has_sets());
  kernel.dump_error = EIO;
  EXPECT_FALSE(has_sets());
}

TEST_F(Host, ReadsThePrioritiesThatHavePfc) {
  add_roce("mlx5_0", "eth0");
  put("infiniband/mlx5_0/fw_ver", "28.41.1000");
  fake::Interface& eth0 = add_interface("eth0");
  using Settings = std::map<std::string, std::string>;
  const auto settings = [&] {
    return Collector({.sysfs = root, .settings = true}).sweep(kAmple).ports.at(0).state().settings;
  };
  EXPECT_EQ(settings(), (Settings{{"firmware", "28.41.1000"}}));
  eth0.pfc = 0;
  EXPECT_EQ(settings().at("pfc"), "off");
  eth0.pfc = 0x98;
  EXPECT_EQ(settings().at("pfc"), "3,4,7");
}

TEST_F(Host, FallsBackToSysfsWhenNetlinkHasNothing) {
  put_port("mlx5_0", "hw_counters/out_of_sequence", "999");
  EXPECT_EQ(total_of(Collector({.sysfs = root}).sweep(kAmple).ports.at(0), "out_of_sequence"), 999);
}

TEST_F(Host, AnEthtoolRequestThatBlocksDelaysNothingElseAndLosesNothing) {
  for (const std::string n : {"0", "1"}) {
    add_roce("mlx5_" + n, "eth" + n);
    put_port("mlx5_" + n, "counters/port_rcv_packets", "1");
    add_interface("eth" + n).statistics = {{"rx_crc_errors_phy", 1}};
  }
  fake::Interface& slow = kernel.interfaces["eth0"];
  auto collector = std::make_unique<Collector>(CollectorOptions{.sysfs = root});
  const Sweep first = collector->sweep(kAmple);

  slow.blocks = true;
  slow.statistics[0].second = kernel.interfaces["eth1"].statistics[0].second = 8;
  put_port("mlx5_0", "counters/port_rcv_packets", "6");
  const auto sweep_all_but_the_slow_one = [&] {
    const int requests = slow.requests;
    collector->start();
    Sweep sweep;
    do {
      sweep = collector->collect(5ms);
    } while (slow.requests == requests ||
             std::ranges::count(sweep.ports.at(0).readings, true, &Reading::stuck) > 1 ||
             std::ranges::count(sweep.ports.at(1).readings, true, &Reading::stuck) > 0);
    return sweep;
  };
  Sweep during = sweep_all_but_the_slow_one();
  const std::vector<PortRecord> records = port_records(first, during, "gpu1");
  EXPECT_EQ(records.at(0).counts, (Counts{{rx_packets, 5}}));
  EXPECT_EQ(records.at(1).counts, (Counts{{rx_packets, 0}, {crc_errors, 7}}));

  // Later sweeps neither wait for it nor ask again.
  for (int i = 0; i < 5; ++i) during = collector->sweep(1h);
  EXPECT_EQ(slow.requests, 2);
  EXPECT_FALSE(total_of(during.ports.at(0), "rx_crc_errors_phy"));

  slow.blocks = false;
  Sweep after;
  do {
    after = collector->sweep(kAmple);
  } while (!total_of(after.ports.at(0), "rx_crc_errors_phy"));
  EXPECT_EQ(port_records(during, after, "gpu1").at(0).counts.at(crc_errors), 7);

  slow.blocks = true;
  sweep_all_but_the_slow_one();
  collector.reset();
  EXPECT_EQ(kernel.blocked, 1);
}

TEST_F(Host, AFileThatAlwaysFailsIsReportedOnceAndSeldomTried) {
  put_port("mlx5_0", "counters/port_xmit_wait", "1");
  put_port("mlx5_0", "counters/symbol_error", "2");
  kernel.refused_file = "/port_xmit_wait";
  Collector collector({.sysfs = root});
  testing::internal::CaptureStderr();
  for (int i = 0; i < 200; ++i) {
    const PortTotals port = collector.sweep(kAmple).ports.at(0);
    EXPECT_EQ(port.meanings(), (Counts{{symbol_errors, 2}}));
  }
  const std::string log = testing::internal::GetCapturedStderr();
  EXPECT_EQ(kernel.refusals, 5);
  EXPECT_EQ(std::ranges::count(log, '\n'), 1) << log;
  EXPECT_NE(log.find("port_xmit_wait: Invalid argument"), std::string::npos) << log;

  kernel.refused_file.clear();
  for (int i = 0; i < 200; ++i) collector.sweep(kAmple);
  EXPECT_EQ(total_of(collector.sweep(kAmple).ports.at(0), "port_xmit_wait"), 1);
}

TEST_F(Host, DescriptorsStayFlatOverTwoThousandRescans) {
  add_roce("mlx5_0", "eth0");
  add_interface("eth0").statistics = {{"rx_packets", 1}};
  put_port("mlx5_0", "counters/symbol_error", "2");
  Collector collector({.sysfs = root});
  const ptrdiff_t at_first = open_descriptors();
  for (int i = 0; i < 2000; ++i) {
    collector.release("mlx5_0");
    ASSERT_EQ(total_of(collector.sweep(kAmple).ports.at(0), "symbol_error"), 2);
  }
  EXPECT_LE(open_descriptors(), at_first + 6);
}

TEST_F(Host, ReadsMoreFilesThanItMayKeepOpen) {
  for (int i = 0; i < 100; ++i) put_port("hfi1_0", "counters/c" + std::to_string(i), "3");
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit low{64, limit.rlim_max};
  setrlimit(RLIMIT_NOFILE, &low);
  const Sweep sweep = Collector({.sysfs = root}).sweep(kAmple);
  setrlimit(RLIMIT_NOFILE, &limit);
  EXPECT_EQ(std::ranges::count(sweep.ports.at(0).totals(), 3U, &Total::value), 100);
}

TEST_F(Host, ADeviceThatWentAndCameBackStartsAfresh) {
  put_port("mlx5_0", "counters/port_rcv_errors", "5");
  Collector collector({.sysfs = root});
  const Sweep before = collector.sweep(kAmple);
  fs::remove_all(root + "/class/infiniband/mlx5_0");
  EXPECT_TRUE(collector.sweep(kAmple).ports.empty());
  put_port("mlx5_0", "counters/port_rcv_errors", "9");
  const Sweep back = collector.sweep(kAmple);
  EXPECT_EQ(port_records(before, back, "gpu1").at(0).counts, Counts());

  put_port("mlx5_0", "replacement", "11");
  const std::string port = root + "/class/infiniband/mlx5_0/ports/1/";
  fs::rename(port + "replacement", port + "counters/port_rcv_errors");
  EXPECT_EQ(port_records(back, collector.sweep(kAmple), "gpu1").at(0).counts,
            (Counts{{rx_errors, 2}}));
}

TEST_F(Host, ABondSumsItsMembersUnlessEachHasItsOwnDevice) {
  add_roce("mlx5_bond_0", "bond0.100");
  put("net/bond0.100/lower_bond0", "");
  for (const std::string name : {"eth0", "eth1"}) {
    put("net/bond0/lower_" + name, "");
    add_interface(name).statistics = {{"rx_crc_errors_phy", name == "eth0" ? 3 : 4}};
  }
  put("infiniband/mlx5_bond_0/device/net/eth0/dev_port", "0");
  put("net/eth0/device/infiniband/mlx5_bond_0", "");
  EXPECT_EQ(Collector({.sysfs = root}).sweep(kAmple).ports.at(0).meanings().at(crc_errors), 7);
  put("net/eth1/device/infiniband/mlx5_1", "");
  EXPECT_EQ(Collector({.sysfs = root}).sweep(kAmple).ports.at(0).meanings().at(crc_errors), 3);
}

TEST_F(Host, AVirtualFunctionHasNoCableOrPcieLinkOfItsOwn) {
  add_roce("mlx5_2", "eth2");
  fake::Interface& eth2 = add_interface("eth2");
  eth2.statistics = {{"rx_packets", 1}};
  put("infiniband/mlx5_2/hca_type", "MT4126");
  put("infiniband/mlx5_2/device/current_link_speed", "16.0 GT/s PCIe");
  put("infiniband/mlx5_2/device/current_link_width", "8");
  put("infiniband/mlx5_2/device/max_link_speed", "32.0 GT/s PCIe");
  put("infiniband/mlx5_2/device/max_link_width", "16");
  EXPECT_EQ(only_record().pcie, (PcieLink{16, 8}));
  EXPECT_EQ(only_record().max_pcie, (PcieLink{32, 16}));

  put("infiniband/mlx5_2/device/physfn", "");
  eth2.requests = 0;
  EXPECT_EQ(only_record().pcie, std::nullopt);
  EXPECT_EQ(only_record().model, "MT4126 Ethernet VF");
  EXPECT_EQ(eth2.requests, 0);
}

// 3.5, -16, 2.5 and -12 dBm, as high and low alarms and then warnings.
const std::vector<uint8_t> kLimits{0x57, 0x73, 0x00, 0xFB, 0x45, 0x77, 0x02, 0x77};

TEST_F(Host, ReadsAnSfpsLightWithEitherCalibration) {
  add_roce("mlx5_0", "eth0");
  fake::Interface& eth0 = add_interface("eth0");
  write_module(eth0, 0x50, 0, 0, {0x03});
  write_module(eth0, 0x51, 0, 102, {0x27, 0x10, 0x03, 0xE8});
  write_module(eth0, 0x51, 0, 32, kLimits);
  EXPECT_EQ(only_record().rx_light, std::nullopt);  // it has no diagnostics

  write_module(eth0, 0x50, 0, 92, {0x60});
  EXPECT_EQ(only_record().rx_light, (Light{-10, -12, 2.5}));
  EXPECT_EQ(only_record().tx_light, Light{0});  // its limits are unset

  write_module(eth0, 0x50, 0, 92, {0x50});
  write_module(eth0, 0x51, 0, 68, {0x41, 0x20, 0, 0});     // ten times the raw value
  write_module(eth0, 0x51, 0, 80, {0, 0x80, 0xF0, 0x60});  // half of it, less 4,000
  EXPECT_EQ(only_record().rx_light, (Light{0, -2, 12.5}));
  EXPECT_EQ(only_record().tx_light, Light{-10});
}

TEST_F(Host, ReadsTheWorstLaneOfAQsfp) {
  add_roce("mlx5_0", "eth0");
  fake::Interface& eth0 = add_interface("eth0");
  write_module(eth0, 0x50, 0, 0, {0x11});
  write_module(eth0, 0x50, 0, 34, {0x27, 0x10, 0x27, 0x10, 0x00, 0x64, 0x27, 0x10});
  write_module(eth0, 0x50, 3, 176, kLimits);
  EXPECT_EQ(only_record().rx_light, (Light{-20, -12, 2.5}));
  EXPECT_EQ(only_record().tx_light, std::nullopt);  // it does not measure that

  write_module(eth0, 0x50, 0, 147, {0xA0});  // copper
  EXPECT_EQ(only_record().rx_light, std::nullopt);
}

TEST_F(Host, ReadsACmisModuleAndLeavesOutLanesThatAreNotInUse) {
  add_roce("mlx5_0", "eth0");
  fake::Interface& eth0 = add_interface("eth0");
  write_module(eth0, 0x50, 0, 0, {0x19});
  write_module(eth0, 0x50, 0, 129, {'A', 'C', 'M', 'E', ' ', ' '});
  write_module(eth0, 0x50, 0, 210, {0xF0});
  write_module(eth0, 0x50, 1, 160, {0x0F});
  write_module(eth0, 0x50, 2, 176, kLimits);
  write_module(eth0, 0x50, 2, 192, kLimits);
  write_module(eth0, 0x50, 0x11, 154, {0x27, 0x10, 0x4E, 0x20});
  write_module(eth0, 0x50, 0x11, 186, {0x27, 0x10, 0x03, 0xE8});
  write_module(eth0, 0x50, 0, 166, {'S', 'N', '7', ' '});
  write_module(eth0, 0x50, 0, 14, {0x2D, 0x80});
  write_module(eth0, 0x50, 0x11, 170, {0x0F, 0xA0});
  const PortState state = Collector({.sysfs = root}).sweep(kAmple).ports.at(0).state();
  EXPECT_EQ(state.module, "ACME");
  const Transceiver module = only_record().module.value_or(Transceiver{});
  EXPECT_EQ(module.serial, "SN7");
  EXPECT_EQ(module.celsius, 45.5);
  EXPECT_EQ(module.bias_ma.at(0), 16);  // the module doubles its unit
  EXPECT_EQ(state.rx_lanes.size(), 4);
  EXPECT_EQ(only_record().rx_light, (Light{-10, -12, 2.5}));
  EXPECT_EQ(only_record().tx_light, (Light{3.01, -12, 2.5}));

  put_port("mlx5_0", "state", "1: DOWN");
  write_module(eth0, 0x50, 0x11, 186, {0, 0});
  EXPECT_EQ(only_record().rx_light, (Light{Light::kDarkDbm, -12, 2.5}));

  eth0.module_error = EPERM;
  const Sweep refused = Collector({.sysfs = root}).sweep(kAmple);
  EXPECT_TRUE(reading_of(refused.ports.at(0), Source::module)->problem.ends_with("CAP_NET_ADMIN"));
}

}  // namespace
}  // namespace graylink::counters

// Pods' functions, settings, ICMP extensions, the trace budget and the load test's exchange.
#include <filesystem>
#include <fstream>
#include <ranges>

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "core/records/drift_record.hpp"
#include "counters/collector.hpp"
#include "counters/increments.hpp"
#include "counters/settings.hpp"
#include "service/check/load.hpp"
#include "tests/core/synthetic.hpp"
#include "tests/support/fake_verbs.hpp"
#include "verbs/icmp_extensions.hpp"
#include "verbs/path_tracer.hpp"

namespace graylink {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

// A host whose card mlx5_0 has no address and three functions: mlx5_1, whose interface is in a pod;
// mlx5_2, which is in a pod altogether; and mlx5_3, which is free.
class SriovHost : public testing::Test {
 protected:
  SriovHost() : root(testing::TempDir() + "host-XXXXXX") {
    EXPECT_TRUE(mkdtemp(root.data()));
    put("sys/class/net/lo/mtu", "65536");
    put("sys/class/net/eth2/mtu", "9000");
    for (int priority = 0; priority < 8; ++priority)
      put(fmt::format("sys/class/net/eth2/ecn/roce_np/enable/{}", priority),
          priority == 3 ? "1" : "0");
    put("sys/module/mlx5_core/version", "24.10");
    link("sys/drivers/mlx5_core/module", "sys/module/mlx5_core");
    link("sys/pci/0/driver", "sys/drivers/mlx5_core");
    add_device("sys", 0, "eth2", "fe80::1");
    add_device("sys", 1, "net1", "::ffff:10.9.0.1");
    add_device("proc/77/root/sys", 2, "net1", "::ffff:10.9.0.2");
    add_device("sys", 3, "eth2v2", "fe80::3");
    put("sys/pci/3/net/eth2v2/operstate", "down");
    fs::remove(root + "/sys/pci/2/infiniband/mlx5_2");
    link("proc/77/ns/net", "net:[4026532001]");
  }
  ~SriovHost() override { fs::remove_all(root); }

  void put(const std::string& path, const std::string& text) const {
    fs::create_directories((fs::path(root) / path).parent_path());
    std::ofstream(fs::path(root) / path) << text << '\n';
  }

  void link(const std::string& path, const std::string& target) const {
    fs::create_directories((fs::path(root) / path).parent_path());
    fs::create_symlink(fs::path(root) / target, fs::path(root) / path);
  }

  void add_device(const std::string& sysfs, int number, const std::string& interface,
                  const std::string& gid) const {
    const std::string device = fmt::format("{}/class/infiniband/mlx5_{}", sysfs, number);
    const std::string card = fmt::format("sys/pci/{}", number);
    put(device + "/fw_ver", "28.39.1002");
    for (const auto& [file, text] : {std::pair{"link_layer", "Ethernet"},
                                     {"state", "4: ACTIVE"},
                                     {"rate", "400 Gb/sec (4X NDR)"},
                                     {"hw_counters/out_of_sequence", "0"},
                                     {"gid_attrs/ndevs/0", interface.c_str()},
                                     {"gids/0", gid.c_str()}}) {
      put(device + "/ports/1/" + file, text);
    }
    fs::create_directories(fmt::format("{}/{}/infiniband/mlx5_{}", root, card, number));
    fs::create_directories(fmt::format("{}/{}/net", root, card));
    link(device + "/device", card);
    if (number == 0) return;
    link(card + "/physfn", "sys/pci/0");
    link(fmt::format("sys/pci/0/virtfn{}", number - 1), card);
  }

  std::string root;
};

TEST_F(SriovHost, PodsAreMappedToThePhysicalPortWhoseSettingsAreRecorded) {
  counters::Collector collector({.sysfs = root + "/sys", .settings = true});
  const counters::Sweep before = collector.sweep(20s);
  counters::SettingsWatcher news("gpu1");
  const std::vector<Record> records = news.take(before);
  ASSERT_EQ(records.size(), 1);
  const auto& settings = std::get<drift::Settings>(unbox<DriftRecord>(records[0])->content);
  EXPECT_THAT(settings.aliases, ElementsAre("10.9.0.1", "10.9.0.2", "gpu1/mlx5_1", "gpu1/mlx5_2"));
  EXPECT_TRUE(settings.has_no_address);
  EXPECT_THAT(settings.values, ElementsAre(Pair("driver", "mlx5_core 24.10"),
                                           Pair("ecn_notify", "3"), Pair("firmware", "28.39.1002"),
                                           Pair("mtu", "9000"), Pair("rate", "400 Gb/s")));

  put("sys/class/infiniband/mlx5_1/ports/1/hw_counters/out_of_sequence", "40");
  const counters::Sweep after = collector.sweep(20s);
  const std::vector<PortRecord> ports = counters::port_records(before, after, "gpu1");
  ASSERT_EQ(ports.size(), 2);
  EXPECT_EQ(ports[0].node, "gpu1/mlx5_0");
  EXPECT_EQ(ports[0].counts.at(Count::gaps_seen), 40);
}

TEST_F(SriovHost, NoFunctionIsOpenedAndAPortWithNoAddressIsNotProbed) {
  fake::Device card = fake::connectx("mlx5_0", "");
  card.gids.resize(2);
  const fake::Hardware hardware(
      {card, fake::connectx("mlx5_1", "10.9.0.1"), fake::connectx("mlx5_3", "10.9.0.3")}, {});
  int count = 0;
  const verbs::Owned<ibv_device*> list(ibv_get_device_list(&count));
  for (ibv_device* device : std::span(list.get(), count)) {
    fmt::format("{}/sys/class/infiniband/{}", root, ibv_get_device_name(device))
        .copy(device->ibdev_path, sizeof(device->ibdev_path) - 1);
  }
  const std::vector<verbs::PortInfo> ports = verbs::find_ports({});
  ASSERT_EQ(ports.size(), 1);
  EXPECT_THAT(ports[0].problem, HasSubstr("give its interface an IP address"));
  const verbs::PortInfo named = verbs::find_ports({.devices = {"mlx5_1"}}).at(0);
  EXPECT_EQ(named.context, nullptr);
  EXPECT_THAT(named.problem, HasSubstr("that a pod has"));
}

TEST(IcmpExtensions, NameTheMemberBeforeTheBundleAndNeverTheWayOut) {
  std::vector<uint8_t> bytes{0x20, 0, 0, 0,  //
                             0,    8, 2, 0x82, 4, 'o', 'u', 't'};
  EXPECT_EQ(verbs::incoming_port(bytes), "");
  bytes.insert(bytes.end(), {0, 16, 2, 0x0C, 0, 0, 0, 7, 0, 1, 0, 0, 192, 0, 2, 1});
  EXPECT_EQ(verbs::incoming_port(bytes), "192.0.2.1");
  bytes.insert(bytes.end(), {0, 12, 2, 0x42, 8, 's', 'w', 'p', '3', 0, 0, 0});
  EXPECT_EQ(verbs::incoming_port(bytes), "swp3");
  bytes[3] = 1;
  EXPECT_EQ(verbs::incoming_port(bytes), "") << "its checksum is wrong";
}

RC_GTEST_PROP(IcmpExtensions, AnyObjectIsReadWithinItsBounds,
              (uint8_t type, std::vector<uint8_t> bytes)) {
  const size_t size = bytes.size();
  bytes.insert(bytes.begin(), {0x20, 0, 0, 0, 0, static_cast<uint8_t>(size + 4), 2, type});
  RC_ASSERT(verbs::incoming_port(bytes).size() <= std::max<size_t>(size, 45));
}

// A plan over a made-up fabric, with one agent for each NIC.
struct Fleet {
  Fleet(int leaves, int spines, int hosts_per_leaf)
      : fabric(leaves, spines, hosts_per_leaf), plan(fabric.topology, {}) {
    for (uint32_t id = 0; id < fabric.endpoints.size(); ++id) {
      service::Introduction introduction;
      verbs::Endpoint& nic = introduction.nics.emplace_back();
      nic.device = "nic0";
      nic.address.key = id;
      nic.mtu = 4096;
      for (uint16_t sport = 0xC000; sport < 0xC020; ++sport) nic.port_slots.push_back(sport);
      plan.introduce(id, "gpu" + std::to_string(id + 1), introduction);
    }
    plan.renew_tasks();
  }

  synthetic::Fabric fabric;
  service::ProbePlan plan;
};

// Its switches never answer, so the tracers try as often as they may.
class SilentSocket final : public verbs::TracerouteSocket {
 public:
  SilentSocket(Path path, std::map<std::string, int>& heard)
      : path_(std::move(path)), heard_(heard) {}
  int fd() const override { return -1; }
  void send(uint8_t ttl) override { ++heard_[path_.at(ttl - 1).name]; }
  std::optional<Answer> receive() override { return std::nullopt; }

 private:
  Path path_;
  std::map<std::string, int>& heard_;
};

TEST(TraceBudget, HoldsForEachSwitchAcrossTheFleet) {
  constexpr int kBudget = 40;
  constexpr int kSeconds = 20;
  Fleet fleet(8, 2, 4);
  const auto [flows, most_traces] = fleet.plan.draft(service::ProbePlan::Flows::none).extend();
  fleet.plan.adopt(flows);
  fleet.plan.pace_traces(most_traces, kBudget);

  std::map<std::string, int> heard;
  std::vector<verbs::PathTracer> tracers;
  for (uint32_t id = 0; id < fleet.fabric.endpoints.size(); ++id) {
    tracers.emplace_back([&, id](const verbs::FlowHeaders& flow) {
      return std::make_unique<SilentSocket>(fleet.fabric.path(id, std::stoi(flow.dst), flow.sport),
                                            heard);
    });
    const std::chrono::duration<float> gap(fleet.plan.assignments(id).at(0).task.trace_gap_s);
    tracers.back().set_gap(std::chrono::duration_cast<verbs::Clock::duration>(gap));
  }
  verbs::Time now{1h};
  for (const PlannedFlow& flow : flows) {
    for (const auto& [src, dst, port_slot] :
         {std::tuple{flow.src, flow.dst, flow.port_slot}, {flow.dst, flow.src, flow.return_slot}}) {
      tracers[src].watch(
          {.src = std::to_string(src), .dst = std::to_string(dst), .sport = port_slot},
          fleet.fabric.path(src, dst, port_slot).size(), now);
    }
  }
  for (const verbs::Time end = now + kSeconds * 1s; now < end; now += 20ms) {
    for (verbs::PathTracer& tracer : tracers) tracer.step(now);
  }
  const int most = std::ranges::max(heard | std::views::values);
  EXPECT_LE(most, kBudget * kSeconds);
  EXPECT_GE(most, kBudget * kSeconds / 2);
}

TEST(LoadTest, LeavesOutABusyHostAndOneThatStopsAnswering) {
  Fleet fleet(3, 2, 2);
  Evidence evidence;
  evidence.add(TopologyRecord{fleet.fabric.topology});
  for (const Observation& o : fleet.fabric.probe()) evidence.add(o);
  service::Time now{1h};
  service::LoadTest test(evidence, fleet.plan, {}, now);
  std::set<uint32_t> loaded;
  for (; !test.tick(now); now += 1s) {
    for (uint32_t rank = 0; rank < 5; ++rank) {
      const std::string bytes = test.sync(rank, "");
      if (bytes.empty()) continue;
      const service::LoadOrder order = service::decode_load_order(bytes);
      if (order.step != service::LoadStep::ask) loaded.insert(rank);
      service::LoadAnswer answer{order.number};
      answer.ends.push_back({rank, {}, 400, rank == 2 ? "it is in use" : ""});
      test.sync(rank, encode(answer));
    }
  }
  EXPECT_THAT(loaded, ElementsAre(0, 1, 3, 4));
  EXPECT_THAT(test.notes().back(),
              HasSubstr("gpu3/nic0 (it is in use) and gpu6/nic0 (its rank did not answer)"));
}

}  // namespace
}  // namespace graylink

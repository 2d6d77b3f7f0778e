// How ranks find each other, and whole checks over HTTP on fake NICs.
#include "service/check/check.hpp"

#include <fstream>
#include <future>
#include <map>

#include <gmock/gmock.h>

#include "core/diagnose.hpp"
#include "core/records/record_json.hpp"
#include "tests/support/expect_error.hpp"
#include "tests/support/fake_verbs.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::StartsWith;

std::string place(std::map<std::string, std::string> variables, const MembershipFlags& flags = {}) {
  const Membership m = find_membership(flags, [&](const char* name) { return variables[name]; });
  return std::to_string(m.rank) + "/" + std::to_string(m.ranks) +
         (m.rendezvous ? " " + m.rendezvous->text() : "");
}

TEST(Launcher, ReadsEachLaunchersEnvironment) {
  EXPECT_EQ(place({}), "0/1");
  EXPECT_EQ(place({{"RANK", "3"},
                   {"WORLD_SIZE", "4"},
                   {"MASTER_ADDR", "gpu1"},
                   {"MASTER_PORT", "29500"},
                   {"SLURM_PROCID", "0"},
                   {"SLURM_STEP_NUM_TASKS", "2"}}),
            "3/4 gpu1:29501");
  EXPECT_THAT(place({{"SLURM_PROCID", "1"},
                     {"SLURM_STEP_NUM_TASKS", "6"},
                     {"SLURM_STEP_NODELIST", "gpu[07-09,12],x1"}}),
              StartsWith("1/6 gpu07:28"));
  EXPECT_THAT(place({{"OMPI_COMM_WORLD_RANK", "1"},
                     {"OMPI_COMM_WORLD_SIZE", "2"},
                     {"OMPI_MCA_orte_hnp_uri", "17.0;tcp://192.0.2.1,192.0.2.9:4000"}}),
              StartsWith("1/2 192.0.2.1:28"));
  EXPECT_THAT(place({{"PMI_RANK", "1"}, {"PMI_SIZE", "2"}, {"MPI_LOCALNRANKS", "2"}}),
              StartsWith("1/2 127.0.0.1:"));
  EXPECT_EQ(place({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}, {"ENVIRONMENT", "BATCH"}}), "0/1")
      << "an sbatch script runs once";
  EXPECT_EQ(first_host("r[1-2]n[03,05]-ib,b"), "r1n03-ib");
}

TEST(Launcher, FlagsWinAndMistakesAreExplained) {
  EXPECT_EQ(place({{"RANK", "3"}, {"WORLD_SIZE", "4"}}, {.rank = 1, .rendezvous = "[::1]:7"}),
            "1/4 [::1]:7");
  EXPECT_EQ(place({{"RANK", "3"}, {"WORLD_SIZE", "4"}}, {.ranks = 1}), "0/1");
  EXPECT_THAT(error_of([] { place({}, {.rendezvous = "a:1"}); }),
              HasSubstr("both --rank and --ranks"));
  EXPECT_THAT(error_of([] { place({}, {.rank = 0, .ranks = 2}); }), HasSubstr("add --rendezvous"));
  EXPECT_THAT(error_of([] { place({}, {.rank = 2, .ranks = 2}); }), HasSubstr("count from 0"));
  EXPECT_THAT(error_of([] { place({{"RANK", "x"}, {"WORLD_SIZE", "2"}}); }),
              HasSubstr("RANK has \"x\""));
  for (const char* bad : {"host", ":1", "::1:1", "a:0", "a:65536", "http://a:1"}) {
    EXPECT_THAT(error_of([&] { parse_host_port(bad, "--flag"); }), HasSubstr("--flag")) << bad;
  }
}

// Four ranks with one InfiniBand NIC each, on one switch.
class CheckTest : public testing::Test {
 protected:
  void SetUp() override {
    const NodeId leaf = topology.add_node({.kind = Node::Kind::network_switch, .name = "leaf"});
    for (uint16_t i = 0; i < 4; ++i) {
      const std::string n = std::to_string(i);
      devices.push_back({.name = "ib" + n,
                         .gids = {{"fe80::a" + n}},
                         .lid = static_cast<uint16_t>(i + 1),
                         .clock_start = i * 77'777'777UL});
      topology.add_cable(
          {topology.add_node({.name = "nic" + n, .host = "h" + n, .guid = "00000000000000a" + n})},
          {leaf});
    }
  }

  void TearDown() override { unlink(recording.c_str()); }

  std::future<std::optional<int>> start(uint32_t rank, std::chrono::milliseconds duration,
                                        const std::stop_token& stop = {}) {
    const CheckSettings settings{
        .agent = {.host = "h" + std::to_string(rank),
                  .in_check = true,
                  .token = "secret",
                  .ports = {.devices = {devices[rank].name}}},
        .membership = {rank, 4, HostPort{"127.0.0.1", port}},
        .hub = {.probing = {.topology = topology, .packets_per_second = 1500},
                .duration = duration},
        .record_path = recording};
    const auto announce = [this](const Verdict& given) {
      verdict = given;
      return 1;
    };
    return std::async(std::launch::async, [=] { return run_check(settings, announce, stop); });
  }

  void read_recording(const std::function<void(const Record&)>& visit) const {
    std::ifstream file(recording);
    LineReader lines(*file.rdbuf(), recording);
    read_records(lines, visit);
  }

  Verdict replay() const {
    Evidence evidence;
    read_recording([&](const Record& record) { evidence.add(record); });
    return diagnose(evidence, {});
  }

  Topology topology;
  std::vector<fake::Device> devices;
  uint16_t port = HttpServer({.address = {"127.0.0.1", 0}}, {}).port();
  std::string recording = testing::TempDir() + "check-" + std::to_string(getpid()) + ".jsonl";
  Verdict verdict;
};

TEST_F(CheckTest, NamesASlowCableWithNicStampsAndItsRecordingReplaysAlike) {
  const fake::Hardware hardware(devices, [](const fake::Packet& p) {
    return p.to == "ib2" && p.from != p.to ? 8400ns : 400ns;  // more than a long cable would add
  });
  std::array ranks{start(0, 1500ms), start(1, {}), start(2, {}), start(3, {})};
  for (auto& rank : ranks) EXPECT_EQ(rank.get(), 1);
  ASSERT_EQ(verdict.findings.size(), 1);
  const Finding& finding = verdict.findings[0];
  EXPECT_EQ(finding.suspect.label(), "nic2 → leaf");
  EXPECT_FALSE(finding.direction_is_known());
  EXPECT_NEAR(*finding.added_delay_us, 8, 0.2);
  EXPECT_EQ(to_json_text(replay()), to_json_text(verdict));
}

TEST_F(CheckTest, ARankThatIsStoppedGetsNoLinkBlamed) {
  std::stop_source stop;
  int packets = 0;
  const fake::Hardware hardware(devices, [&](const fake::Packet& p) {
    if (p.from == "ib3" && ++packets == 300) stop.request_stop();
    return 400ns;
  });
  std::array ranks{start(0, 6s), start(1, {}), start(2, {})};
  EXPECT_EQ(start(3, {}, stop.get_token()).get(), std::nullopt);
  for (auto& rank : ranks) EXPECT_EQ(rank.get(), 1);
  ASSERT_EQ(verdict.findings.size(), 1);
  EXPECT_EQ(verdict.findings[0].suspect.label(), "host h3");
  uint64_t lost = 0;
  read_recording([&](const Record& record) {
    if (const auto* probes = std::get_if<Observation>(&record)) lost += probes->lost;
  });
  EXPECT_EQ(lost, 0);
  EXPECT_EQ(to_json_text(replay()), to_json_text(verdict));
}

}  // namespace
}  // namespace graylink::service

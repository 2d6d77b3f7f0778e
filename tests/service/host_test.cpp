// What an agent makes of its host: its jobs, its kernel's lists, its neighbours and its classes.
#include <filesystem>
#include <fstream>

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>
#include <unistd.h>

#include "base/process.hpp"
#include "core/topology/merge/files.hpp"
#include "service/agent/sensors/lldp_listener.hpp"
#include "service/http/daemon.hpp"
#include "service/hub/class_vote.hpp"
#include "service/jobs/kernel_qps.hpp"
#include "service/jobs/unseen_traffic.hpp"

namespace graylink::service {
namespace {

using namespace std::string_literals;
namespace fs = std::filesystem;

class HostFiles : public testing::Test {
 protected:
  ~HostFiles() override { fs::remove_all(root); }

  void write(const std::string& path, const std::string& text) const {
    fs::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  }

  fs::path root = fs::temp_directory_path() / ("graylink-host-" + std::to_string(getpid()));
};

TEST_F(HostFiles, AJobInACgroupNamedBySluidHasItsNumberWithoutItsEnvironment) {
  const std::string step = "/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_0";
  write("proc/70/status", "Name:\ttrain\nUid:\t0\t0\n");
  write("proc/70/cgroup", "0::" + step + "/user/task_0\n");
  const auto id = [&] {
    return identify_process(70, {}, root / "proc").value_or(ProcessIdentity()).job.slurm_id;
  };
  EXPECT_EQ(id(), "s5K1KKYAYG5D00");
  write("sys/fs/cgroup" + step + "/slurm/cgroup.procs", "61\n");
  write("proc/61/cmdline", "slurmstepd: [4211.0]\0\0"s);
  write("proc/70/environ", "SLURM_JOB_ID=1\0"s);
  EXPECT_EQ(id(), "4211");
  EXPECT_EQ(job_of("", "0::/system.slice/slurmstepd.scope/system").slurm_id, "");
}

TEST(Jobs, ArraysAndHeterogeneousJobsHaveTheNamesThatSqueueShows) {
  EXPECT_EQ(
      job_of("SLURM_JOB_ID=38\0SLURM_ARRAY_JOB_ID=36\0SLURM_ARRAY_TASK_ID=1\0"s, "").slurm_alias,
      "36_1");
  EXPECT_EQ(job_of("SLURM_JOB_ID=36\0SLURM_JOB_ID_HET_GROUP_0=36\0"s, "0::/slurm/job_37/step_0")
                .slurm_alias,
            "36+1");
  EXPECT_EQ(job_of("SLURM_JOB_ID=36\0"s, "").slurm_alias, "");
}

TEST(Jobs, PodsOnTheHostsNetworkAreNotNamedAfterTheNode) {
  unsetenv("KUBERNETES_SERVICE_HOST");
  EXPECT_EQ(job_of("HOSTNAME=" + host_name(), "0::/kubepods/pod12-ab/c").workflow, "pod-12-ab");
  EXPECT_EQ(job_of("HOSTNAME=train-x2k8q", "0::/kubepods/pod12-ab/c").workflow, "train");
}

TEST(Jobs, AThreadBelongsToItsProcess) {
  const auto own = [] { return process_of_thread(gettid()); };
  EXPECT_EQ(std::async(std::launch::async, own).get(), getpid());
}

TEST_F(HostFiles, ALoadedTransportTellsOfTrafficThatIsUnseen) {
  write("plain", "7f00-7f01 r-xp 0 fe:01 12 /usr/lib/libnvshmem_host.so.3\n");
  write("sharp", "7f00-7f01 r-xp 0 fe:01 12 /opt/hpcx/sharp/lib/libsharp_coll.so.10\n");
  EXPECT_EQ(unseen_transport_in(root / "plain"), "");
  EXPECT_THAT(unseen_transport_in(root / "sharp"), testing::HasSubstr("SHARP"));
}

TEST(KernelWatcher, AsksTheNicsNoFasterThanItsBudget) {
  size_t queries = 0;
  KernelWatcher watcher([&] {
    queries += 3000;
    return KernelList{.bare_domains = {{"mlx5_0", 7, 1}}, .queried = 3000};
  });
  std::vector<size_t> domains;
  for (int second = 0; second < 90; second += 2) {
    if (const auto list = watcher.poll(second, true)) domains.push_back(list->bare_domains.size());
  }
  EXPECT_EQ(queries, 90 * KernelWatcher::kQueriesPerSecond);
  EXPECT_THAT(domains, testing::ElementsAre(0, 1, 1));
}

TEST(KernelWatcher, DoesNotWaitForAListThatHangs) {
  std::promise<void> released;
  KernelWatcher watcher([&] {
    released.get_future().wait();
    return KernelList();
  });
  EXPECT_FALSE(watcher.poll(0, false));
  EXPECT_FALSE(watcher.poll(100, false));
  released.set_value();
}

TEST(ClassVote, TheJobsOwnQpsWinOverSettingsAndTheOperatorOverBoth) {
  ClassVote open({});
  ClassVote given({.tclass = 0});
  for (ClassVote* vote : {&open, &given}) {
    for (AgentId agent = 0; agent < 3; ++agent) vote->vote(agent, {{{106, 3}, "/etc/nccl.conf"}});
  }
  EXPECT_EQ(verbs::describe(open.choice()),
            "traffic class 106 and service level 3, from /etc/nccl.conf");
  EXPECT_TRUE(open.vote(0, {{{162, 3}, "QPs", true}}));
  EXPECT_FALSE(open.vote(1, {{{98, 3}, "QPs", true}})) << "a tie changes nothing";
  EXPECT_EQ(open.choice().service.tclass, 162);
  EXPECT_FALSE(given.vote(0, {{{162, 3}, "QPs", true}}));
  EXPECT_EQ(given.choice().service, verbs::ServiceClass(0, 3));
}

TEST(Lldp, AFrameNamesItsSwitchAndPort) {
  const std::string frame =
      "\x02\x07\x04\x02\x00\x00\x00\x00\x09"
      "\x04\x05\x05swp9"
      "\x06\x02\x00\x78"
      "\x0a\x05leaf2"
      "\x0e\x04\x00\x14\x00\x10\x00\x00"s;
  const std::vector<uint8_t> bytes(frame.begin(), frame.end());
  const LldpAdvert advert = read_lldp_frame(bytes, "eth2");
  EXPECT_EQ(advert.lifetime.count(), 120);
  const Topology seen = read_lldp_neighbours(advert.lines, "gpu1");
  const Port& far = seen.to(seen.links_from(seen.find("gpu1/eth2").value_or(0))[0]);
  EXPECT_EQ(seen.node(far.node).name + " " + far.name, "leaf2 swp9");
  EXPECT_EQ(read_lldp_frame(std::span(bytes).first(12), "eth2").lines, "");
}

RC_GTEST_PROP(Lldp, NoFrameSpeaksForAnotherInterface, (std::vector<uint8_t> value)) {
  value.resize(std::min<size_t>(value.size(), 200));
  value.insert(value.begin(), {static_cast<uint8_t>(2 * *rc::gen::inRange(1, 10)),
                               static_cast<uint8_t>(value.size())});
  std::istringstream lines(read_lldp_frame(value, "eth2").lines);
  for (std::string line; std::getline(lines, line);) RC_ASSERT(line.starts_with("lldp.eth2."));
}

}  // namespace
}  // namespace graylink::service

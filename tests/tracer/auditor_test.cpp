// What only hardware, or a broken driver, can show. The rest is in test_trace_kernel.py.
#include "verbs/tracer/auditor.hpp"

#include <filesystem>
#include <fstream>

#include <gmock/gmock.h>
#include <infiniband/verbs.h>
#include <rapidcheck.h>

#include "verbs/tracer/bpf/feature_probes.h"
#include "verbs/tracer/hangs.hpp"
#include "verbs/tracer/names.hpp"

namespace graylink::tracer {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Lines = std::vector<std::string>;

constexpr uint64_t kSecond = 1'000'000'000;
constexpr uint32_t kPid = 41;
constexpr uint32_t kSerial = 1;
constexpr uint32_t kQpn = 17;
constexpr uint32_t kQpHandle = 3;

// A process with a PD, a CQ, an MR and a connected QP, and a kernel that agrees.
struct Host {
  Host() {
    AppView& process = now.app_views[kSerial];
    process.context = {.opened_ns = 1, .pid = kPid, .node = 5, .seen_opening = 1};
    process.objects[0] = {.handle = 0, .pid = kPid, .type = kPd};
    process.objects[1] = {.handle = 1, .pid = kPid, .number = 127, .type = kCq};
    process.objects[2] = {.handle = 2, .pid = kPid, .number = 0x100, .rkey = 0x100, .type = kMr};
    qp() = {.changed_ns = 2,
            .handle = kQpHandle,
            .pid = kPid,
            .number = kQpn,
            .send_cq = 1,
            .recv_cq = 1,
            .peer_qpn = 900,
            .type = kQp,
            .state = kRts,
            .qp_type = IBV_QPT_RC,
            .port = 1};
    now.kernel.push_back({.index = 2, .node = 5, .name = "mlx5_0"});
    device().ports[1] = {};
    device().pds[8] = {.pid = kPid, .context = 4};
    device().cqs[9] = {.pid = kPid, .context = 4};
    device().mrs[0x100] = {.pid = kPid, .pd = 8};
    device().qps[kQpn] = {.pid = kPid, .pd = 8, .state = kRts, .port = 1};
  }

  Object& qp() { return now.app_views[kSerial].objects[kQpHandle]; }
  DeviceView& device() { return now.kernel.front(); }

  void notice(HookId hook, uint32_t event) {
    Notice it{
        .hook = hook, .at_ns = now.at_ns + 1, .device = "mlx5_0", .event = event, .number = kQpn};
    it.key = {kSerial, kQpHandle};
    it.app_object = qp();
    auditor.add(it);
  }

  Lines dumps(int count) {
    Lines lines;
    for (int i = 0; i < count; ++i) {
      now.at_ns += kSecond;
      for (const DriverRecord& record : auditor.audit(now).records) {
        lines.push_back(std::string(name_of(record.blame)) + ": " + record.what());
        last = record;
      }
    }
    return lines;
  }

  Auditor auditor{true};
  Snapshot now{.at_ns = 100 * kSecond};
  DriverRecord last;
};

struct Audit : testing::Test, Host {  // NOLINT(misc-multiple-inheritance)
  Audit() { EXPECT_THAT(dumps(3), IsEmpty()); }
};

TEST_F(Audit, AFailedQpNeedsTwoDumpsAndIsReportedOnce) {
  device().qps[kQpn].state = kErr;
  ++device().ports[1].failures.timeouts;
  EXPECT_THAT(dumps(1), IsEmpty());
  EXPECT_THAT(dumps(70),
              ElementsAre("unknown: peer_gone, QP 17: RTS to the application, ERR to the kernel"));
  EXPECT_EQ(last.parted, 104);
  EXPECT_EQ(last.parted_within_s, 1);
}

TEST_F(Audit, TheCountersStillTellTheCauseWhenAProcessWasTooBusyToBeJudged) {
  now.changing = {kPid};
  device().qps[kQpn].state = kErr;
  EXPECT_THAT(dumps(1), IsEmpty());
  ++device().ports[1].failures.refusals;  // a dump reads the counters before the QPs
  EXPECT_THAT(dumps(3), IsEmpty());
  ++device().ports[1].failures.timeouts;  // for another QP, since
  now.changing = {};
  EXPECT_THAT(dumps(5), ElementsAre(HasSubstr("receiver_not_ready, QP 17")));
}

TEST_F(Audit, AQpThatFailsAgainHasACauseOfItsOwn) {
  device().qps[kQpn].state = kErr;
  ++device().ports[1].failures.refusals;
  EXPECT_THAT(dumps(5), ElementsAre(HasSubstr("receiver_not_ready")));
  qp().changed_ns = now.at_ns;  // no dump sees it connected again
  ++device().ports[1].failures.timeouts;
  EXPECT_THAT(dumps(5), ElementsAre(HasSubstr("peer_gone")));
}

// A second NIC, with a QP whose two numbers mirror those of the first's. NICs number alike.
struct TwoNics : Host {
  static constexpr uint32_t kOther = 2;

  explicit TwoNics(bool is_roce) : uses_gids(is_roce) {
    now.app_views[kOther] = now.app_views[kSerial];
    now.app_views[kOther].context.node = 6;
    std::swap(other().number, other().peer_qpn);
    DeviceView second = device();
    second.index = 3;
    second.node = 6;
    second.name = "mlx5_1";
    second.qps = {{other().number, device().qps[kQpn]}};
    now.kernel.push_back(second);
    for (const uint32_t nic : {1, 2}) {
      PortView& port = now.kernel[nic - 1].ports[1];
      port.gids[0] = "10.0.0." + std::to_string(nic);
      port.lid = is_roce ? 0 : 4 * nic;
      port.lmc = 2;
    }
  }

  Object& other() { return now.app_views[kOther].objects[kQpHandle]; }

  void aim(Object& end, uint8_t nic) const {
    end.has_gid = uses_gids ? 1 : 0;
    end.peer_lid = uses_gids ? 0 : 4 * nic + 1;
    std::ranges::copy(std::array<uint8_t, 6>{0xff, 0xff, 10, 0, 0, nic}, &end.peer_gid[10]);
  }

  // The cause that is given for the first QP, when it fails after the other was destroyed.
  std::string cause(uint8_t first_sends_to, uint8_t other_sends_to) {
    aim(qp(), first_sends_to);
    aim(other(), other_sends_to);
    dumps(3);
    other().ended_by = kPid;
    now.kernel.back().qps.clear();
    device().qps[kQpn].state = kErr;
    ++device().ports[1].failures.refusals;
    dumps(5);
    return last.kind;
  }

  bool uses_gids;
};

TEST(AuditOfPeers, TwoQpsArePeersOnlyIfEachSendsToTheOthersPort) {
  for (const bool is_roce : {true, false}) {
    EXPECT_EQ(TwoNics(is_roce).cause(2, 1), "peer_gone") << is_roce;
    EXPECT_EQ(TwoNics(is_roce).cause(9, 1), "receiver_not_ready") << is_roce;
    EXPECT_EQ(TwoNics(is_roce).cause(2, 9), "receiver_not_ready") << is_roce;
  }
}

TEST_F(Audit, AProcessThatCatchesUpIsNotReported) {
  device().qps[kQpn].state = kErr;
  now.changing = {kPid};
  EXPECT_THAT(dumps(5), IsEmpty());
  now.changing = {};
  qp().state = kErr;
  EXPECT_THAT(dumps(5), IsEmpty());
}

TEST_F(Audit, AnAccessEventWithoutItsKeyListsWhatIsPossible) {
  Object& region = now.app_views[kSerial].objects[2];
  region.ended_by = kPid;
  region.changed_ns = now.at_ns;
  device().qps[kQpn].state = kErr;
  notice(kQpEventHook, IBV_EVENT_QP_ACCESS_ERR);
  EXPECT_THAT(dumps(5), ElementsAre(HasSubstr("application: remote_access, QP 17")));
  EXPECT_THAT(last.cause, HasSubstr("rkey 0x100"));
}

TEST_F(Audit, ADeregistrationAfterTheFailureIsNoCause) {
  device().qps[kQpn].state = kErr;
  notice(kQpEventHook, IBV_EVENT_QP_ACCESS_ERR);
  Object& region = now.app_views[kSerial].objects[2];
  region.ended_by = kPid;
  region.changed_ns = now.at_ns + 2;
  ASSERT_THAT(dumps(5), ElementsAre(HasSubstr("remote_access")));
  EXPECT_THAT(last.cause, testing::Not(HasSubstr("deregistered")));
}

TEST_F(Audit, AFatalEventIsTheDriversEvenIfTheProcessHasLeft) {
  notice(kDeviceEventHook, IBV_EVENT_DEVICE_FATAL);
  now.app_views[kSerial].context.closed_ns = now.at_ns + 2;
  device().qps.clear();
  EXPECT_THAT(dumps(5), ElementsAre(HasSubstr("driver: device_fatal, context")));
}

TEST_F(Audit, WhatTheKernelLosesIsTheDriversFault) {
  device().mrs.clear();
  device().cqs.clear();
  device().qps[kQpn].state = kReset;
  EXPECT_THAT(
      dumps(9),
      ElementsAre(
          "driver: qp_state, QP 17: RTS to the application, RESET to the kernel",
          "driver: missing_object, MR handle 2: alive to the application, absent to the kernel",
          "driver: missing_object, CQ: 1 CQ to the application, 0 CQs to the kernel"));
}

TEST_F(Audit, WhatADumpCannotShowIsNotMissing) {
  device().mrs.clear();
  device().shows_keys = false;
  device().qps.clear();
  qp().qp_type = IBV_QPT_DRIVER;
  EXPECT_THAT(dumps(9), IsEmpty());
  qp().qp_type = IBV_QPT_RC;
  device().is_whole = false;
  EXPECT_THAT(dumps(9), IsEmpty());
}

TEST_F(Audit, AClosedContextIsKeptForItsPeersAndThenForgotten) {
  now.app_views[kSerial].context.closed_ns = now.at_ns;
  device().qps.clear();
  EXPECT_THAT(dumps(30), ElementsAre(HasSubstr("leak_at_exit")));
  EXPECT_THAT(auditor.audit(now).finished, IsEmpty());
  dumps(40);
  EXPECT_THAT(auditor.audit(now).finished, ElementsAre(kSerial));
}

TEST_F(Audit, AStrayCqAfterACleanupIsNoLeak) {
  AppView& process = now.app_views[kSerial];
  process.objects[2].ended_by = qp().ended_by = kPid;
  process.context.closed_ns = now.at_ns;
  device().qps.clear();
  EXPECT_THAT(dumps(3), IsEmpty());
}

// The application's view is read first, so a dump may be one step ahead of it.
TEST(AuditProperty, AKernelThatOnlyDoesAsItIsToldIsNeverReported) {
  EXPECT_TRUE(rc::check([](const std::vector<std::pair<uint8_t, bool>>& steps) {
    Host host;
    for (const auto& [choice, races] : steps) {
      const auto state = std::array{kReset, kInit, kRtr, kRts, kErr}.at(choice % 5);
      if (state == host.qp().state) continue;
      host.device().qps[kQpn].state = state;
      if (races) RC_ASSERT(host.dumps(1).empty());
      host.qp().state = state;
      host.qp().changed_ns = ++host.now.at_ns;
      RC_ASSERT(host.dumps(choice % 3).empty());
    }
  }));
}

FailedCall failed(Verb verb, int error) {
  FailedCall call;
  call.failure.event.call = {.verb = static_cast<uint16_t>(verb),
                             .error = static_cast<uint16_t>(error)};
  call.failure.memlock_bytes = UINT64_MAX;
  return call;
}

TEST(Failures, TheFirmwaresSyndromeIsShownAndOnlyItsOwnErrorsAreTheDrivers) {
  FailedCall call = failed(kCreateQp, EIO);
  call.failure.event.inner_failures = {.syndrome = 0x65b500, .opcode = 0x500, .status = 1};
  call.inner.push_back({"mlx5_ib", "mlx5_ib_create_qp", EIO});
  const DriverRecord record = error_record(call, {}, {});
  EXPECT_EQ(record.what(),
            "create_qp failed with EIO in mlx5_ib_create_qp, firmware syndrome 0x65b500");
  EXPECT_EQ(record.blame, Blame::driver);
  call.failure.event.inner_failures.status = 3;
  EXPECT_EQ(explain(call).blame, Blame::unknown);
}

TEST(Failures, ATimeoutIsTheDriversOnlyIfItAroseThere) {
  FailedCall call = failed(kModifyQp, ETIMEDOUT);
  call.inner.push_back({"mlx5_ib", "a_tolerated_failure", EINVAL});
  call.inner.push_back({"ib_core", "ib_modify_qp_with_udata", ETIMEDOUT});
  EXPECT_EQ(explain(call).blame, Blame::network);
  call.inner.front().error = ETIMEDOUT;
  EXPECT_EQ(explain(call).blame, Blame::driver);
}

TEST(Failures, NoMemoryIsNotTheLimitsFaultWhereThereIsRoomUnderIt) {
  FailedCall call = failed(kRegMr, ENOMEM);
  call.failure.event.request.length = 1 << 20;
  call.failure.memlock_bytes = 8 << 20;
  EXPECT_EQ(explain(call).kind, "");
  call.failure.pinned_bytes = (8 << 20) - 4096;
  EXPECT_EQ(explain(call).kind, "memlock");
}

TEST(Failures, AQpThatWasNeverSetUpCannotBeMovedToError) {
  FailedCall call = failed(kModifyQp, EINVAL);
  call.failure.app_object = {.type = kQp, .state = kReset};
  call.failure.event.request = {.type = kQp, .state = kErr};
  EXPECT_EQ(explain(call).cause, "A QP cannot go from RESET to ERR.");
}

TEST(Failures, NcclsQuestionsAtItsStartAreNoErrors) {
  const auto is_probe = [](uint16_t verb, uint16_t error, uint16_t attributes, uint64_t bytes) {
    const Thread thread{.call = {.verb = verb, .error = error}, .attribute_count = attributes};
    const Object request{.length = bytes};
    return is_feature_probe(&thread, &request);
  };
  EXPECT_TRUE(is_probe(kRegDmabufMr, EBADF, 9, 0));
  EXPECT_TRUE(is_probe(kRegDmabufMr, EOPNOTSUPP, 9, 0));
  EXPECT_FALSE(is_probe(kRegDmabufMr, EBADF, 9, 4096));
  EXPECT_TRUE(is_probe(kDriverMethod, ENODEV, 1, 0));
  EXPECT_FALSE(is_probe(kDriverMethod, ENODEV, 3, 0));
  EXPECT_FALSE(is_probe(kCreateQp, ENODEV, 1, 0));
}

TEST(Hangs, OnlyAThreadThatIsSeenInTheCallIsReportedAndOnceAMinute) {
  const std::string root = testing::TempDir() + "hangs" + std::to_string(getpid());
  const auto sleep_in = [&](const char* caller) {
    std::filesystem::create_directories(root + "/41/task/42");
    std::ofstream(root + "/41/task/42/comm") << "train\n";
    std::ofstream(root + "/41/task/42/stack")
        << "[<0>] wait_func+0x1c/0x40 [mlx5_core]\n[<0>] " << caller << "+0x9/0x90\n";
  };
  HangWatch watch(10 * kSecond, root);
  const std::vector<ThreadState> threads{{41, 42, {.began_ns = kSecond, .verb = kDestroyQp}}};
  const auto look = [&](uint64_t seconds) { return watch.look(threads, seconds * kSecond, {}); };

  sleep_in("ib_uverbs_ioctl");
  EXPECT_THAT(look(10), IsEmpty());
  const auto found = look(12);
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].first.what(), "destroy_qp has waited in wait_func for 11 s");
  EXPECT_EQ(found[0].first.blame, Blame::driver);
  EXPECT_THAT(look(30), IsEmpty());
  EXPECT_EQ(look(80).size(), 1);
  sleep_in("do_nanosleep");
  EXPECT_THAT(look(200), IsEmpty());
  std::filesystem::remove_all(root);
}

TEST(Names, EveryVerbHasOneOfItsOwn) {
  std::set<std::string> names;
  for (uint32_t verb = 0; verb < kVerbs; ++verb) names.insert(verb_name(verb));
  EXPECT_EQ(names.size(), kVerbs);
  EXPECT_THAT((Lines{verb_name(kDestroyFlow), verb_name(kCmGetEvent), verb_name(kRegDmabufMr),
                     verb_name(kOtherVerb)}),
              ElementsAre("destroy_flow", "rdma_get_cm_event", "reg_dmabuf_mr", "other"));
}

}  // namespace
}  // namespace graylink::tracer

#include "service/jobs/sample_file.hpp"

#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "core/evidence/job_log.hpp"
#include "core/records/record_json.hpp"
#include "service/jobs/job_collector.hpp"

namespace graylink::service {
namespace {

using namespace sampler;

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

SampleImage image_of(const std::vector<Slot>& slots) {
  std::string bytes = bytes_of(Header{kMagic, kLayoutVersion, 1, 0, kMaxSlots});
  for (const Slot& slot : slots) bytes += bytes_of(slot);
  return {bytes, "test"};
}

Slot busy_qp(uint32_t qpn, uint64_t bytes, uint16_t sampled) {
  Slot slot{.serial = qpn, .sampled = sampled};
  slot.qp = {.qpn = qpn, .is_reliable = 1, .bytes = {bytes, 0}};
  for (uint16_t tag = 1; tag <= sampled; ++tag)
    slot.samples.at((tag - 1) % kSamplesPerSlot) = {tag, 0, 1, tag * 1000U, 0, 0, tag};
  return slot;
}

const QpReport& qp_in(const Record& record) {
  return std::get<QpReport>(unbox<JobRecord>(record)->report);
}

std::vector<Record> read_back(const std::vector<Record>& records) {
  std::stringbuf text;
  for (const Record& record : records) std::ostream(&text) << to_line(record);
  LineReader lines(text, "test");
  std::vector<Record> again;
  read_records(lines, [&](const Record& record) { again.push_back(record); });
  return again;
}

TEST(SampleReader, TellsEachSampleOnceAndPassesOverOneThatIsTorn) {
  SampleReader reader({});
  std::vector<Record> records;
  reader.read(image_of({busy_qp(17, 100, 3)}), {.now = 1}, records);
  reader.read(image_of({busy_qp(17, 100, 3)}), {.now = 2}, records);
  Slot later = busy_qp(17, 250, 100);
  ++later.samples[0].last_tag;
  reader.read(image_of({later}), {.now = 3}, records);
  ASSERT_EQ(records.size(), 2);
  EXPECT_EQ(qp_in(records[0]).completions.size(), 3);
  EXPECT_EQ(qp_in(records[1]).bytes, 150);
  EXPECT_EQ(qp_in(records[1]).completions.size(), kSamplesPerSlot - 1);
  EXPECT_EQ(qp_in(records[1]).completions.back().us, 100);
}

TEST(SampleReader, QpsThatWaitTheirTurnLoseNoByte) {
  SampleReader reader({});
  std::vector<Record> records;
  for (uint64_t round = 1; round <= 12; ++round) {
    const uint64_t bytes = std::min<uint64_t>(round, 10);
    reader.read(image_of({busy_qp(1, bytes, 0), busy_qp(2, bytes, 0), busy_qp(3, bytes, 0)}),
                {.now = static_cast<double>(round), .most_slots = 1}, records);
  }
  std::map<uint32_t, uint64_t> sums;
  for (const Record& record : records) sums[qp_in(record).qpn] += qp_in(record).bytes;
  EXPECT_EQ(records.size(), 12);
  EXPECT_EQ(sums, (std::map<uint32_t, uint64_t>{{1, 10}, {2, 10}, {3, 10}}));
}

TEST(SampleReader, TimesAndErrorsOfUnknownAgeAreLeftOutAndTheirBytesAreNot) {
  SampleReader reader({});
  const auto times_told = [&](double now, uint16_t sampled, bool is_watched = true) {
    std::vector<Record> records;
    const auto setting_of = [&](const QpSlot&) { return QpSetting{.is_watched = is_watched}; };
    Slot slot = busy_qp(17, sampled, sampled);
    slot.qp.errors.back() = sampled;
    reader.read(image_of({slot}), {.now = now, .oldest = now - 15, .setting_of = setting_of},
                records);
    if (records.empty()) return std::string("nothing");
    const QpReport& qp = qp_in(records[0]);
    return fmt::format("{} and {} of {}", qp.completions.size(),
                       qp.errors.empty() ? 0 : qp.errors.begin()->second, qp.bytes);
  };
  EXPECT_EQ(times_told(100, 5), "0 and 0 of 5") << "they were there before the reader";
  EXPECT_EQ(times_told(102, 7), "2 and 2 of 2");
  EXPECT_EQ(times_told(200, 10), "0 and 0 of 3") << "the reader stalled";
  EXPECT_EQ(times_told(205, 14, false), "nothing");
  EXPECT_EQ(times_told(214, 14, false), "nothing");
  EXPECT_EQ(times_told(216, 15), "1 and 5 of 5") << "four times waited too long";

  reader = SampleReader({}, 298);
  EXPECT_EQ(times_told(300, 5), "5 and 5 of 5") << "the file is new";
}

TEST(SampleReader, OnlyAsManySendsAreSetApartAsThePortCountsRnrNaks) {
  SampleReader reader({});
  std::vector<Record> records;
  for (uint16_t second = 1; second <= 4; ++second) {
    Slot slot = busy_qp(17, second, static_cast<uint16_t>(5 * second + 10));
    slot.qp.needs_receives = slot.qp.rnr_timer = 1;
    std::map<double, uint64_t> naks;
    if (second >= 2) naks[2] = 2;
    const auto setting_of = [&](const QpSlot&) { return QpSetting{.rnr_naks = &naks}; };
    reader.read(image_of({slot}), {.now = 1.0 * second, .setting_of = setting_of}, records);
  }
  std::vector<size_t> set_apart;
  set_apart.reserve(records.size());
  for (const Record& record : records) set_apart.push_back(qp_in(record).rnr_us.size());
  EXPECT_EQ(set_apart, (std::vector<size_t>{0, 2, 2, 0}));
}

TEST(SampleReader, AnErrorGoesFirstAndOutlastsAnyWait) {
  std::string bytes = bytes_of(Header{.magic = kMagic, .version = kLayoutVersion, .slots = 100});
  bytes.resize(file_bytes(100));
  SampleImage image(bytes, "test");
  SampleReader reader({}, 0);
  const auto errors_told = [&](double now, size_t most_failed) {
    for (Slot& slot : image.slots) {
      slot.serial = 1;
      ++slot.qp.bytes.own;
    }
    std::vector<Record> records;
    reader.read(image,
                {.now = now, .oldest = now - 15, .most_slots = 1, .most_failed_slots = most_failed},
                records);
    return std::ranges::count_if(records, [](const Record& it) {
      return !std::get<QpReport>(unbox<JobRecord>(it)->report).errors.empty();
    });
  };
  image.slots[90].qp.errors[12] = 1;
  EXPECT_EQ(errors_told(2, 1), 1);
  image.slots[91].qp.errors[12] = 1;
  for (int now = 4; now < 40; now += 2) EXPECT_EQ(errors_told(now, 0), 0);
  EXPECT_EQ(errors_told(40, 1), 1);
}

TEST(JobCollector, ARestartedAgentTellsEachByteOnce) {
  std::string folder = testing::TempDir() + "box-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  const auto told_after_restart = [&](uint64_t bytes, double now) {
    Slot slot{.serial = 1, .kind = SlotKind::nccl, .nccl = {.bytes = bytes}};
    std::ofstream(folder + "/a.samples")
        << bytes_of(Header{.magic = kMagic, .version = kLayoutVersion, .slots = 1})
        << bytes_of(slot);
    uint64_t told = 0;
    for (const Record& it :
         JobCollector({.directory = folder, .is_shared = true}).collect(now, 1e9)) {
      told += std::get<NcclReport>(unbox<JobRecord>(it)->report).bytes;
    }
    return told;
  };
  EXPECT_EQ(told_after_restart(1000, 10), 1000);
  EXPECT_EQ(told_after_restart(1500, 500), 500);
  std::filesystem::remove(folder + "/a.samples");
  JobCollector({.directory = folder, .is_shared = true}).collect(600, 1e9);
  EXPECT_TRUE(std::filesystem::is_empty(folder));
  std::filesystem::remove_all(folder);
}

// One bad line would make the hub refuse a whole report, with every other user's jobs in it.
TEST(SampleReader, AnyBytesGiveRecordsThatReadBackAlike) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  size_t told = 0;
  for (int file = 0; file < 60; ++file) {
    SampleReader reader({});
    JobLog log;
    for (int round = 0; round < 2; ++round) {
      std::string bytes(file_bytes(4), '\0');
      for (char& byte : bytes) byte = static_cast<char>(random() % 4 < file % 4U ? 0 : random());
      bytes.replace(0, 12, bytes_of(Header{kMagic, kLayoutVersion}), 0, 12);
      SampleImage image(bytes, "test");
      for (Slot& slot : image.slots) {
        slot.serial = 1;
        slot.kind = static_cast<SlotKind>(random() % 3);
      }
      std::vector<Record> records{boxed(JobRecord{.process = image.process()})};
      reader.read(image, {.now = 1.0 + round, .t = 1e9}, records);
      const std::vector<Record> again = read_back(records);
      ASSERT_EQ(again.size(), records.size());
      for (size_t i = 0; i < records.size(); ++i) {
        EXPECT_EQ(to_line(again[i]), to_line(records[i]));
        log.add(*unbox<JobRecord>(again[i]), round);
      }
      told += records.size();
    }
  }
  EXPECT_GT(told, 300);
}

TEST(JobLog, ForgetsWhatIsNoLongerHeardOf) {
  JobLog log;
  const auto hear = [&](uint32_t pid, Tick now) {
    JobRecord record{.process = {.pid = pid}};
    record.report = QpReport{.qpn = pid, .remote_qpn = 3 - pid, .src = "a", .dst = "a"};
    log.add(record, now);
  };
  const auto last_qp = [&] { return log.processes().rbegin()->second.qps.begin()->second; };
  hear(1, 0);
  hear(2, 0);
  EXPECT_NE(log.peer_of(last_qp()), nullptr);
  hear(2, 2 * JobLog::kKept);
  EXPECT_EQ(log.processes().size(), 1);
  EXPECT_EQ(log.peer_of(last_qp()), nullptr);
}

}  // namespace
}  // namespace graylink::service

#include "service/jobs/sample_file.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include <arpa/inet.h>

#include "base/process.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "service/protocol/stored.hpp"

namespace graylink::service {
namespace {

using namespace sampler;

constexpr size_t kMaxTextBytes = 100;
constexpr size_t kCountBytes = offsetof(Slot, samples);
constexpr uint32_t kQpnMask = 0xFFFFFF;
constexpr uint32_t kFlowLabelMask = 0xFFFFF;

template <size_t N>
std::string_view text_in(const std::array<char, N>& field) {
  return {field.data(), strnlen(field.data(), N)};
}

// A name that is safe to show, and that fits in a record even joined to another.
std::string name_from(std::string_view text) {
  std::string name = printable(text);
  size_t length = std::min(name.size(), kMaxTextBytes);
  while (length < name.size() && (name[length] & 0xC0) == 0x80) --length;  // a whole character
  name.resize(length);
  name.erase(name.find_last_not_of(' ') + 1);
  name.erase(0, name.find_first_not_of(' '));
  return name;
}

uint64_t total(const sampler::Count& count) {
  return count.own + count.guests;
}

// A count falls only for a moment, when a provider refuses a post.
uint64_t rise(uint64_t before, uint64_t now) {
  return std::min<uint64_t>(now > before ? now - before : 0, uint64_t{1} << 52);
}

double microseconds(uint64_t ns) {
  return static_cast<double>(ns) / 1000;
}

// Those that were added since, and are whole.
std::vector<Sample> new_samples(const Slot& before, const Slot& now) {
  std::vector<Sample> samples;
  const uint64_t count = std::min<uint64_t>(rise(before.sampled, now.sampled), kSamplesPerSlot);
  for (uint64_t number = now.sampled - count; number != now.sampled; ++number) {
    const Sample& sample = now.samples.at(number % kSamplesPerSlot);
    const auto tag = static_cast<uint16_t>(number + 1);
    if (sample.first_tag == tag && sample.last_tag == tag) samples.push_back(sample);
  }
  return samples;
}

double rnr_timer_us(uint8_t code) {
  const int step = code % 32 == 0 ? 32 : code % 32;
  return step == 1 ? 10 : std::ldexp(step % 2 == 0 ? 10 : 15, step / 2);
}

std::string why_uncovered(const QpSlot& before, const QpSlot& now) {
  if (std::ranges::any_of(now.errors, [](uint32_t count) { return count > 0; })) return "";
  if (total(now.requests) == 0 && total(now.received) == 0)
    return "no post was seen, so it is idle, only a target, or driven by direct verbs or a GPU";
  if (total(before.signalled) > 0 && total(now.completed) == 0)
    return "its posts were seen and no completion, so its CQ may be polled by direct verbs";
  return "";
}

QpReport report_on(const Slot& before, const Slot& now, const std::string& host,
                   const QpSetting& setting, double reported_at) {
  const QpSlot& qp = now.qp;
  QpReport report{.device = device_of(qp),
                  .qpn = qp.qpn & kQpnMask,
                  .remote_qpn = qp.remote_qpn & kQpnMask,
                  .path = setting.path,
                  .uncovered = why_uncovered(before.qp, qp),
                  .ended = now.ended != 0,
                  .bytes = rise(total(before.qp.bytes), total(qp.bytes)),
                  .requests = rise(total(before.qp.requests), total(qp.requests))};
  if (qp.lid != 0) {
    report.lid = qp.lid;
    report.dst = lid_name(qp.remote_lid);
  } else {
    report.src = address_of(qp.gid);
    report.dst = address_of(qp.remote_gid);
  }
  if (!report.src.empty()) {
    report.tclass = qp.tclass;
    if (setting.follows_flow_label) report.sport = source_port_of(flow_label_of(qp));
  } else {
    report.src = host + "/" + report.device;
  }
  for (uint32_t status = 1; status < kStatuses; ++status) {
    if (const uint64_t count = rise(before.qp.errors.at(status), qp.errors.at(status)))
      report.errors[status_name(status)] = count;
  }
  // An unreliable QP's completion says only that the packet has left.
  if (qp.is_reliable == 0) return report;

  // A wait for the receiver lasts as long as its RNR timer, which is taken to be like this QP's.
  // Where the port counts such waits, only as many times as it counted can hold one.
  const std::vector<Sample> samples = new_samples(before, now);
  uint64_t naks = setting.rnr_naks != nullptr ? 0 : UINT64_MAX;
  if (setting.rnr_naks != nullptr) {
    for (const auto& [t, count] : *setting.rnr_naks) naks += t >= reported_at ? count : 0;
  }
  for (const Sample& sample : samples) {
    const double us = microseconds(sample.time_ns);
    const auto longer = std::ranges::count_if(
        samples, [&](const Sample& it) { return it.time_ns > sample.time_ns; });
    if (qp.needs_receives != 0 && us >= rnr_timer_us(qp.rnr_timer) && std::cmp_less(longer, naks)) {
      report.rnr_us.push_back(us);
    } else {
      report.completions.push_back(
          {us, sample.bytes, sample.depth, microseconds(sample.detail), sample.is_read != 0});
    }
  }
  return report;
}

NcclReport report_on(const Slot& before, const Slot& now) {
  const NcclSlot& then = before.nccl;
  const NcclSlot& sums = now.nccl;
  NcclReport report{.communicator = fmt::format("{:#x}", sums.communicator),
                    .collective = name_from(text_in(sums.collective)),
                    .rank = static_cast<uint32_t>(sums.rank),
                    .peer = static_cast<uint32_t>(sums.peer),
                    .channel = sums.channel,
                    .operations = rise(then.operations, sums.operations),
                    .bytes = rise(then.bytes, sums.bytes),
                    .network_us = microseconds(rise(then.network_ns, sums.network_ns)),
                    .peer_wait_us = microseconds(rise(then.peer_wait_ns, sums.peer_wait_ns)),
                    .gpu_wait_us = microseconds(rise(then.gpu_wait_ns, sums.gpu_wait_ns))};
  for (const Sample& sample : new_samples(before, now))
    report.latest.push_back({sample.detail, sample.bytes, microseconds(sample.time_ns)});
  return report;
}

}  // namespace

bool looks_like_samples(std::string_view start) {
  return start.starts_with(std::string_view(kMagic.data(), kMagic.size()));
}

SampleImage::SampleImage(std::string_view bytes, const std::string& name) {
  if (!looks_like_samples(bytes) || bytes.size() < sizeof(header))
    throw Error("{}: this is not a whole file of samples; copy it again", name);
  std::memcpy(&header, bytes.data(), sizeof(header));
  if (header.version != kLayoutVersion) {
    throw Error(
        "{}: these samples are of version {}, not {}; use the graylink that came with the "
        "sampler",
        name, header.version, kLayoutVersion);
  }
  bytes.remove_prefix(sizeof(header));
  slots.resize(std::min<size_t>({header.slots, kMaxSlots, bytes.size() / sizeof(Slot)}));
  if (!slots.empty()) std::memcpy(slots.data(), bytes.data(), slots.size() * sizeof(Slot));
}

JobProcess SampleImage::process() const {
  const JobIdentity job =
      job_of({header.environment.data(), header.environment.size()}, text_in(header.cgroups));
  return {.host = name_from(text_in(header.host)),
          .pid = header.pid,
          .slurm_job = name_from(job.slurm_id),
          .pod = name_from(job.pod),
          .workflow = name_from(job.workflow),
          .program = name_from(text_in(header.program)),
          .slurm_alias = name_from(job.slurm_alias),
          .rank = job.rank};
}

std::string address_of(const std::array<uint8_t, 16>& gid) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(AF_INET6, gid.data(), text.data(), text.size());
  const std::string ip = canonical_ip(text.data()).value_or("::");
  return ip == "::" || ip.starts_with("fe80:") ? "" : ip;
}

std::string device_of(const QpSlot& qp) {
  const std::string device = name_from(text_in(qp.device));
  return qp.port > 1 ? fmt::format("{}:{}", device, qp.port) : device;
}

uint32_t flow_label_of(const QpSlot& qp) {
  if (qp.flow_label != 0) return qp.flow_label & kFlowLabelMask;
  uint64_t product = uint64_t{qp.qpn} * qp.remote_qpn;
  product ^= product >> 20;
  product ^= product >> 40;
  return product & kFlowLabelMask;
}

uint16_t source_port_of(uint32_t flow_label) {
  return static_cast<uint16_t>(0xC000 | ((flow_label & 0x3FFF) ^ (flow_label >> 14 & 0x3F)));
}

SampleReader::Events SampleReader::Events::of(const Slot& slot) {
  Events events{.sampled = slot.sampled};
  if (slot.kind == SlotKind::qp) events.errors = slot.qp.errors;
  return events;
}

// A slot has no clock, so only the readings on either side of an event tell its age. An old one
// would blame a link for a fault that is over. An error that was new when it was read is kept.
void SampleReader::pass_over_old_events(const Slot& slot, Reported& reported,
                                        const Reading& reading) const {
  if (slot.serial != reported.slot.serial)
    reported = {.slot = {.serial = slot.serial}, .unreported_after = read_at_};
  const Events all = Events::of(slot);
  if (reported.unreported_after < reading.oldest) {
    const Events& old = read_at_ < reading.oldest ? all : reported.last_read;
    reported.slot.sampled = old.sampled;
    reported.unreported_after = read_at_;
  }
  if (read_at_ < reading.oldest && slot.kind == SlotKind::qp) reported.slot.qp.errors = all.errors;
  if (Events::of(reported.slot) == all) reported.unreported_after = reading.now;
  reported.last_read = all;
}

bool SampleReader::report_slot(const Slot& slot, Reported& reported, const Reading& reading,
                               std::vector<Record>& out) const {
  if (slot.serial == 0 || slot.kind > SlotKind::nccl) return false;
  const bool is_qp = slot.kind == SlotKind::qp;
  const QpSetting setting = is_qp && reading.setting_of ? reading.setting_of(slot.qp) : QpSetting{};
  // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): any change will do, even in padding
  const bool has_changed = std::memcmp(&slot, &reported.slot, kCountBytes) != 0;
  const bool is_due = slot.ended == 0 && reading.now - reported.at.value_or(0) >= kRepeatSeconds;
  if (!setting.is_watched || !(has_changed || is_due || setting.path != reported.path))
    return false;

  JobRecord record{.process = process_};
  if (reading.t > 0) record.t = reading.t;
  if (reported.at) record.interval_s = std::round((reading.now - *reported.at) * 1000) / 1000;
  if (is_qp) {
    record.report =
        report_on(reported.slot, slot, process_.host, setting,
                  reported.at.value_or(paced_at_.value_or(reading.now - kRepeatSeconds)));
  } else {
    record.report = report_on(reported.slot, slot);
  }
  out.push_back(boxed(std::move(record)));
  reported = {slot, reading.now, setting.path, reading.now, reported.last_read};
  return true;
}

void SampleReader::report_pace(const SampleImage& image, const Reading& reading,
                               std::vector<Record>& out) {
  paces_.resize(image.slots.size());
  RankReport rank;
  std::map<std::string, double> held_s;  // by device, since each has turns of its own
  double turns_us = 0;
  for (size_t i = 0; i < image.slots.size(); ++i) {
    const Slot& slot = image.slots[i];
    if (slot.serial == 0 || slot.kind != SlotKind::qp) continue;
    const QpSlot& qp = slot.qp;
    Pace then =
        std::exchange(paces_[i], {slot.serial, total(qp.bytes), qp.turns, qp.turn_ns, qp.held_ns});
    if (then.serial != slot.serial) then = {};
    if (reading.setting_of && !reading.setting_of(qp).is_watched) continue;
    rank.bytes += rise(then.bytes, total(qp.bytes));
    rank.turns += rise(then.turns, qp.turns);
    turns_us += microseconds(rise(then.turn_ns, qp.turn_ns));
    held_s[device_of(qp)] += microseconds(rise(then.held_ns, qp.held_ns)) / 1e6;
  }
  const std::optional<double> began = std::exchange(paced_at_, reading.now);
  if (!began || rank.turns == 0 || reading.process_ended) return;
  rank.turn_us = std::min(std::round(turns_us / static_cast<double>(rank.turns) * 10) / 10, 1e12);
  for (const auto& [device, seconds] : held_s) rank.held_s = std::max(rank.held_s, seconds);
  JobRecord record{reading.t, std::round((reading.now - *began) * 1000) / 1000, process_};
  record.report = rank;
  out.push_back(boxed(std::move(record)));
}

bool SampleReader::read(const SampleImage& image, const Reading& reading,
                        std::vector<Record>& out) {
  reported_.resize(image.slots.size());
  for (size_t i = 0; i < reported_.size(); ++i)
    pass_over_old_events(image.slots[i], reported_[i], reading);
  read_at_ = reading.now;

  const auto report_at = [&](size_t index) {
    Slot slot = image.slots[index];
    if (reading.process_ended) slot.ended = 1;
    return report_slot(slot, reported_[index], reading, out);
  };
  for (size_t i = 0, left = reading.most_failed_slots; i < reported_.size() && left > 0; ++i) {
    const Slot& slot = image.slots[i];
    const bool has_failed =
        slot.kind == SlotKind::qp && slot.qp.errors != reported_[i].slot.qp.errors;
    if (has_failed && report_at(i)) --left;
  }
  size_t room = reading.most_slots;
  size_t visited = 0;
  for (; visited < reported_.size() && room > 0; ++visited) {
    if (report_at((cursor_ + visited) % reported_.size())) --room;
  }
  const bool is_all = visited == reported_.size();
  cursor_ = is_all ? 0 : cursor_ + visited;
  report_pace(image, reading, out);

  if (image.header.overflowed > 0 &&
      (!overflow_reported_at_ || reading.now - *overflow_reported_at_ >= kRepeatSeconds)) {
    overflow_reported_at_ = reading.now;
    JobRecord record{.process = process_};
    record.report = QpReport{.uncovered = fmt::format("it stands for {} that found no room",
                                                      format_count(image.header.overflowed))};
    out.push_back(boxed(std::move(record)));
  }
  return is_all;
}

std::string SampleReader::bookmark() const {
  const codec::Owned<pb::Bookmark> mark;
  mark->set_read_at(std::max(read_at_, 0.0));
  for (const Reported& reported : reported_) {
    pb::Bookmark::Slot& slot = *mark->add_slots();
    if (reported.at) slot.set_reported_at(*reported.at);
    slot.set_counts(&reported.slot, kCountBytes);
  }
  return codec::serialize(kStoredVersion, *mark);
}

void SampleReader::resume(std::string_view bookmark, double now) {
  codec::Owned<pb::Bookmark> mark;
  try {
    parse_stored(bookmark, "", mark);
    for (const pb::Bookmark::Slot& slot : mark->slots()) codec::finite(slot.reported_at());
    if (codec::finite(mark->read_at()) > now) return;
  } catch (const Error&) {
    return;
  }
  if (std::cmp_greater(mark->slots_size(), kMaxSlots)) return;
  read_at_ = mark->read_at();
  for (const pb::Bookmark::Slot& slot : mark->slots()) {
    const std::optional<double> at = codec::if_set(slot.has_reported_at(), slot.reported_at());
    Reported& reported =
        reported_.emplace_back(Reported{.at = at, .unreported_after = at.value_or(kLongAgo)});
    slot.counts().copy(reinterpret_cast<char*>(&reported.slot), kCountBytes);
    reported.last_read = Events::of(reported.slot);
  }
}

std::vector<Record> read_sample_file(std::string_view bytes, const std::string& name) {
  const SampleImage image(bytes, name);
  if (image.slots.size() < image.header.slots) {
    throw Error("{}: the file is cut off after {} of {}; copy it again", name, image.slots.size(),
                count_of(image.header.slots, "slot"));
  }
  JobProcess process = image.process();
  process.user = login_name(image.header.uid);
  std::vector<Record> records;
  SampleReader(process).read(image, {}, records);
  std::vector<std::string> known;
  const std::vector<Record> nics = nics_in(records, known);
  records.insert(records.begin(), nics.begin(), nics.end());
  return records;
}

std::vector<Record> nics_in(const std::vector<Record>& records, std::vector<std::string>& known) {
  std::vector<Record> nics;
  for (const Record& record : records) {
    const auto* job = unbox<JobRecord>(record);
    const auto* qp = job != nullptr ? std::get_if<QpReport>(&job->report) : nullptr;
    if (qp == nullptr || qp->dst.empty() || std::ranges::count(known, qp->src) > 0) continue;
    known.push_back(qp->src);
    const NicIdentity nic{job->process.host, qp->device, canonical_ip(qp->src).value_or("")};
    nics.emplace_back(NicRecord{nic.default_name(), nic});
  }
  return nics;
}

}  // namespace graylink::service

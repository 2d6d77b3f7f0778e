#include "service/jobs/job_collector.hpp"

#include <algorithm>
#include <csignal>

#include <dirent.h>
#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/stat.h>

#include "base/log.hpp"
#include "base/process.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "service/jobs/job_tracer.hpp"
#include "service/jobs/unseen_traffic.hpp"

namespace graylink::service {
namespace {

constexpr size_t kMaxEntries = 4096;  // of the directory that are looked at
constexpr size_t kMaxUsers = 4096;
constexpr std::string_view kBookmarkSuffix = ".told";
constexpr size_t kFailedPerRecord = 4;      // the QPs with new errors that a round takes besides
constexpr double kUnsampledSeconds = 8;     // between their reports, where lists are rarer
constexpr double kOldestEventSeconds = 15;  // of the times and errors that an agent reports
// A file is left for this long after its process, for the other agents of a host to read too.
constexpr double kLingerSeconds = 10;

// The pid that holds the file's lock: 0 if it is in a namespace that is hidden from this one.
std::optional<int> locker_of(int fd) {
  flock lock{.l_type = F_RDLCK, .l_whence = SEEK_SET};
  if (fcntl(fd, F_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) return std::nullopt;
  return std::max(lock.l_pid, 0);
}

// Reading a copy, and not a mapping, leaves the writer no way to make this process fault.
std::string bytes_of(int fd, off_t size) {
  std::string bytes(std::min<size_t>(size, SampleImage::kMaxBytes), '\0');
  bytes.resize(std::max<ssize_t>(pread(fd, bytes.data(), bytes.size(), 0), 0));
  return bytes;
}

std::string fitted(std::string_view text) {
  return printable(text).substr(0, kMaxNameBytes / 4);
}

}  // namespace

JobCollector::JobCollector(Settings settings)
    : settings_(std::move(settings)), ports_(settings_.sysfs) {}

JobCollector::~JobCollector() = default;

bool JobCollector::has_traced_all() const {
  return !tracer_ || tracer_->is_settled();
}

void JobCollector::find_files(double now) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(settings_.directory.c_str()),
                                                      closedir);
  for (size_t seen = 0; directory && seen < kMaxEntries && files_.size() < kMaxFiles; ++seen) {
    const dirent* entry = readdir(directory.get());
    if (entry == nullptr) {
      all_found_at_ = now;
      break;
    }
    const std::string name = entry->d_name;
    // A bookmark goes once its file has.
    if (const size_t end = name.rfind(sampler::kFileSuffix);
        name.ends_with(kBookmarkSuffix) && end != std::string::npos &&
        faccessat(dirfd(directory.get()), (name.substr(0, end) + sampler::kFileSuffix).c_str(),
                  F_OK, 0) != 0) {
      unlinkat(dirfd(directory.get()), name.c_str(), 0);
    }
    if (!name.ends_with(sampler::kFileSuffix) || entry->d_type != DT_REG || files_.contains(name))
      continue;
    Fd fd(openat(dirfd(directory.get()), name.c_str(),
                 O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY));
    struct stat status{};
    if (fd && fstat(fd.get(), &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1)
      files_.emplace(name, File{std::move(fd), all_found_at_, now});
  }
}

const std::string& JobCollector::user_named(uint32_t uid) {
  if (users_.size() == kMaxUsers) users_.clear();
  const auto [user, is_new] = users_.try_emplace(uid);
  if (is_new) user->second = fitted(login_name(uid));
  return user->second;
}

// The kernel vouches for the user, and for the pid and the cgroup while the process lives.
JobProcess JobCollector::writer_of(const SampleImage& image, uint32_t owner, int locker) {
  JobProcess process = image.process();
  process.host = settings_.host;
  process.user = user_named(owner);
  if (locker == 0) return process;
  process.pid = locker;
  const JobIdentity job = identify_process(locker).value_or(ProcessIdentity()).job;
  // A SLUID is all that a cgroup tells, when the number is only in the environment.
  if (!job.slurm_id.empty() && (process.slurm_job.empty() || !job.slurm_id.starts_with('s')))
    process.slurm_job = fitted(job.slurm_id);
  if (process.pod.empty()) process.pod = fitted(job.pod);
  if (process.workflow.empty()) process.workflow = fitted(job.workflow);
  return process;
}

bool JobCollector::is_watched(const std::string& device) const {
  const std::vector<std::string>& chosen = settings_.ports.devices;
  const std::string bare = device.substr(0, device.find(':'));
  const auto names_it = [&](const std::string& it) {
    return it == device || it == bare || it == device + ":1";
  };
  return (chosen.empty() || std::ranges::any_of(chosen, names_it)) &&
         !settings_.ports.excludes(device) && !settings_.ports.excludes(bare);
}

QpSetting JobCollector::setting_of(const sampler::QpSlot& qp) {
  const std::string device = device_of(qp);
  const HostPortFacts* port = ports_.find(device);
  if (port == nullptr) return {.is_watched = !settings_.is_shared};
  const std::string src = qp.lid == 0 ? address_of(qp.gid) : "";
  const auto interface = port->interfaces.find(src);
  const bool is_own = interface != port->interfaces.end();
  QpSetting setting{
      .is_watched = is_watched(device) && (is_own || src.empty() || !settings_.is_shared),
      .follows_flow_label = port->follows_flow_label,
      .rnr_naks = port->rnr_naks ? &port->rnr_rises : nullptr};
  const std::string dst = address_of(qp.remote_gid);
  if (!settings_.traces || !setting.is_watched || !is_own || !port->follows_flow_label ||
      port->is_on_bond || dst.empty() || dst == src) {
    return setting;
  }
  if (!tracer_) tracer_ = std::make_unique<JobTracer>();
  verbs::FlowHeaders flow;
  flow.interface = interface->second;
  flow.src = src;
  flow.dst = dst;
  flow.flow_label = flow_label_of(qp);
  flow.sport = source_port_of(flow.flow_label);
  flow.tclass = qp.tclass;
  flow.src_qpn = qp.qpn;
  flow.dest_qpn = qp.remote_qpn & 0xFFFFFF;
  tracer_->pace(trace_s_per_flow_);
  setting.path = tracer_->path_of(flow);
  return setting;
}

// The agents of one host watch different devices.
std::string JobCollector::bookmark_path(const std::string& name) const {
  const size_t scope = std::hash<std::string>()(fmt::format(
      "{} {}", fmt::join(settings_.ports.devices, ","), fmt::join(settings_.ports.excluded, ",")));
  return fmt::format("{}/{}.{:x}{}", settings_.directory, name, scope, kBookmarkSuffix);
}

void JobCollector::resume(const std::string& name, File& file, double now) const {
  Fd fd(open(bookmark_path(name).c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK,
             0600));
  struct stat status{};
  if (!fd || fstat(fd.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_uid != geteuid() || status.st_nlink != 1) {
    return;
  }
  if (file.reader) file.reader->resume(bytes_of(fd.get(), status.st_size), now);
  file.bookmark = std::move(fd);
}

// Returns how many bytes it read.
size_t JobCollector::read(const std::string& name, File& file, SampleReader::Reading reading,
                          std::vector<Record>& out) {
  const std::optional<int> locker = locker_of(file.fd.get());
  struct stat status{};
  const std::string bytes =
      fstat(file.fd.get(), &status) == 0 ? bytes_of(file.fd.get(), status.st_size) : "";
  try {
    const SampleImage image(bytes, name);
    if (!file.reader) {
      file.reader.emplace(writer_of(image, status.st_uid, locker.value_or(0)), file.made_after);
      if (settings_.is_shared) resume(name, file, reading.now);
    }
    reading.process_ended = !locker;
    const bool is_all = file.reader->read(image, reading, out);
    if (file.bookmark) {
      const std::string mark = file.reader->bookmark();
      // Half of one would be taken for the whole.
      if (pwrite(file.bookmark.get(), mark.data(), mark.size(), 0) != std::ssize(mark) ||
          ftruncate(file.bookmark.get(), std::ssize(mark)) != 0) {
        unlink(bookmark_path(name).c_str());
      }
    }
    if (is_all && !locker) file.ended_at = file.ended_at.value_or(reading.now);
    file.qps.clear();
    for (const sampler::Slot& slot : image.slots) {
      if (slot.kind == sampler::SlotKind::qp)
        file.qps.emplace_back(device_of(slot.qp), slot.qp.qpn);
    }
    std::ranges::sort(file.qps);
  } catch (const Error& error) {
    // A file is empty for a moment after it is made.
    if (reading.now - file.found_at >= kLingerSeconds && !file.ended_at) {
      log::warn("leaving out {}", error.what());
      file.ended_at = reading.now - kLingerSeconds;
    }
  }
  return bytes.size();
}

void JobCollector::find_unsampled(const KernelList& kernel) {
  std::map<uint32_t, std::optional<JobProcess>> processes;
  std::multimap<uint32_t, const File*> sampled;
  for (const auto& [name, file] : files_) {
    if (!file.reader) continue;
    sampled.emplace(file.reader->process().pid, &file);
    processes[file.reader->process().pid] = file.reader->process();
  }
  const auto identify = [&](uint32_t pid) -> std::optional<JobProcess> {
    const auto it = settings_.is_shared ? identify_process(static_cast<int>(pid)) : std::nullopt;
    if (!it) return std::nullopt;
    return JobProcess{settings_.host,
                      pid,
                      fitted(it->job.slurm_id),
                      fitted(it->job.pod),
                      fitted(it->job.workflow),
                      fitted(it->user),
                      fitted(it->program),
                      fitted(it->job.slurm_alias),
                      it->job.rank};
  };
  unsampled_.clear();
  const auto add = [&](uint32_t pid, QpReport report) {
    const auto [process, is_new] = processes.try_emplace(pid);
    if (is_new) process->second = identify(pid);
    const std::optional<JobProcess>& owner = process->second;
    if (!owner || !is_watched(report.device)) return;
    const HostPortFacts* port = ports_.find(report.device);
    report.src = port != nullptr && !port->address.empty() ? port->address
                                                           : settings_.host + "/" + report.device;
    unsampled_.push_back({.process = *owner, .report = std::move(report)});
  };

  std::map<uint32_t, std::set<std::string>> devices;  // by process
  for (const KernelQp& qp : kernel.qps) {
    devices[qp.pid].insert(qp.device);
    const auto [first, last] = sampled.equal_range(qp.pid);
    const auto has_it = [&](const auto& it) {
      return std::ranges::binary_search(it.second->qps, std::pair(qp.device, qp.qpn));
    };
    if (std::any_of(first, last, has_it)) continue;
    add(qp.pid,
        {.device = qp.device,
         .qpn = qp.qpn,
         .remote_qpn = qp.remote_qpn,
         .uncovered = first == last ? "the process runs without the sampler"
                                    : "it was connected in a way that the sampler cannot see"});
  }
  for (const KernelDomain& domain : kernel.bare_domains)
    add(domain.pid, {.device = domain.device, .uncovered = kBareDomainReason, .unlisted = true});
  for (const auto& [pid, its_devices] : devices) {
    const bool is_wanted = settings_.is_shared || sampled.contains(pid);
    const std::string reason =
        is_wanted ? unseen_transport_in(fmt::format("/proc/{}/maps", pid)) : "";
    if (reason.empty()) continue;
    for (const std::string& device : its_devices)
      add(pid, {.device = device, .uncovered = reason, .unlisted = true});
  }
}

void JobCollector::add_unsampled(double t, std::vector<Record>& out) {
  std::erase_if(unsampled_, [](const JobRecord& it) {
    return kill(static_cast<pid_t>(it.process.pid), 0) != 0 && errno == ESRCH;
  });
  for (size_t left = std::min(unsampled_.size(), settings_.most_records); left > 0; --left) {
    JobRecord record = unsampled_[next_unsampled_++ % unsampled_.size()];
    record.t = t;
    out.push_back(boxed(std::move(record)));
  }
}

std::vector<Record> JobCollector::collect(double now, double t) {
  // Before the files, so that a QP which is new to one is not missing from it.
  const std::optional<KernelList> kernel = kernel_.poll(now, !settings_.is_shared);
  find_files(now);
  if (!told_at_ || !files_.empty() ||
      (kernel && kernel->qps.size() + kernel->bare_domains.size() > 0))
    ports_.refresh(now);

  std::vector<Record> records;
  const size_t share =
      std::max<size_t>(settings_.most_records / std::max<size_t>(files_.size(), 1), 1);
  const SampleReader::Reading reading{
      .now = now,
      .t = t,
      .oldest = settings_.is_shared ? now - kOldestEventSeconds : SampleReader::kLongAgo,
      .most_slots = share,
      .most_failed_slots = kFailedPerRecord * std::min<size_t>(share, sampler::kMaxSlots),
      .setting_of = [this](const sampler::QpSlot& qp) { return setting_of(qp); }};
  auto file = files_.lower_bound(next_file_);
  size_t bytes = 0;
  for (size_t left = files_.size(); left > 0; --left, ++file) {
    if (file == files_.end()) file = files_.begin();
    next_file_ = file->first;
    if (settings_.is_shared && bytes >= kMaxBytesPerRound) break;
    bytes += read(file->first, file->second, reading, records);
  }
  if (kernel) find_unsampled(*kernel);
  if (kernel || !told_at_ || now - *told_at_ >= kUnsampledSeconds) {
    told_at_ = now;
    add_unsampled(t, records);
  }
  std::erase_if(files_, [&](const auto& it) {
    const std::optional<double>& ended_at = it.second.ended_at;
    const bool is_done = ended_at && now - *ended_at >= kLingerSeconds;
    if (is_done) unlink((settings_.directory + "/" + it.first).c_str());
    return is_done;
  });
  return records;
}

}  // namespace graylink::service

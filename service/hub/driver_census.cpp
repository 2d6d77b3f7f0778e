#include "service/hub/driver_census.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include <fmt/format.h>

#include "core/util/text.hpp"
#include "service/repair/cable.hpp"

namespace graylink::service {
namespace {

constexpr std::array kComponents{"driver", "firmware", "kernel"};
// A version stands out if chance would hit it so often this rarely, and it fares this much worse.
constexpr double kRareChance = 0.01;
constexpr double kWorseShare = 3;

struct Population {
  std::set<std::string> hosts;
  std::set<std::string> jobs;

  void add(const std::string& host, const std::string& job) {
    hosts.insert(host);
    if (!job.empty()) jobs.insert(job);
  }
};

using Populations =
    std::map<std::pair<std::string, std::string>, Population>;  // by component and version

struct Share {
  std::string component;
  std::string version;
  size_t hosts_hit = 0;
  size_t hosts = 0;
  size_t jobs_hit = 0;
  size_t jobs = 0;
};

// Fisher's exact test: the chance that `hit` or more of `size` hosts are among the `all_hit` of
// `all`.
double chance_of(size_t hit, size_t size, size_t all_hit, size_t all) {
  const auto log_choose = [](size_t n, size_t k) {
    int sign = 0;
    const auto log_factorial = [&](size_t it) {
      return lgamma_r(static_cast<double>(it + 1), &sign);
    };
    return log_factorial(n) - log_factorial(k) - log_factorial(n - k);
  };
  double chance = 0;
  for (size_t k = hit; k <= std::min(size, all_hit); ++k) {
    chance += std::exp(log_choose(size, k) + log_choose(all - size, all_hit - k) -
                       log_choose(all, all_hit));
  }
  return chance;
}

// A host that was upgraded counts under both versions.
std::vector<Share> shares_of(const Populations& hit, const Populations& everyone) {
  std::vector<Share> shares;
  Populations all = hit;
  for (const auto& [version, group] : everyone) all.try_emplace(version);
  for (const auto& [version, own] : all) {
    static const Population kNobody;
    const Population& others = everyone.contains(version) ? everyone.at(version) : kNobody;
    const auto joined = [](const auto& few, const auto& many) {
      return many.size() +
             std::ranges::count_if(few, [&](const auto& it) { return !many.contains(it); });
    };
    shares.push_back({version.first, version.second, own.hosts.size(),
                      joined(own.hosts, others.hosts), own.jobs.size(),
                      joined(own.jobs, others.jobs)});
  }
  return shares;
}

std::string standing_out(const std::vector<Share>& shares, size_t jobs_hit) {
  std::vector<std::pair<double, std::string>> found;
  for (const Share& it : shares) {
    Share all;
    double versions = 0;
    for (const Share& other : shares) {
      if (other.component != it.component) continue;
      all.hosts += other.hosts;
      all.hosts_hit += other.hosts_hit;
      ++versions;
    }
    const size_t others = all.hosts - it.hosts;
    const size_t others_hit = all.hosts_hit - it.hosts_hit;
    const double chance = chance_of(it.hosts_hit, it.hosts, all.hosts_hit, all.hosts);
    if (it.hosts_hit < 2 || chance * (versions - 1) > kRareChance || others == 0 ||
        static_cast<double>(it.hosts_hit * others) <
            kWorseShare * static_cast<double>(others_hit * it.hosts))
      continue;
    found.emplace_back(chance, fmt::format("{} {} ({} of {}, against {} of {} on other versions)",
                                           it.component, it.version, it.hosts_hit,
                                           count_of(it.hosts, "host"), others_hit, others));
  }
  // One job's mistake hits the hosts that it was given, which often share their versions.
  if (found.empty() || jobs_hit == 1) return "";
  std::ranges::sort(found);
  // Versions that were installed together cannot be told apart.
  std::string text = found.front().second;
  for (const auto& [chance, words] : found | std::views::drop(1)) {
    if (chance <= 10 * found.front().first) text += " or " + words;
  }
  return text;
}

std::string job_name(const auto& process) {
  return process.slurm_job.empty() ? process.pod : process.slurm_job;
}

}  // namespace

void DriverCensus::add(const Record& record, double now) {
  const auto* drift = unbox<DriftRecord>(record);
  const auto* settings = drift != nullptr ? std::get_if<drift::Settings>(&drift->content) : nullptr;
  const auto* job = unbox<JobRecord>(record);
  const auto* event = unbox<DriverRecord>(record);
  if (settings == nullptr && job == nullptr && event == nullptr) return;
  const std::scoped_lock lock(mutex_);
  if (now >= next_forgetting_) {
    next_forgetting_ = now + 3600;
    forget_before(now - kWeekSeconds);
  }
  if (event != nullptr) {
    add_failure(*event, now);
  } else if (job != nullptr) {
    const HostJob key{job->process.host, job_name(job->process)};
    if (!key.second.empty() && (jobs_.size() < kMaxEntries || jobs_.contains(key)))
      jobs_[key] = now;
  } else if (!settings->of_baseline && nic_count_ < kMaxEntries) {
    const std::string& device = settings->nic.device;
    const auto [nic, is_new] =
        nics_[settings->nic.host].try_emplace(device.substr(0, device.find(':')));
    nic_count_ += is_new ? 1 : 0;
    nic->second.clear();
    for (const char* component : kComponents) {
      if (settings->values.contains(component))
        nic->second.emplace(component, settings->values.at(component));
    }
  }
}

void DriverCensus::add_failure(const DriverRecord& record, double now) {
  const bool is_of_a_call = !record.error.empty() || record.event == DriverRecord::Event::hang;
  if (!is_of_a_call || record.host.empty() || hit_count_ >= kMaxEntries) return;
  const std::string signature =
      fmt::format("{} {} {} {}", record.verb, record.error, record.function,
                  record.firmware ? record.firmware->syndrome : 0);
  if (failures_.size() >= kMaxSignatures && !failures_.contains(signature)) {
    const auto least = std::ranges::min_element(
        failures_, {}, [](const auto& it) { return it.second.hits.size(); });
    hit_count_ -= least->second.hits.size();
    failures_.erase(least);
  }
  Failure& failure = failures_[signature];
  // The output of `trace --json` has a refused call both as an error and as a mismatch.
  const bool is_twin = record.event == DriverRecord::Event::mismatch &&
                       failure.latest.event == DriverRecord::Event::error &&
                       failure.latest.t == record.t && failure.latest.pid == record.pid &&
                       !failure.hits.empty();
  failure.latest = record;
  const auto [entry, is_new] = failure.hits.try_emplace({record.host, job_name(record)});
  hit_count_ += is_new ? 1 : 0;
  Hit& hit = entry->second;
  hit.last = now;
  hit.count += is_twin ? 0 : 1;
  hit.versions.merge(versions_of(record.host, record.device));
}

// Those of all the host's devices, if none is named.
DriverCensus::Versions DriverCensus::versions_of(const std::string& host,
                                                 const std::string& device) const {
  Versions versions;
  const auto nics = nics_.find(host);
  if (nics == nics_.end()) return versions;
  for (const auto& [name, own] : nics->second) {
    if (device.empty() || name == device) versions.insert(own.begin(), own.end());
  }
  return versions;
}

void DriverCensus::forget_before(double t) {
  std::erase_if(jobs_, [&](const auto& it) { return it.second < t; });
  for (Failure& failure : failures_ | std::views::values)
    hit_count_ -= std::erase_if(failure.hits, [&](const auto& it) { return it.second.last < t; });
  std::erase_if(failures_, [](const auto& it) { return it.second.hits.empty(); });
}

Json DriverCensus::report(double now) {
  const std::scoped_lock lock(mutex_);
  forget_before(now - kWeekSeconds);
  Populations everyone;
  for (const std::string& host : nics_ | std::views::keys) {
    for (const Version& version : versions_of(host, "")) {
      everyone[version].add(host, "");
      for (auto job = jobs_.lower_bound({host, ""}); job != jobs_.end() && job->first.first == host;
           ++job)
        everyone[version].add(host, job->first.second);
    }
  }
  std::vector<Json> failures;
  for (const auto& [latest, hits] : failures_ | std::views::values) {
    Populations hit;
    Population all;
    uint64_t count = 0;
    for (const auto& [who, it] : hits) {
      all.add(who.first, who.second);
      count += it.count;
      for (const Version& version : it.versions.empty() ? versions_of(who.first, "") : it.versions)
        hit[version].add(who.first, who.second);
    }
    Json& json = failures.emplace_back(Json{{"headline", latest.what()}, {"verb", latest.verb}});
    set_known(json, "errno", latest.error);
    set_known(json, "function", latest.function);
    if (const auto firmware = latest.firmware)
      json["syndrome"] = fmt::format("{:#x}", firmware->syndrome);
    const std::vector<Share> shares = shares_of(hit, everyone);
    set_known(json, "stands_out", standing_out(shares, all.jobs.size()));
    json.update({{"blame", name_of(latest.blame)},
                 {"cause", latest.cause},
                 {"count", count},
                 {"hosts", all.hosts.size()},
                 {"jobs", all.jobs.size()},
                 {"versions", Json::array()}});
    for (const Share& it : shares) {
      json["versions"].push_back({{"component", it.component},
                                  {"version", it.version},
                                  {"hosts_hit", it.hosts_hit},
                                  {"hosts", it.hosts},
                                  {"jobs_hit", it.jobs_hit},
                                  {"jobs", it.jobs}});
    }
  }
  std::ranges::stable_sort(failures, std::greater(), [](const Json& it) {
    return std::pair(it.contains("stands_out"), it["hosts"].get<size_t>());
  });
  return {{"failures", failures}, {"summary", {{"hosts", nics_.size()}}}};
}

}  // namespace graylink::service

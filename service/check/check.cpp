#include "service/check/check.hpp"

#include <mutex>
#include <thread>

#include "base/log.hpp"
#include "base/output_file.hpp"
#include "core/diagnose.hpp"
#include "core/records/record_json.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "service/check/check_rank.hpp"
#include "service/check/load.hpp"
#include "service/http/access.hpp"
#include "service/http/daemon.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 50ms;
constexpr auto kDismissalTimeout = 2s;

// Writes records to a file, if there is one. A full disk costs the recording, not the verdict.
class Recorder {
 public:
  explicit Recorder(const std::string& path) {
    if (!path.empty()) file_.emplace(path);
  }

  void add(const Record& record) {
    if (file_) lines_ += to_line(record);
  }

  void flush() {
    try {
      if (file_ && !lines_.empty()) file_->write(lines_);
    } catch (const std::runtime_error& error) {
      failure_ = error.what();
      file_.reset();
    }
    lines_.clear();
  }

  void throw_if_failed() const {
    if (!failure_.empty()) throw Error("the recording is incomplete: {}", failure_);
  }

 private:
  std::optional<OutputFile> file_;
  std::string lines_;
  std::string failure_;
};

HttpServer::Options rendezvous_at(HostPort address, const std::string& token) {
  if (!HttpServer::is_loopback(address.host) && token.empty()) {
    throw Error(
        "listening on {} is beyond loopback and needs a token; give every rank the same "
        "one, as in: export GRAYLINK_TOKEN=$(openssl rand -hex 16)",
        address.text());
  }
  // A host's own name often resolves to loopback, while others know it by another address.
  if (!token.empty() && !canonical_ip(address.host) && address.host != "localhost") {
    address.host.clear();
  }
  const auto gate = [token](const HttpRequest& request) -> std::optional<HttpResponse> {
    if (!request.is_encrypted && !is_local(request)) {
      return {
          {403, "a rank on another host must use TLS; run the same release of graylink on all"}};
    }
    if (!token.empty() && !bears(request, token)) {
      return {{401, "the token is missing or wrong; give every rank the same GRAYLINK_TOKEN"}};
    }
    if (request.path != kSyncPath) return {{404, "there is nothing at this path"}};
    if (request.method != "POST") return {{405, "only POST is served here"}};
    return std::nullopt;
  };
  return {.address = std::move(address), .gate = gate, .tokens = lookup_among({token})};
}

// Rank 0's part: the hub, the server that the others reach it by, and the evidence that it gathers.
class Leader {
 public:
  explicit Leader(CheckSettings& settings)
      : settings_(settings),
        service_(settings.hub.service),
        patience_(settings.hub.wait),
        recorder_(settings.record_path),
        hub_(
            std::move(settings.hub), [this](const Record& record) { keep(record); }, Clock::now()) {
    if (const std::optional<HostPort>& address = settings.membership.rendezvous) {
      server_.emplace(rendezvous_at(*address, settings.token),
                      [this](const HttpRequest& request, const HttpServer::Reply& reply) {
                        reply({200, encode(sync(decode_report(request.body)))});
                      });
    }
  }

  int run(CheckRank& agent, const Announce& announce, const std::stop_token& stop) {
    const std::jthread own_agent([&](const std::stop_token& leave) {
      try {
        agent.run([this](const AgentReport& report) { return sync(report); }, patience_, leave);
      } catch (const std::exception& error) {
        log::warn("{}", error.what());
      }
    });
    while (!tick(stop)) std::this_thread::sleep_for(kTick);
    if (settings_.load) test_load(stop);
    log::progress("weighing the evidence");
    const Verdict verdict = diagnose(evidence_, {});  // the topology is among the records
    log::end_progress();
    const int status = announce(verdict);
    dismiss(status);
    recorder_.throw_if_failed();
    return status;
  }

 private:
  HubOrders sync(const AgentReport& report) {
    const std::scoped_lock lock(mutex_);
    HubOrders orders = hub_.sync(report, Clock::now());
    if (load_) {
      orders.load = load_->sync(report.rank, report.load);
      orders.report_after_ms = kTick.count();
    }
    return orders;
  }

  void test_load(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    LoadTest& test = load_.emplace(evidence_, hub_.probe_plan(), service_, settings_.expected_gbps,
                                   Clock::now());
    while (!stop.stop_requested() && !test.tick(Clock::now())) {
      const uint32_t round = test.round();
      lock.unlock();
      log::progress(fmt::format("writing at full rate: round {}", std::max(round, 1U)));
      std::this_thread::sleep_for(kTick / 5);
      lock.lock();
    }
    for (const Record& record : test.records()) keep(record);
    for (const std::string& note : test.notes()) evidence_.note(note);
    load_.reset();
    recorder_.flush();
  }

  void keep(const Record& record) {
    evidence_.add(record);
    recorder_.add(record);
  }

  bool tick(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    const Time now = Clock::now();
    if (stop.stop_requested()) hub_.interrupt(now);
    const bool complete = hub_.tick(now);
    const std::string progress = hub_.progress(now);
    lock.unlock();
    recorder_.flush();
    if (!complete && now > quiet_until_) log::progress(progress);
    return complete;
  }

  void dismiss(int status) {
    std::unique_lock lock(mutex_);
    hub_.dismiss(status);
    for (const Time deadline = Clock::now() + kDismissalTimeout; Clock::now() < deadline;) {
      const bool all_told = hub_.all_dismissed();
      lock.unlock();
      std::this_thread::sleep_for(kTick);  // also lets the last answer leave
      lock.lock();
      if (all_told) break;
    }
  }

  const CheckSettings& settings_;
  verbs::ServiceClass service_;
  std::chrono::milliseconds patience_;
  Time quiet_until_ = Clock::now() + 500ms;
  Evidence evidence_;
  Recorder recorder_;
  std::mutex mutex_;  // guards the hub and the load test
  CheckHub hub_;
  std::optional<LoadTest> load_;
  std::optional<HttpServer> server_;
};

std::optional<int> follow(CheckRank& agent, const CheckSettings& settings, const HostPort& leader,
                          const std::stop_token& stop) {
  HttpClient client({.server = leader}, {.token = settings.token});
  const auto sync = [&](const AgentReport& report) {
    HttpResponse response;
    try {
      response = client.post(kSyncPath, encode(report));
    } catch (const TokenRefused&) {
      throw Error(
          "{} refused rank {}: the token is missing or wrong; give every rank the same "
          "GRAYLINK_TOKEN, and the same release of graylink",
          leader.text(), report.rank);
    } catch (const ConnectionError& error) {
      throw ConnectionError(fmt::format("{} at {}", error.what(), leader.text()));
    }
    if (response.status != 200) {
      throw Error("{} refused rank {}: {}", leader.text(), report.rank,
                  printable(response.body.substr(0, 500)));
    }
    return decode_orders(response.body);
  };
  return agent.run(sync, settings.hub.wait, stop);
}

}  // namespace

std::optional<int> run_check(CheckSettings settings, const Announce& announce,
                             const std::stop_token& stop) {
  const Membership& membership = settings.membership;
  settings.hub.ranks = membership.ranks;
  if (membership.rank != 0 && membership.rendezvous) {
    CheckRank agent(settings);
    return follow(agent, settings, *membership.rendezvous, stop);
  }
  Leader leader(settings);
  CheckRank agent(settings);
  return leader.run(agent, announce, stop);
}

}  // namespace graylink::service

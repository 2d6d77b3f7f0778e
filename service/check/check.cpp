#include "service/check/check.hpp"

#include <mutex>
#include <thread>

#include "base/log.hpp"
#include "base/output_file.hpp"
#include "core/diagnose.hpp"
#include "core/records/record_json.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "service/check/load.hpp"
#include "service/check/rank.hpp"
#include "service/http/access.hpp"
#include "service/http/daemon.hpp"
#include "service/hub/clock.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 50ms;
constexpr auto kDismissalTimeout = 2s;
constexpr double kQuietSeconds = 0.5;  // before the first line of progress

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

// What rank 0 runs beside its agent: the hub, the server that the other ranks reach it by, and the
// load test. The verdict is that of `graylink diagnose` on the records that it would write.
class CheckServer {
 public:
  explicit CheckServer(const CheckSettings& settings)
      : settings_(settings),
        recorder_(settings.record_path),
        hub_(settings.hub, settings.membership.ranks, [this](const Record& it) { keep(it); }) {
    if (const std::optional<HostPort>& address = settings.membership.rendezvous) {
      server_.emplace(rendezvous_at(*address, settings.agent.token),
                      [this](const HttpRequest& request, const HttpServer::Reply& reply) {
                        reply(answer(request.body));
                      });
    }
  }

  HttpResponse answer(const std::string& body) {
    try {
      AgentReport report = decode_report(body);
      const uint32_t rank = report.rank;
      const std::string load_answer = std::move(report.load);
      HubOrders orders = hub_.rendezvous().sync(std::move(report), clock_.uptime());
      const std::scoped_lock lock(mutex_);
      if (load_) {
        orders.load = load_->sync(hub_.rendezvous().agent_of(rank), load_answer);
        orders.report_after_ms = kTick.count();
      }
      return {200, encode(orders)};
    } catch (const Refusal& refusal) {
      return {refusal.status, refusal.what()};
    }
  }

  int run(const Announce& announce, const std::stop_token& stop) {
    while (!hub_.tick(clock_.uptime(), stop.stop_requested())) {
      recorder_.flush();
      if (clock_.uptime() > kQuietSeconds) log::progress(hub_.progress(clock_.uptime()));
      std::this_thread::sleep_for(kTick);
    }
    recorder_.flush();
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
  void keep(const Record& record) {
    evidence_.add(record);
    recorder_.add(record);
  }

  void test_load(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    LoadTest& test = load_.emplace(evidence_, hub_.coordinator().probe_plan(),
                                   settings_.expected_gbps, Clock::now());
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

  void dismiss(int status) {
    hub_.rendezvous().dismiss(status);
    const Time deadline = Clock::now() + kDismissalTimeout;
    for (bool all_told = false; !all_told && Clock::now() < deadline;) {
      all_told = hub_.rendezvous().all_dismissed();
      std::this_thread::sleep_for(kTick);  // also lets the last answer leave
    }
  }

  const CheckSettings& settings_;
  HubClock clock_{0};
  Evidence evidence_;
  Recorder recorder_;
  CheckHub hub_;
  std::mutex mutex_;  // guards the next
  std::optional<LoadTest> load_;
  std::optional<HttpServer> server_;
};

}  // namespace

std::optional<int> run_check(const CheckSettings& settings, const Announce& announce,
                             const std::stop_token& stop) {
  const Membership& membership = settings.membership;
  if (membership.rank != 0 && membership.rendezvous) {
    HttpClient client({.server = *membership.rendezvous}, {.token = settings.agent.token});
    return Rank(settings, [&](const std::string& body) { return client.post(kSyncPath, body); })
        .run(stop);
  }
  CheckServer server(settings);
  Rank own(settings, [&](const std::string& body) { return server.answer(body); });
  const std::jthread thread([&](const std::stop_token& leave) {
    try {
      own.run(leave);
    } catch (const std::exception& error) {
      log::warn("{}", error.what());
    }
  });
  return server.run(announce, stop);
}

}  // namespace graylink::service

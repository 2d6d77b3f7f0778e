#include "service/wan/wan_service.hpp"

#include <utility>

#include "base/log.hpp"
#include "base/sleep.hpp"
#include "base/worker.hpp"
#include "core/util/error.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"
#include "service/http/body.hpp"
#include "service/http/refusal.hpp"
#include "service/wan/answers.hpp"
#include "service/wan/circuits.hpp"
#include "service/wan/throttle.hpp"
#include "wan/circuit_poller.hpp"
#include "wan/fold.hpp"
#include "wan/recorder.hpp"

namespace graylink::wan {
namespace {

using namespace std::chrono_literals;
using service::HttpResponse;
using service::StorageDown;
using Reply = service::HttpServer::Reply;

constexpr size_t kMaxBatchRows = 200'000;
constexpr size_t kRowsPerCommit = 50'000;
constexpr auto kBetweenCommits = 200ms;
constexpr double kRollUpSeconds = 10;
constexpr int64_t kSlotsEvaluated = 3;

service::StoreSettings for_budget(service::StoreSettings store) {
  store.writer += "'s budget";
  return store;
}

// A host may report its own sockets and logs, and no switch.
void require_own(const Batch& batch, const std::string& host) {
  Batch::each_list(batch, [&]<class Row>(const char* list, const std::vector<Row>& rows) {
    for (const Row& row : rows) {
      bool is_own = !std::same_as<Row, Octets>;
      if constexpr (requires { row.labels; }) is_own = equal_ignoring_case(row.labels.host, host);
      if (is_own) continue;
      throw service::Refusal(403,
                             "this is the token of {}, and `{}` has a row that is not its own; "
                             "give each host its own token",
                             quote(host), list);
    }
  });
}

HttpResponse refusal(unsigned status, std::string_view why) {
  return {status, fmt::format("{}\n", why)};
}

}  // namespace

std::shared_ptr<const Sites> read_hub_sites(const std::string& path) {
  if (path.empty()) return nullptr;
  auto sites = std::make_shared<const Sites>(read_sites(path));
  const CircuitPoller readable(*sites, read_switches(*sites));
  if (sites->budget && !sites->budget->webhook.empty()) {
    service::parse_url(sites->budget->webhook, path + ": the budget's webhook");
  }
  return sites;
}

class WanService::Impl {
 public:
  Impl(const Sites& sites, const service::StoreSettings& store, Hooks hooks)
      : sites_(sites),
        store_(store),
        hooks_(std::move(hooks)),
        writer_(store, sites.layout),
        reader_(store),
        evaluator_(for_budget(store), sites.layout),
        poller_(sites, read_switches(sites)),
        budget_(sites.budget.value_or(BudgetRules())) {
    for (const Action& action : evaluator_.actions({})) budget_.note(action);
    writing_ = std::jthread([this](const std::stop_token& stop) { keep_writing(stop); });
    polling_ = std::jthread([this](const std::stop_token& stop) { keep_polling(stop); });
    evaluating_ = std::jthread([this](const std::stop_token& stop) { keep_evaluating(stop); });
  }

  struct Post {
    std::string body;
    std::string host;
    Reply reply;
  };

  void submit(Post post) {
    const std::scoped_lock lock(mutex_);
    posts_.push_back(std::move(post));
  }

  void ask(service::HttpRequest request, const Reply& reply) {
    const bool posted = answerer_.post([this, request = std::move(request), reply] {
      try {
        const std::string question = request.path.substr(kRoutes.size());
        reply({200, answer(reader_, question, request.query, unix_now()), "application/json"});
      } catch (const StorageDown& error) {
        reply(refusal(503, error.what()));
      } catch (const std::exception& error) {
        reply(refusal(400, error.what()));
      }
    });
    if (!posted) reply(refusal(503, "too many readers are waiting; ask again later"));
  }

 private:
  Batch parse(const std::string& body, const std::string& host) const {
    const std::string text = service::text_of_body(body);
    service::BodyBudget budget;
    budget.spend(text);
    if (budget.objects() > 1 + kMaxBatchRows) {
      throw service::Refusal(413, "the batch has more than {} rows; send fewer at a time",
                             format_count(kMaxBatchRows));
    }
    Batch batch = read_batch(text);
    if (batch.slot_s != sites_.layout.slot_s) {
      throw Error("the batch has slots of {} s and the hub of {} s; give both the same sites file",
                  batch.slot_s, sites_.layout.slot_s);
    }
    // Each week of rows is a partition in ClickHouse, which takes only so many.
    const auto require_time = [](int64_t t) {
      if (t > kYear2100) throw Error("the batch has a time after 2100, {}; give Unix seconds", t);
    };
    require_time(batch.t);
    Batch::each_list(batch, [&](auto, const auto& rows) {
      for (const auto& row : rows) require_time(row.t);
    });
    if (!host.empty()) require_own(batch, host);
    return batch;
  }

  // Whatever has arrived shares a commit, and is answered once that is durable.
  bool commit_some() {
    std::vector<Batch> batches;
    std::vector<Reply> replies;
    size_t rows = 0;
    while (rows < kRowsPerCommit) {
      std::unique_lock lock(mutex_);
      if (posts_.empty()) break;
      const auto [body, host, reply] = std::move(posts_.front());
      posts_.pop_front();
      lock.unlock();
      try {
        batches.push_back(parse(body, host));
        replies.push_back(reply);
        rows += rows_in(batches.back());
      } catch (const service::Refusal& error) {
        reply(refusal(error.status, error.what()));
      } catch (const Error& error) {
        reply(refusal(400, error.what()));
      }
    }
    if (batches.empty()) return false;
    HttpResponse response{200, "{}\n", "application/json"};
    try {
      writer_.add(batches);
    } catch (const std::runtime_error& error) {
      if (is_storing_) log::warn("cannot store the WAN's batches: {}", error.what());
      response = refusal(503, error.what());
    }
    is_storing_ = response.status == 200;
    hooks_.note_write(is_storing_);
    for (const Reply& reply : replies) reply(response);
    return rows >= kRowsPerCommit;
  }

  void keep_writing(const std::stop_token& stop) {
    for (double next_prune = 0, next_roll_up = 0; !stop.stop_requested();) {
      if (!commit_some()) sleep_for(kBetweenCommits, stop);
      if (unix_now() >= next_roll_up) {
        next_roll_up = unix_now() + kRollUpSeconds;
        attempt("sum up the WAN's ledger", [&] {
          if (writer_.roll_up(writer_.open_slots())) next_roll_up = 0;
        });
      }
      if (unix_now() < next_prune) continue;
      next_prune = unix_now() + 10;
      // The uptime and the calendar must agree, so that no step of the clock deletes a row.
      const double until = std::min(hooks_.expired_until(), unix_now() - store_.retention_s);
      if (until > 0) attempt("prune the WAN's ledger", [&] { writer_.prune(std::llround(until)); });
    }
  }

  void keep_polling(const std::stop_token& stop) {
    const int64_t slot_s = sites_.layout.slot_s;
    poller_.run(stop, [&](std::vector<Octets> octets) {
      Batch batch{fresh_id(), slot_of(unix_now(), slot_s), slot_s};
      batch.octets = std::move(octets);
      submit_until_stored(to_json_text(batch));
    });
  }

  void submit_until_stored(const std::string& body) {
    submit({.body = body, .reply = [this, body](const HttpResponse& response) {
              if (response.status == 503) submit_until_stored(body);
            }});
  }

  void keep_evaluating(const std::stop_token& stop) {
    const int64_t slot_s = sites_.layout.slot_s;
    for (int64_t evaluated = 0; !stop.stop_requested(); sleep_for(250ms, stop)) {
      const int64_t until = evaluator_.reported_until(unix_now());
      if (std::exchange(evaluated, until) == until) continue;
      attempt("evaluate the circuits", [&] {
        // A switch may be up to a minute late with its counts.
        const std::optional<int64_t> polled =
            evaluator_.last_polled({until - slot_s - kLongestRefreshS, until});
        const int64_t end = polled ? *polled + slot_s : until;
        std::string lines;
        for (const auto& record :
             circuit_records(evaluator_, {end - kSlotsEvaluated * slot_s, end})) {
          lines += dump(to_json(record)) + '\n';
        }
        if (!lines.empty()) hooks_.observe(lines);
      });
      attempt("keep the budget", [&] { keep_budget(until); });
    }
  }

  void keep_budget(int64_t until) {
    if (!sites_.budget) return;
    const int64_t since =
        slot_of(static_cast<double>(until - sites_.budget->after_s), sites_.layout.slot_s);
    // A throttle is released in time even if the store is down, or its circuit is no longer listed.
    std::map<Link, LinkState> states;
    for (const Link& link : budget_.held()) states[link] = {link};
    attempt("read the links' loads", [&] {
      for (LinkState& state : link_states(evaluator_, {since, until})) states[state.link] = state;
    });
    for (const auto& [link, state] : states) {
      std::optional<Action> action = budget_.decide(slot_of(unix_now(), 1), state);
      if (!action) continue;
      if (action->outcome.empty())
        action->outcome = carry_out(*action, *sites_.budget, store_.authority);
      budget_.note(*action);
      log::info("budget for {} → {}: {} {} of {} ({}): {}", printable(link.from_site),
                printable(link.to_site), action->action, quote(action->workflow),
                quote(action->user), action->reason, action->outcome);
      unrecorded_.push_back(*std::move(action));
    }
    for (; !unrecorded_.empty(); unrecorded_.pop_front()) evaluator_.add(unrecorded_.front());
  }

  static void attempt(std::string_view what, const std::function<void()>& work) {
    try {
      work();
    } catch (const std::runtime_error& error) {
      log::warn("cannot {}: {}", what, error.what());
    }
  }

  const Sites& sites_;
  service::StoreSettings store_;
  Hooks hooks_;
  // A connection for each thread.
  Ledger writer_;
  Ledger reader_;
  Ledger evaluator_;
  bool is_storing_ = true;
  CircuitPoller poller_;
  Budget budget_;
  std::deque<Action> unrecorded_;

  std::mutex mutex_;
  std::deque<Post> posts_;  // the server bounds their bytes

  service::Worker answerer_;
  std::jthread writing_;
  std::jthread polling_;
  std::jthread evaluating_;
};

WanService::WanService(const Sites& sites, const service::StoreSettings& store, Hooks hooks)
    : impl_(std::make_unique<Impl>(sites, store, std::move(hooks))) {}

WanService::~WanService() = default;

void WanService::handle(service::HttpRequest request, const std::string& host, const Reply& reply) {
  if (request.method == "GET") {
    impl_->ask(std::move(request), reply);
  } else if (request.method == "POST" && request.path == kBatchesPath) {
    impl_->submit({std::move(request.body), host, reply});
  } else {
    reply(refusal(405, "only batches may be posted; see the WAN's manual"));
  }
}

}  // namespace graylink::wan

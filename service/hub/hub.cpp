#include "service/hub/hub.hpp"

#include <algorithm>

#include "base/environment.hpp"
#include "core/util/text.hpp"
#include "service/http/access.hpp"
#include "service/http/daemon.hpp"
#include "service/http/gzip.hpp"
#include "service/hub/access_control.hpp"
#include "service/hub/documents.hpp"
#include "service/hub/history.hpp"
#include "service/hub/job_document.hpp"
#include "service/hub/request_parameters.hpp"

namespace graylink::service {
namespace {

using Reply = HttpServer::Reply;

constexpr std::string_view kVerdictPath = "/api/v1/verdict";
constexpr std::string_view kDrainsPath = "/api/v1/drains";
constexpr std::string_view kAgentsPath = "/api/v1/agents";
constexpr std::string_view kNeighboursPath = "/api/v1/neighbours";
constexpr std::string_view kHistoryPath = "/api/v1/history";
constexpr std::string_view kRisksPath = "/api/v1/risks";
constexpr std::string_view kDriversPath = "/api/v1/drivers";
constexpr std::string_view kAccessPath = "/api/v1/access";
constexpr std::string_view kPageLinkPath = "/api/v1/page/link";

constexpr size_t kMaxKeyBytes = 255;
constexpr double kRisksListed = 100;
constexpr size_t kMaxSilences = 1000;
constexpr size_t kMinGzippedBytes = 8192;
constexpr double kPatienceSeconds = 25;  // of a request that must see its own change

// A NIC is matched to the topology by its address, which must not let one host pass for another.
void require_own(const AgentReport& report, const std::string& host, const Topology& topology) {
  if (!equal_ignoring_case(report.host, host)) {
    throw Refusal(403, "this is the token of {}, not of {}; give each host its own, or set --name",
                  quote(host), quote(report.host));
  }
  if (!report.introduction) return;
  std::vector<NicIdentity> nics = report.introduction->counted;
  for (const verbs::Endpoint& nic : report.introduction->nics) {
    nics.push_back({host, nic.device, nic.address.ip, nic.guid});
  }
  for (const NicIdentity& nic : nics) {
    const std::optional<NodeId> node = topology.match(nic);
    if (!node || same_host(host_of(topology.node(*node)), host)) continue;
    throw Refusal(403, "the topology has {} of {} as {}; correct it, or that host's token",
                  quote(nic.device), quote(host), quote(topology.node(*node).name));
  }
}

std::unique_ptr<Webhook> caller_of(const std::optional<Url>& url, const HubSettings& settings,
                                   Counts& counts) {
  return url ? std::make_unique<Webhook>(*url, settings.tls.authority, counts) : nullptr;
}

Refusal no_such_route(const HttpRequest& request) {
  const std::array known{kSyncPath,    kObservationsPath, kVerdictPath,    kPrologPath,
                         kAgentsPath,  kSilencesPath,     kNeighboursPath, kDrainsPath,
                         kHistoryPath, kRisksPath,        kDriversPath};
  if (std::ranges::count(known, request.path) == 0) {
    return {404, "there is nothing at this path; see /api/v1/verdict"};
  }
  return {405, "{} does not take {}; see the hub's manual", request.path, quote(request.method)};
}

}  // namespace

Hub::Hub(const HubSettings& settings, Counts& counts, counters::SwitchPoller* switches)
    : settings_(settings),
      counts_(counts),
      store_(open_store(settings.store)),
      reader_(store_->reader()),
      saved_(Saved::load(*store_)),
      clock_(saved_.uptime),
      fleet_(settings, saved_.hub.agents, saved_.uptime),
      drains_(std::move(saved_.drains), settings.most_condemned, settings.drain_hold_s,
              saved_.uptime),
      repairs_(settings.act, *store_, drains_, saved_.hub.findings, settings.topology),
      writer_(*store_, clock_, counts, settings.store.retention_s, settings.max_flows),
      webhook_(caller_of(settings.webhook, settings, counts)),
      alertmanager_(caller_of(settings.alertmanager, settings, counts)),
      metrics_(settings.metrics_max_links.value_or(HubMetrics::kDefaultMaxLinks)),
      site_([this](const Topology& fabric, LinkId link, double since) {
        try {
          return link_history(*reader_, fabric, link, since);
        } catch (const StorageDown& error) {
          throw Error("{}", error.what());
        }
      }),
      otlp_(
          "graylink-hub", host_name(), [this] { return metrics_.collect(); }, otlp_over_http(),
          environment),
      engine_({settings, clock_, counts, fleet_, drains_, repairs_, drivers_, writer_,
               webhook_.get(), alertmanager_.get(), switches,
               [this](const std::shared_ptr<const HubView>& view) {
                 metrics_.update(view);
                 site_.update(view);
                 otlp_.update(*view);
               }},
              std::move(saved_)) {
  if (!settings.sites) return;
  const auto observe = [this](std::string lines) {
    writer_.submit({.body = std::move(lines), .reply = [](const HttpResponse&) {}});
  };
  const auto note_write = [this](bool is_stored) {
    counts_.change([&](HubCounts& all) {
      all.wan_store_up = is_stored;
      all.store_errors += is_stored ? 0 : 1;
    });
  };
  wan_.emplace(
      *settings.sites, settings.store,
      wan::WanService::Hooks{observe, note_write, [this] { return writer_.expired_until(); }});
}

void Hub::handle(HttpRequest request, const Reply& reply) {
  const auto is = [&](std::string_view method, std::string_view path) {
    return request.method == method && request.path == path;
  };
  if (is("POST", kSyncPath)) {
    sync(request, reply);
  } else if (is("POST", kObservationsPath)) {
    post_observations(std::move(request), reply);
  } else if (is("POST", kSilencesPath)) {
    add_silence(request, reply);
  } else if (is("DELETE", kSilencesPath)) {
    remove_silence(request, reply);
  } else if (is("DELETE", kDrainsPath)) {
    free_drain(request, reply);
  } else if (is("DELETE", kAgentsPath)) {
    fleet_.forget(required(request, "host"), clock_.uptime());
    engine_.mark_changed();
    reply(json_response("{}"));
  } else if (request.path.starts_with(wan::kRoutes)) {
    if (!wan_)
      throw Refusal(404,
                    "this hub keeps no WAN ledger; list your sites' addresses in a file, and run "
                    "`graylink hub --sites FILE`");
    const std::string host = authenticated_host(request, settings_);
    wan_->handle(std::move(request), host, reply);
  } else if (request.method == "GET") {
    get(request, reply);
  } else {
    throw no_such_route(request);
  }
}

void Hub::get(const HttpRequest& request, const Reply& reply) {
  if (request.path == kVerdictPath) {
    get_verdict(request, reply);
  } else if (request.path == kPrologPath) {
    reply(prolog(request));
  } else if (request.path == kDrainsPath) {
    const Stamp now = clock_.now();
    reply(json_response(drains_json(drains_.places(now.uptime), repairs_.actuator(), now.t)));
  } else if (request.path == kHistoryPath || request.path == kRisksPath) {
    get_history(request, reply);
  } else if (request.path == kDriversPath) {
    from_view(request, reply, [this](const auto&) {
      return json_response(dump(drivers_.report(clock_.uptime())));
    });
  } else if (request.path == kAccessPath) {
    const bool may_write = !settings_.token.empty() && bears(request, settings_.token);
    reply(json_response(dump({{"may_write", may_write}})));
  } else if (request.path == kAgentsPath) {
    from_view(request, reply, [](const auto& view) { return json_response(agents_json(*view)); });
  } else if (request.path == kNeighboursPath) {
    defer(view_worker_, request, reply, [this] {
      HttpResponse response{.content_type = "application/x-ndjson"};
      for (const std::string& line : fleet_.neighbours()) response.body += line;
      return response;
    });
  } else if (request.path == kSilencesPath) {
    from_view(request, reply,
              [](const auto& view) { return json_response(silences_json(view->silences)); });
  } else if (request.path == kObservationsPath) {
    const double since = time_in(request, "since").value_or(-BatchQuery::kAny);
    const double until = time_in(request, "until").value_or(BatchQuery::kAny);
    defer(store_worker_, request, reply, [this, since, until] {
      return HttpResponse{200, observations_between(*reader_, since, until),
                          "application/x-ndjson"};
    });
  } else if (request.path == settings_.metrics_path) {
    defer(export_worker_, request, reply, [this] {
      Families families = metrics_.collect();
      otlp_.append_metrics(families);
      return HttpResponse{200, prometheus_text(families), std::string(kPrometheusContentType)};
    });
  } else {
    get_page(request, reply);
  }
}

void Hub::defer(Worker& worker, const HttpRequest& request, const Reply& reply, Answer answer) {
  const bool takes_gzip = request.header("Accept-Encoding").find("gzip") != std::string_view::npos;
  const bool posted = worker.post([this, takes_gzip, reply, answer = std::move(answer)] {
    try {
      HttpResponse response = answer();
      if (takes_gzip && response.body.size() >= kMinGzippedBytes) {
        response.body = gzip(response.body);
        response.headers.emplace_back("Content-Encoding", "gzip");
        response.headers.emplace_back("Vary", "Accept-Encoding");
      }
      reply(std::move(response));
    } catch (const Refusal& refusal) {
      reply(counts_.refuse(refusal));
    } catch (const std::exception& error) {
      reply(counts_.refuse(Refusal(503, "{}", error.what())));
    }
  });
  if (!posted) reply(counts_.refuse(Refusal(503, "too many readers are waiting; ask again later")));
}

void Hub::from_view(const HttpRequest& request, const Reply& reply,
                    std::function<HttpResponse(const std::shared_ptr<const HubView>&)> answer) {
  engine_.when_current(
      [=, this, answer = std::move(answer)](const auto& snapshot) {
        defer(view_worker_, request, reply,
              [answer, view = snapshot->view] { return answer(view); });
      },
      kPatienceSeconds);
}

void Hub::sync(const HttpRequest& request, const Reply& reply) {
  AgentReport report = decode_report(request.body);
  if (report.ranks != 0) {
    throw Refusal(409, "this is a hub, not rank 0 of a check; give --rendezvous another port");
  }
  if (const std::string host = authenticated_host(request, settings_); !host.empty()) {
    require_own(report, host, settings_.topology);
  }
  const HubOrders orders = fleet_.sync(std::move(report), clock_.uptime());
  counts_.change([&](HubCounts& counts) {
    ++counts.batches;
    counts.received_bytes += request.body.size();
  });
  reply({200, encode(orders), "application/octet-stream"});
}

void Hub::post_observations(HttpRequest request, const Reply& reply) {
  std::string key(request.header("Idempotency-Key"));
  if (key.size() > kMaxKeyBytes) {
    throw Refusal(400, "the Idempotency-Key is longer than {} bytes; shorten it", kMaxKeyBytes);
  }
  const std::optional<double> age = number_in(request, "age");
  if (age && *age < 0)
    throw Refusal(400, "`age` is negative; give the seconds since the batch ended");
  writer_.submit({std::move(request.body), std::move(key), age, reply});
}

void Hub::get_verdict(const HttpRequest& request, const Reply& reply) {
  const std::optional<std::string> job = request.parameter("job");
  const std::optional<std::string> host = request.parameter("host");
  if (const std::optional<double> at = time_in(request, "at"); at && !job) {
    defer(store_worker_, request, reply, [this, host, t = *at, view = engine_.snapshot()->view] {
      return json_response(
          verdict_at(*reader_, t, host, settings_.topology, *view->verdict->fabric));
    });
    return;
  }
  const auto is_past = [job](const Snapshot& snapshot) {
    return job && std::ranges::none_of(snapshot.jobs, [&](const JobSummary& it) {
             return std::ranges::count(it.names, *job) > 0;
           });
  };
  const auto answer = [this, job, host, is_past,
                       batches = writer_.batches_accepted()](const Snapshot& snapshot) {
    const HubView& view = *snapshot.view;
    if (!job && !host && last_verdict_.first != snapshot.view)
      last_verdict_ = {snapshot.view, verdict_json(view, host)};
    std::string own;
    if (is_past(snapshot)) own = past_job_json(*reader_, *job, view.now);
    if (own.empty() && (job || host))
      own = job ? job_json(view, snapshot.jobs, *job) : verdict_json(view, host);
    return json_response(with_age(own.empty() ? last_verdict_.second : own,
                                  clock_.uptime() - snapshot.uptime,
                                  batches - std::min(batches, snapshot.batches)));
  };
  engine_.when_current(
      [=, this](const auto& snapshot) {
        defer(is_past(*snapshot) ? store_worker_ : view_worker_, request, reply,
              [=] { return answer(*snapshot); });
      },
      settings_.verdict_wait_s);
}

void Hub::get_history(const HttpRequest& request, const Reply& reply) {
  constexpr auto kMost = static_cast<double>(HistoryQuery::kMaxListed);
  const bool is_of_risks = request.path == kRisksPath;
  const double limit = number_in(request, "limit").value_or(is_of_risks ? kRisksListed : kMost);
  HistoryQuery query{.since = time_in(request, "since").value_or(0),
                     .until = time_in(request, "until").value_or(INFINITY),
                     .most = static_cast<size_t>(std::clamp(limit, 1.0, kMost))};
  if (const std::optional<std::string> link = request.parameter("link")) {
    query.link = LinkName::parse(*link);
    if (!query.link) throw Refusal(400, "`link` cannot be {}; give two ends, as A,B", quote(*link));
  }
  const std::optional<double> finding = number_in(request, "finding");
  const auto answer = [=, this](const HubView& view) {
    const HistorySources sources = repairs_.sources(view);
    if (is_of_risks) return risks_json(sources, query.most);
    return finding ? ticket_json(sources, std::llround(*finding)) : history_json(sources, query);
  };
  engine_.when_current(
      [=, this](const auto& snapshot) {
        defer(history_worker_, request, reply,
              [=] { return json_response(dump(answer(*snapshot->view))); });
      },
      settings_.verdict_wait_s);
}

void Hub::get_page(const HttpRequest& request, const Reply& reply) {
  defer(request.path == kPageLinkPath ? store_worker_ : export_worker_, request, reply, [=, this] {
    std::optional<PageAnswer> page = site_.answer(request.target);
    if (!page) throw no_such_route(request);
    HttpResponse response{page->status, std::move(page->body),
                          std::string(header_in(page->headers, "Content-Type"))};
    std::ranges::copy_if(page->headers, std::back_inserter(response.headers), [](const auto& it) {
      return !equal_ignoring_case(it.first, "Content-Type");
    });
    return response;
  });
}

// It answers at once from what is known, since every node of a job asks at the same moment.
HttpResponse Hub::prolog(const HttpRequest& request) const {
  const std::string host = required(request, "host");
  const std::shared_ptr<const Snapshot> snapshot = engine_.snapshot();
  if (clock_.uptime() - snapshot->uptime > kStaleSeconds) {
    throw Refusal(503, "the hub's verdict is out of date; read its log");
  }
  const std::vector<Drains::Candidate>& candidates = snapshot->drain_candidates;
  const auto own = std::ranges::find_if(
      candidates, [&](const Drains::Candidate& it) { return same_host(it.host, host); });
  return json_response(prolog_json(host, own == candidates.end() ? nullptr : &*own));
}

std::function<void(bool)> Hub::confirming(const Reply& reply) {
  return [&counts = counts_, reply](bool stored) {
    reply(stored ? json_response("{}")
                 : counts.refuse(Refusal(
                       503, "the change holds, but is not stored yet; mend the hub's store")));
  };
}

// The answer waits for a snapshot without the host, so that its next prolog passes.
void Hub::free_drain(const HttpRequest& request, const Reply& reply) {
  const std::string name = request.parameter("link").value_or("");
  const std::string subject = name.empty() ? required(request, "host") : name;
  const bool was_drained = repairs_.release(subject, *engine_.snapshot()->view->verdict->fabric);
  if (!drains_.free(subject, clock_.uptime()) && !was_drained) {
    throw Refusal(404, "{} holds no place; see `graylink drains`", quote(subject));
  }
  engine_.mark_changed();
  engine_.when_current([this, reply](const auto&) { engine_.save_drains(confirming(reply)); },
                       kPatienceSeconds);
}

void Hub::add_silence(const HttpRequest& request, const Reply& reply) {
  const Silence silence = read_silence(request.body, HubClock::unix_seconds());
  if (!silence.names_something_in(*engine_.snapshot()->view->verdict)) {
    throw Refusal(404,
                  "the hub knows nothing called {}; give a finding's id, a host, a NIC, a switch, "
                  "SWITCH:PORT, or A,B for the cables between two",
                  quote(silence.target));
  }
  engine_.change_silences(
      [&](std::vector<Silence>& silences) {
        std::erase_if(silences, [&](const Silence& it) { return it.target == silence.target; });
        if (silences.size() == kMaxSilences) {
          throw Refusal(429, "there are {} silences already; remove some", kMaxSilences);
        }
        silences.push_back(silence);
      },
      confirming(reply));
}

void Hub::remove_silence(const HttpRequest& request, const Reply& reply) {
  const std::string target = required(request, "target");
  engine_.change_silences(
      [&](std::vector<Silence>& silences) {
        if (std::erase_if(silences, [&](const Silence& it) { return it.target == target; }) == 0) {
          throw Refusal(404, "{} is not silenced; see {}", quote(target), kSilencesPath);
        }
      },
      confirming(reply));
}

}  // namespace graylink::service

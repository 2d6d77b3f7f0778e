#include "service/export/otlp.hpp"

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "base/log.hpp"
#include "service/export/families.hpp"
#include "service/export/link_states.hpp"
#include "service/export/otlp_channel.hpp"

namespace graylink::service {
namespace {

using std::chrono::steady_clock;

// An event is worth sending late. A sum is not, since the next one replaces it.
constexpr std::chrono::hours kEventPatience{24};

bool tells_the_same(const FindingEvent& a, const FindingEvent& b) {
  return a.finding.suspect.label() == b.finding.suspect.label() &&
         a.finding.cause == b.finding.cause && a.silenced == b.silenced;
}

}  // namespace

class OtlpExporter::Impl {
 public:
  Impl(OtlpSettings settings, std::function<Families()> collect, const OtlpPost& post)
      : settings_(std::move(settings)), collect_(std::move(collect)) {
    if (settings_.metrics) {
      metrics_ = std::make_unique<OtlpChannel>("metrics", *settings_.metrics, post);
    }
    if (settings_.logs) logs_ = std::make_unique<OtlpChannel>("logs", *settings_.logs, post);
    if (metrics_) metrics_thread_ = start(&Impl::send_metrics);
    if (logs_) logs_thread_ = start(&Impl::send_events);
  }

  // Both threads make their last try at once.
  ~Impl() { metrics_thread_.request_stop(); }

  void update(const HubView& view) {
    if (!logs_) return;
    const std::scoped_lock lock(mutex_);
    std::map<uint64_t, FindingEvent> before = std::exchange(open_, {});
    for (const Finding& finding : view.verdict->findings) {
      FindingEvent event{FindingEvent::Kind::opened, view.now, finding,
                         silence_of(view, finding) != nullptr};
      const auto known = before.extract(finding.id);
      if (known) event.kind = FindingEvent::Kind::changed;
      if (known ? !tells_the_same(known.mapped(), event) : finding.id > view.last_earlier_id) {
        enqueue(event);
      }
      open_.emplace(finding.id, std::move(event));
    }
    for (auto& [id, event] : before) {
      event.kind = FindingEvent::Kind::closed;
      event.time = view.now;
      const auto closed = std::ranges::find(view.closed, id, &Finding::id);
      event.finding.outcome =
          closed == view.closed.end() ? Finding::Outcome::recovered : closed->outcome;
      enqueue(event);
    }
  }

  void append_metrics(Families& out) const {
    Family items(out, "otlp_items_total", "Data points and log records, by what became of them.");
    Family failed(out, "otlp_failed_requests_total", "Requests that the receiver did not accept.");
    for (OtlpChannel* channel : {metrics_.get(), logs_.get()}) {
      if (channel == nullptr) continue;
      const OtlpChannel::Counts& counts = channel->counts();
      const auto add = [&](std::string_view outcome, uint64_t count) {
        items.add(labels({{"signal", channel->signal()}, {"outcome", outcome}}), count);
      };
      add("accepted", counts.accepted);
      add("rejected", counts.rejected);
      add("dropped", counts.dropped);
      failed.add(labels({{"signal", channel->signal()}}), counts.failed_requests.load());
    }
  }

 private:
  std::jthread start(void (Impl::*work)(const std::stop_token&)) {
    return std::jthread([this, work](const std::stop_token& stop) { (this->*work)(stop); });
  }

  void enqueue(const FindingEvent& event) {
    if (queue_.size() == settings_.most_queued_events) {
      queue_.pop_front();
      ++logs_->counts().dropped;
    }
    queue_.push_back(event);
    queued_.notify_one();
  }

  void send_metrics(const std::stop_token& stop) {
    auto due = steady_clock::now();
    for (bool running = true; running;) {
      due = std::max(due + settings_.metric_interval, steady_clock::now());
      running = wait_until(due, stop);
      try {
        export_metrics(stop);
      } catch (const std::exception& error) {
        log::warn("OTLP metrics: {}", error.what());
      }
    }
  }

  void export_metrics(const std::stop_token& stop) {
    Families families = collect_();
    append_metrics(families);
    const auto payloads = metrics_payloads(metrics_->encoding(), settings_.resource, families,
                                           started_, unix_seconds());
    const auto deadline =
        steady_clock::now() + std::min(settings_.metric_timeout, settings_.metric_interval);
    for (const OtlpPayload& payload : payloads) metrics_->deliver(payload, deadline, stop);
  }

  void send_events(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (queued_.wait(lock, stop, [this] { return !queue_.empty(); })) {
      const auto end = queue_.begin() + static_cast<ptrdiff_t>(
                                            std::min(queue_.size(), settings_.events_per_request));
      const std::vector<FindingEvent> batch(queue_.begin(), end);
      queue_.erase(queue_.begin(), end);
      lock.unlock();
      logs_->deliver(logs_payload(logs_->encoding(), settings_.resource, batch),
                     steady_clock::now() + kEventPatience, stop);
      lock.lock();
    }
  }

  OtlpSettings settings_;
  std::function<Families()> collect_;
  double started_ = unix_seconds();
  std::unique_ptr<OtlpChannel> metrics_;
  std::unique_ptr<OtlpChannel> logs_;

  std::mutex mutex_;
  std::condition_variable_any queued_;
  std::map<uint64_t, FindingEvent> open_;
  std::deque<FindingEvent> queue_;

  std::jthread metrics_thread_;
  std::jthread logs_thread_;
};

OtlpExporter::OtlpExporter(const std::string& service, const std::string& host,
                           std::function<Families()> collect, const OtlpPost& post,
                           const EnvironmentLookup& environment)
    : impl_(std::make_unique<Impl>(read_otlp_settings(environment, service, host),
                                   std::move(collect), post)) {}

OtlpExporter::~OtlpExporter() = default;

void OtlpExporter::update(const HubView& view) {
  impl_->update(view);
}

void OtlpExporter::append_metrics(Families& families) const {
  impl_->append_metrics(families);
}

}  // namespace graylink::service

#include "service/page/site.hpp"

#include <chrono>
#include <mutex>

#include "core/util/text.hpp"
#include "service/http/http.hpp"
#include "service/page/assets.hpp"
#include "service/page/snapshot.hpp"

namespace graylink::service {
namespace {

using std::chrono::steady_clock;

constexpr std::string_view kFiles = "/page/";
constexpr std::string_view kQuestions = "/api/v1/page/";
constexpr std::string_view kJson = "application/json";
constexpr double kFadeSeconds = 5;
constexpr size_t kMaxRemembered = 64;

constexpr std::string_view kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'";

std::string_view path_of(std::string_view target) {
  return target.substr(0, target.find('?'));
}

PageAnswer answer_with(unsigned status, std::string_view type, std::string body) {
  return {status,
          {{"Content-Type", std::string(type)},
           {"Cache-Control", "no-store"},
           {"Content-Security-Policy", std::string(kPolicy)},
           {"X-Content-Type-Options", "nosniff"},
           {"Referrer-Policy", "no-referrer"}},
          std::move(body)};
}

PageAnswer refusal(unsigned status, std::string_view why) {
  return answer_with(status, kJson, dump({{"error", printable(why)}}));
}

std::string_view type_of(std::string_view name) {
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  return name.ends_with(".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

PageAnswer file_answer(std::string_view name) {
  const auto found = std::ranges::find(assets(), name, &Asset::name);
  if (found == assets().end()) return refusal(404, "The page has no such file.");
  return answer_with(200, type_of(name), std::string(found->bytes));
}

Query query_of(std::string_view target) {
  const size_t start = std::min(path_of(target).size() + 1, target.size());
  Query query;
  for (const auto& [name, value] : parse_query(target.substr(start))) query.set(name, value);
  return query;
}

// The store could not give a link's history.
class HistoryError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace

// update() does the minimum. The layout is computed on the first request that needs it.
class Site::Impl {
 public:
  explicit Impl(LinkHistory history) : history_(std::move(history)) {}

  void update(std::shared_ptr<const HubView> view) {
    const std::scoped_lock lock(latest_mutex_);
    totals_.add(*view->verdict);
    view_ = std::move(view);
    updated_ = steady_clock::now();
  }

  PageAnswer answer(std::string_view route, const Query& query) {
    std::unique_lock lock(answers_mutex_);
    const std::chrono::seconds age = refresh();
    if (!snapshot_) return refusal(503, "The hub is starting.");
    std::string body;
    if (route == "link") {
      // This may wait for the database, which must not block other requests.
      const std::shared_ptr<const PageSnapshot> snapshot = snapshot_;
      lock.unlock();
      body = dump(ask(*snapshot, route, query));
    } else {
      body = remembered(route, query);
    }
    PageAnswer answer = answer_with(200, kJson, std::move(body));
    answer.headers.emplace_back("Age", std::to_string(age.count()));
    return answer;
  }

 private:
  // Brings the snapshot up to the latest view, and returns how old that is.
  std::chrono::seconds refresh() {
    std::unique_lock lock(latest_mutex_);
    const auto age = std::chrono::floor<std::chrono::seconds>(steady_clock::now() - updated_);
    if (!view_ || (snapshot_ && snapshot_->view == view_)) return age;
    std::shared_ptr<const HubView> view = view_;
    std::vector<LinkSums> sums = totals_.links();
    lock.unlock();

    const std::shared_ptr<const Topology> fabric = view->verdict->fabric;
    auto layout = snapshot_ && snapshot_->layout->fabric() == fabric
                      ? snapshot_->layout
                      : std::make_shared<const FabricLayout>(fabric);
    snapshot_ = std::make_shared<const PageSnapshot>(
        std::move(view), std::move(layout), std::move(sums),
        [this](const Topology& own, LinkId link, double since) { return read(own, link, since); });
    answers_.clear();
    return age;
  }

  // Responses are cached, since many people watch the same view during an incident.
  std::string remembered(std::string_view route, const Query& query) {
    const std::string key = query.key(route);
    if (const auto found = answers_.find(key); found != answers_.end()) return found->second;
    std::string body = dump(ask(*snapshot_, route, query));
    if (answers_.size() < kMaxRemembered) answers_.emplace(key, body);
    return body;
  }

  std::vector<LinkSample> read(const Topology& fabric, LinkId link, double since) const {
    try {
      return history_(fabric, link, since);
    } catch (const std::exception& error) {
      throw HistoryError(error.what());
    }
  }

  LinkHistory history_;

  std::mutex latest_mutex_;
  std::shared_ptr<const HubView> view_;
  steady_clock::time_point updated_;
  LinkTotals totals_{kFadeSeconds};

  std::mutex answers_mutex_;  // taken first
  std::shared_ptr<const PageSnapshot> snapshot_;
  std::map<std::string, std::string> answers_;
};

Site::Site(LinkHistory history) : impl_(std::make_unique<Impl>(std::move(history))) {}

Site::~Site() = default;

void Site::update(std::shared_ptr<const HubView> view) {
  impl_->update(std::move(view));
}

std::optional<PageAnswer> Site::answer(std::string_view target) const {
  const std::string_view path = path_of(target);
  if (path == "/") return file_answer("index.html");
  if (path == "/wan") return file_answer("wan.html");
  if (path.starts_with(kFiles)) return file_answer(path.substr(kFiles.size()));
  if (!path.starts_with(kQuestions)) return std::nullopt;
  try {
    return impl_->answer(path.substr(kQuestions.size()), query_of(target));
  } catch (const NotFound& error) {
    return refusal(404, error.what());
  } catch (const Error& error) {
    return refusal(400, error.what());
  } catch (const HistoryError& error) {
    return refusal(503, fmt::format("The history cannot be read: {}", error.what()));
  }
}

bool Site::is_public(std::string_view target) {
  return path_of(target) == "/" || path_of(target) == "/wan" || target.starts_with(kFiles);
}

}  // namespace graylink::service

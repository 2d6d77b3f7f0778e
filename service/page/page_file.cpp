#include <deque>
#include <limits>
#include <set>

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>

#include "core/util/text.hpp"
#include "service/page/assets.hpp"
#include "service/page/site.hpp"
#include "service/page/snapshot.hpp"

// A saved page has no hub to query, so it embeds the API's responses.
namespace graylink::service {
namespace {

// Small enough to attach to a ticket.
constexpr size_t kMaxAnswerBytes = size_t{4} << 20;
constexpr size_t kMaxListedRows = 200;

// Collects responses by following the queries that they link to, breadth first. Findings come
// first, so the size limit cuts only the detail of a large fabric's healthy parts.
class ResponseCollector {
 public:
  explicit ResponseCollector(const PageSnapshot& snapshot) : snapshot_(&snapshot) {
    for (const char* route : {"overview", "fabric", "heat", "unobserved"}) want(route, {});
  }

  // A JSON object, by Query::key().
  std::string answers() {
    std::string text;
    for (; !queue_.empty() && text.size() < kMaxAnswerBytes; queue_.pop_front()) {
      const auto& [route, query] = queue_.front();
      const Json answer = ask(*snapshot_, route, query);
      text += fmt::format("{}{}:{}", text.empty() ? "" : ",", dump(query.key(route)), dump(answer));
      if (route == "unobserved") {
        want_next_page(answer);
      } else {
        follow(answer);
      }
    }
    return fmt::format(R"({{{},"names":{}}})", text, dump(ask(*snapshot_, "names", {})));
  }

 private:
  void want(const std::string& route, const Json& parameters) {
    Query query;
    for (const auto& [name, value] : parameters.items()) query.set(name, value.get<std::string>());
    if (seen_.insert(query.key(route)).second) queue_.emplace_back(route, std::move(query));
  }

  void want_next_page(const Json& page) {
    const size_t next = page["offset"].get<size_t>() + page["size"].get<size_t>();
    if (next < std::min(page["total"].get<size_t>(), kMaxListedRows)) {
      want("unobserved", {{"offset", std::to_string(next)}});
    }
  }

  void follow(const Json& answer) {
    for (std::deque<const Json*> parts{&answer}; !parts.empty(); parts.pop_front()) {
      for (const auto& [key, value] : parts.front()->items()) {
        if (key == "scope" || key == "link" || key == "heat") {
          want(key == "scope" ? "fabric" : key, value);
        } else if (value.is_object() ||
                   (value.is_array() && !value.empty() && value[0].is_object())) {
          parts.push_back(&value);
        }
      }
    }
  }

  const PageSnapshot* snapshot_;
  std::deque<std::pair<std::string, Query>> queue_;
  std::set<std::string> seen_;
};

PageSnapshot snapshot_of(const Verdict& verdict, double now) {
  // The view does not outlive the verdict, so it need not own or copy it.
  HubView view{.now = now, .verdict = {std::shared_ptr<void>(), &verdict}};
  LinkTotals ledger(std::numeric_limits<double>::infinity());
  ledger.add(verdict);
  const auto history = [&verdict](const Topology&, LinkId link, double) {
    std::vector<LinkSample> samples;
    for (const Period& period : verdict.periods) {
      if (link < period.links.size())
        samples.push_back({period.begin, period.end, period.links[link]});
    }
    return samples;
  };
  return {std::make_shared<const HubView>(std::move(view)),
          std::make_shared<const FabricLayout>(verdict.fabric), ledger.links(), history};
}

const Asset& asset(std::string_view name) {
  return *std::ranges::find(assets(), name, &Asset::name);
}

std::string hash_of(const Asset& inlined) {
  return absl::Base64Escape(absl::HexStringToBytes(std::string(inlined.sha256)));
}

}  // namespace

std::string page_file(const Verdict& verdict, std::string_view source, double now) {
  const PageSnapshot snapshot = snapshot_of(verdict, now);
  // "<" is escaped, so that no name can close the enclosing script element.
  const std::string data =
      absl::StrReplaceAll(fmt::format(R"({{"source":{},"answers":{}}})", dump(printable(source)),
                                      ResponseCollector(snapshot).answers()),
                          {{"<", "\\u003c"}});
  const Asset& script = asset("all.js");
  const Asset& style = asset("page.css");
  const std::string head = fmt::format(
      R"(<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-{}'; )"
      R"(style-src 'sha256-{}'; img-src data:; base-uri 'none'; form-action 'none'">
<link rel="icon" href="data:image/svg+xml;base64,{}">
<style>{}</style>
<script type="application/json" id="recorded">{}</script>
<script type="module">{}</script>
)",
      hash_of(script), hash_of(style), absl::Base64Escape(std::string(asset("icon.svg").bytes)),
      style.bytes, data, script.bytes);
  std::string page(asset("index.html").bytes);
  const size_t links = page.find("<link ");
  return page.replace(links, page.find("</head>") - links, head);
}

}  // namespace graylink::service

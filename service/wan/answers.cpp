#include "service/wan/answers.hpp"

#include <numeric>

#include <absl/strings/numbers.h>

#include "core/util/document.hpp"
#include "core/util/error.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"
#include "core/util/time_text.hpp"
#include "service/wan/circuits.hpp"
#include "wan/log_lines.hpp"

namespace graylink::wan {
namespace {

constexpr std::string_view kDefaultKeys = "user,workflow,program,pair,via,server,file";
constexpr int64_t kMaxSteps = 240;
constexpr size_t kMaxLayers = 7;
constexpr size_t kMaxProgramBytes = 15;

// The columns that a key stands for.
std::vector<std::string> columns_of(std::string key) {
  std::ranges::replace(key, '-', '_');
  if (is_one_of(key, {"pair", "site_pair", "sites"})) return {"from_site", "to_site"};
  bool is_known = key == "source";
  const Labels blank;
  Labels::each(blank, [&](const char* name, const std::string&) { is_known |= key == name; });
  if (is_known) return {key};
  throw Error(
      "{} is no key; give user, program, workflow, pair, from_site, to_site, via, host, server, "
      "mount or file",
      quote(key));
}

std::string column_of(const std::string& name) {
  return name == "source" ? "via" : name;
}

Json bytes_json(double bytes) {
  return std::llround(bytes);
}

class Question {
 public:
  Question(Ledger& ledger, const service::HttpFields& parameters, double now)
      : ledger_(ledger), slot_s_(ledger.layout().slot_s), parameters_(parameters) {
    read_range(now);
    read_keys();
  }

  Json top() {
    std::map<Group, std::pair<Amount, double>> groups;  // with the bytes of the range before
    double total = 0;
    for (const auto& [key, amount] : ledger_.totals(query_)) {
      groups[key.second].first = amount;
      total += amount.bytes;
    }
    if (is_bounded()) {
      Query before = query_;
      before.range = {2 * query_.range.since - query_.range.until, query_.range.since};
      for (const auto& [key, amount] : ledger_.totals(before))
        groups[key.second].second = amount.bytes;
    }
    const bool by_change = text("sort") == "change";
    if (!is_one_of(text("sort"), {"", "bytes"}) && !(by_change && is_bounded())) {
      throw Error("sort cannot be {}; give bytes, or with a range, change", quote(text("sort")));
    }
    std::vector<std::pair<double, const Group*>> ranked;
    for (const auto& [group, it] : groups) {
      const double rank = by_change ? std::abs(it.first.bytes - it.second) : it.first.bytes;
      if (rank > 0) ranked.emplace_back(-rank, &group);
    }
    std::ranges::stable_sort(ranked, {}, &std::pair<double, const Group*>::first);

    Json json = begun();
    json["total_bytes"] = bytes_json(total);
    json["groups"] = ranked.size();
    ranked.resize(std::min(ranked.size(), static_cast<size_t>(number("limit").value_or(1e9))));
    Json& rows = json["rows"] = Json::array();
    for (const auto& [rank, group] : ranked) {
      const auto& [amount, before] = groups[*group];
      Json& row = rows.emplace_back(named(*group));
      row["bytes"] = bytes_json(amount.bytes);
      row["error_bytes"] = bytes_json(1.96 * std::sqrt(amount.variance));
      if (is_bounded()) row["change_bytes"] = bytes_json(amount.bytes - before);
    }
    return json;
  }

  // The largest groups over time, and the switch's count, on the busiest or the chosen link.
  Json series() {
    if (!is_bounded()) throw Error("a series needs a range; give `last` or `since`");
    const Range range = query_.range;
    const int64_t step_s = ((range.until - range.since) / slot_s_ / kMaxSteps + 1) * slot_s_;
    const int64_t first = range.since - range.since % step_s;
    const auto steps = static_cast<size_t>((range.until - first + step_s - 1) / step_s);
    Json json = begun();
    json.update({{"first", first}, {"step_s", step_s}, {"steps", steps}});

    Loads loads = ledger_.loads(range, step_s);
    const std::optional<Link> link = chosen_link(loads, json["links"] = Json::array());
    Query query = query_;
    query.step_s = step_s;
    query.keys.insert(query.keys.begin(), {"from_site", "to_site"});
    std::map<Group, std::vector<double>> layers;
    for (const auto& [key, amount] : ledger_.totals(query)) {
      const auto& [t, group] = key;
      if (link && !crosses({group[0], group[1]}, *link)) continue;
      const double bytes =
          link ? Load{.payload = amount.bytes}.framed(ledger_.circuit(*link)) : amount.bytes;
      layers.try_emplace({group.begin() + 2, group.end()}, steps)
          .first->second.at((t - first) / step_s) += bytes;
    }
    json["layers"] = layers_json(layers);
    json["switch"] = Json(steps, nullptr);
    if (!link) return json;
    json["link"] = link_json(*link);
    for (const auto& [t, load] : loads[*link]) {
      json["switch"][(t - first) / step_s] =
          bytes_json(load.octets / load.seconds * static_cast<double>(step_s));
      json["bits_per_second"] = load.bits_per_second;
    }
    return json;
  }

  Json coverage() {
    Json json = begun();
    json["sites"] = ledger_.layout().sites;
    Loads loads = ledger_.loads(query_.range, 0);
    Json& links = json["links"] = Json::array();
    for (auto& [link, steps] : loads) {
      const Load& load = steps[0];
      const Circuit& circuit = ledger_.circuit(link);
      Json& row = links.emplace_back(link_json(link));
      row["switch_bytes"] = bytes_json(load.octets);
      row["attributed_bytes"] = bytes_json(load.payload);
      row["framed_bytes"] = bytes_json(load.explained(circuit));
      row["gap_bytes"] = bytes_json(load.octets - load.explained(circuit));
      set_known(row, "coverage", load.coverage(circuit));
      set_known(row, "utilisation", load.utilisation());
      row["seconds"] = load.seconds;
    }
    std::map<SitePair, double> pairs;
    for (const auto& [pair, route] : ledger_.layout().routes) pairs[pair] = 0;
    for (const auto& [key, amount] : ledger_.totals({query_.range, {"from_site", "to_site"}})) {
      pairs[{key.second[0], key.second[1]}] = amount.bytes;
    }
    Json& rows = json["rows"] = Json::array();
    for (const auto& [pair, bytes] : pairs) {
      Json& row = rows.emplace_back(
          Json{{"from_site", pair.first}, {"to_site", pair.second}, {"bytes", bytes_json(bytes)}});
      set_known(row, "coverage", worst_coverage(pair, loads));
    }
    return json;
  }

  Json peers() {
    std::string program = text("program");
    if (program.empty()) throw Error("the program is missing; name it as `wan top` does");
    program = program.substr(program.rfind('/') + 1, kMaxProgramBytes);
    using Peer = std::tuple<std::string, std::string, std::string, int64_t, std::string>;
    std::map<Peer, std::array<int64_t, 2>> sums;
    for (const Usage& row : ledger_.peers(program, query_.range)) {
      const Labels& it = row.labels;
      const bool sent = row.outbound != 0;
      sums[{sent ? it.from_site : it.to_site, sent ? it.to_site : it.from_site, row.peer, row.port,
            it.via}]
          .at(sent ? 0 : 1) += row.bytes;
    }
    std::vector<std::pair<Peer, std::array<int64_t, 2>>> ranked(sums.begin(), sums.end());
    std::ranges::stable_sort(ranked, {},
                             [](const auto& it) { return -it.second[0] - it.second[1]; });
    Json json = begun();
    json["program"] = program;
    json["groups"] = ranked.size();
    ranked.resize(std::min(ranked.size(), static_cast<size_t>(number("limit").value_or(1e9))));
    Json& rows = json["rows"] = Json::array();
    for (const auto& [peer, bytes] : ranked) {
      const auto& [site, peer_site, address, port, via] = peer;
      rows.push_back({{"site", site},
                      {"peer_site", peer_site},
                      {"peer", address},
                      {"port", port},
                      {"via", via},
                      {"sent_bytes", bytes[0]},
                      {"received_bytes", bytes[1]}});
    }
    return json;
  }

  Json budget() {
    Json json = begun();
    Json& rows = json["rows"] = Json::array();
    for (const Action& action : ledger_.actions(query_.range)) {
      Json& row = rows.emplace_back();
      Action::each(action, [&](const char* name, const auto& value) { row[name] = value; });
    }
    return json;
  }

  Json circuits() {
    Json json = begun();
    Json& rows = json["rows"] = Json::array();
    for (const CircuitRecord& record : circuit_records(ledger_, query_.range)) {
      rows.push_back(to_json(record));
    }
    return json;
  }

 private:
  std::string text(std::string_view name) const {
    return std::string(service::header_in(parameters_, name));
  }

  std::optional<double> number(std::string_view name) const {
    if (text(name).empty()) return std::nullopt;
    double value = 0;
    if (absl::SimpleAtod(text(name), &value) && value > 0 && value <= 1e9) return value;
    throw Error("{} cannot be {}; give a number above 0", name, quote(text(name)));
  }

  std::optional<double> time(std::string_view name) const {
    if (text(name).empty()) return std::nullopt;
    if (const std::optional<double> t = parse_time(text(name))) return t;
    throw Error("{} cannot be {}; give Unix seconds, or a time such as '2025-01-31 09:00'", name,
                quote(text(name)));
  }

  // A range grows outwards to whole slots.
  void read_range(double now) {
    const auto up = [&](double t) { return -slot_of(-t, slot_s_); };
    const std::optional<double> last = number("last");
    const std::optional<double> since = time("since");
    const std::optional<double> until = time("until");
    Range& range = query_.range;
    if (last && since) throw Error("both `last` and `since` say when to begin; give one");
    if (last || since || until) range.until = up(until.value_or(now));
    if (since) range.since = slot_of(*since, slot_s_);
    if (last) range.since = std::max<int64_t>(0, slot_of(until.value_or(now) - *last, slot_s_));
    if (range.since >= range.until) throw Error("the range ends before it begins; check the times");
  }

  void read_keys() {
    const std::string keys = lower(text("by").empty() ? kDefaultKeys : text("by"));
    for (std::string_view rest = keys; !rest.empty();) {
      for (const std::string& name : columns_of(std::string(trim(take_until(rest, ","))))) {
        if (std::ranges::count(names_, name) > 0) continue;
        names_.push_back(name);
        query_.keys.push_back(column_of(name));
      }
    }
    for (const auto& [name, value] : parameters_) {
      if (name != "where") continue;
      std::string_view wanted = value;
      const std::vector<std::string> columns = columns_of(lower(take_until(wanted, "=")));
      if (columns.size() != 1 || !contains(value, "=")) {
        throw Error("where cannot be {}; write it as user=alice or to_site=nyc", quote(value));
      }
      query_.filters[column_of(columns[0])] = wanted;
    }
  }

  bool is_bounded() const { return query_.range.since > 0; }

  Json begun() const {
    Json json = Json::object();
    if (is_bounded()) json["since"] = query_.range.since;
    if (query_.range.until != Range::kNever) json["until"] = query_.range.until;
    return json;
  }

  Json named(const Group& group) const {
    Json json = Json::object();
    for (size_t i = 0; i < group.size(); ++i) json[names_[i]] = group[i];
    return json;
  }

  static Json link_json(const Link& link) {
    return {{"circuit", link.circuit}, {"from_site", link.from_site}, {"to_site", link.to_site}};
  }

  bool crosses(const SitePair& pair, const Link& link) const {
    const auto route = ledger_.layout().routes.find(pair);
    return route != ledger_.layout().routes.end() && std::ranges::count(route->second, link) > 0;
  }

  std::optional<Link> chosen_link(Loads& loads, Json& all) const {
    std::optional<Link> chosen;
    double most = -1;
    for (const Circuit& it : ledger_.layout().circuits) {
      for (const Link& link : {Link{it.name, it.a, it.b}, Link{it.name, it.b, it.a}}) {
        all.push_back(link_json(link));
        double busy = link.circuit == text("circuit") && link.from_site == text("from") ? 1e30 : 0;
        for (const auto& [t, load] : loads[link]) busy += load.utilisation().value_or(0);
        if (busy > most) chosen = link;
        most = std::max(most, busy);
      }
    }
    return chosen;
  }

  // The last layer has no labels if it is the sum of the smaller ones.
  Json layers_json(const std::map<Group, std::vector<double>>& layers) const {
    std::vector<std::pair<double, Group>> ranked;
    ranked.reserve(layers.size());
    for (const auto& [group, bytes] : layers) {
      ranked.emplace_back(std::accumulate(bytes.begin(), bytes.end(), 0.0), group);
    }
    std::ranges::sort(ranked, std::greater());
    Json json = Json::array();
    for (const auto& [sum, group] : ranked) {
      const std::vector<double>& bytes = layers.at(group);
      if (json.size() <= kMaxLayers) {
        json.push_back({{"labels", json.size() < kMaxLayers ? named(group) : Json()},
                        {"bytes", Json(bytes.size(), 0)}});
      }
      Json& sums = json.back()["bytes"];
      for (size_t i = 0; i < bytes.size(); ++i)
        sums[i] = bytes_json(sums[i].get<double>() + bytes[i]);
    }
    return json;
  }

  // A switch cannot tell pairs apart, so a pair is as well covered as the worst of its circuits.
  std::optional<double> worst_coverage(const SitePair& pair, const Loads& loads) const {
    std::optional<double> worst;
    for (const auto& [link, steps] : loads) {
      const std::optional<double> it = steps.at(0).coverage(ledger_.circuit(link));
      if (it && crosses(pair, link) && (!worst || std::abs(*it - 1) > std::abs(*worst - 1)))
        worst = it;
    }
    return worst;
  }

  Ledger& ledger_;
  int64_t slot_s_;
  const service::HttpFields& parameters_;
  Query query_;
  std::vector<std::string> names_;  // of the keys, as they were asked for
};

}  // namespace

std::string answer(Ledger& ledger, std::string_view question, const service::HttpFields& parameters,
                   double now) {
  static const std::map<std::string_view, Json (Question::*)()> kQuestions{
      {"top", &Question::top},           {"series", &Question::series},
      {"coverage", &Question::coverage}, {"peers", &Question::peers},
      {"budget", &Question::budget},     {"circuits", &Question::circuits}};
  const auto found = kQuestions.find(question);
  if (found == kQuestions.end()) {
    throw Error("{} is no question; ask top, series, coverage, peers, budget or circuits",
                quote(question));
  }
  return dump((Question(ledger, parameters, now).*found->second)());
}

}  // namespace graylink::wan

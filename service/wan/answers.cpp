#include "service/wan/answers.hpp"

#include <numeric>
#include <ranges>

#include <absl/strings/numbers.h>

#include "core/util/document.hpp"
#include "core/util/error.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"
#include "core/util/time_text.hpp"
#include "service/wan/circuits.hpp"
#include "service/wan/fullness.hpp"
#include "wan/log_lines.hpp"

namespace graylink::wan {
namespace {

constexpr std::string_view kDefaultKeys = "user,workflow,program,pair,via,server,file";
constexpr std::string_view kAllCircuits = "*";
constexpr int64_t kMaxSteps = 240;
constexpr size_t kMaxLayers = 7;
constexpr size_t kMaxOwners = 5;
constexpr double kMinUnowned = 0.05;  // of a switch's count, below which it is framing and rounding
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
    read_link();
  }

  Json top() {
    std::map<Group, std::pair<Amount, double>> groups;  // with what its change leaves out
    double total = 0;
    for (const auto& [key, amount] : totals_in(query_.range)) {
      groups[key.second].first = amount;
      total += amount.bytes;
    }
    // Slots that are not yet reported are no part of the change, and have no like in the range
    // before.
    const bool has_change = is_bounded() && reported_.until > reported_.since;
    if (has_change) {
      for (const Range range : {Range{2 * reported_.since - reported_.until, reported_.since},
                                Range{reported_.until, query_.range.until}}) {
        for (const auto& [key, amount] : totals_in(range))
          groups[key.second].second += amount.bytes;
      }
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
      if (has_change) row["change_bytes"] = bytes_json(amount.bytes - before);
    }
    set_known(json, "owners", owners_json(groups));
    set_known(json, "unowned", unowned_json());
    return json;
  }

  // The largest groups over time, and the switch's count, on the chosen link or else the fullest.
  Json series() {
    if (!is_bounded()) throw Error("a series needs a range; give `last` or `since`");
    const Range range = reported_.until > reported_.since ? reported_ : query_.range;
    int64_t step_s = ((range.until - range.since) / slot_s_ / kMaxSteps + 1) * slot_s_;
    if (step_s > 1800 && 3600 % slot_s_ == 0) step_s = (step_s + 3599) / 3600 * 3600;
    const int64_t first = step_of(range.since, step_s);
    const auto steps = static_cast<size_t>((range.until - first + step_s - 1) / step_s);
    std::vector<int64_t> seconds;  // the first and the last are cut short by the range
    for (int64_t t = first; t < range.until; t += step_s)
      seconds.push_back(std::min(t + step_s, range.until) - std::max(t, range.since));
    Json json = begun();
    json.update({{"first", first}, {"step_s", step_s}, {"steps", steps}, {"seconds", seconds}});

    Loads loads = ledger_.loads(range, slot_s_);
    add_links(json, fullness_of(ledger_, range, loads), range.until);
    std::map<Group, std::vector<double>> layers;
    for (const auto& [key, amount] : totals_in(range, step_s)) {
      const double bytes =
          link_ ? Load{.payload = amount.bytes}.framed(ledger_.circuit(*link_)) : amount.bytes;
      layers.try_emplace(key.second, steps).first->second.at((key.first - first) / step_s) += bytes;
    }
    json["layers"] = layers_json(layers);
    json["switch"] = json["unowned"] = Json(steps, nullptr);
    if (!link_) return json;
    std::map<size_t, Load> by_step;
    for (const auto& [t, load] : loads[*link_]) by_step[(t - first) / step_s].add(load);
    for (const auto& [i, load] : by_step) {
      const double whole = static_cast<double>(seconds[i]) / load.seconds;
      json["switch"][i] = bytes_json(whole * load.octets);
      if (query_.filters.empty())
        json["unowned"][i] = bytes_json(whole * load.unowned(ledger_.circuit(*link_)));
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
      row["pending_bytes"] = bytes_json(load.pending);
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
      add_worst_link(row, pair, loads);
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
    reported_ = {range.since, std::clamp(ledger_.reported_until(now), range.since, range.until)};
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
      query_.filters[column_of(columns[0])].emplace(wanted);
    }
  }

  void read_link() {
    const std::string circuit = text("circuit");
    if (circuit == kAllCircuits || (circuit + text("from")).empty()) return;
    for (const Link& link : links_of(ledger_.layout())) {
      if (link.circuit == circuit && link.from_site == text("from")) link_ = link;
    }
    if (link_) return;
    throw Error(
        "no circuit {} leaves {}; give both `circuit` and `from`, as the sites file has them",
        quote(circuit), quote(text("from")));
  }

  // By the question's keys and filters, and over its link if it has one.
  Totals totals_in(Range range, int64_t step_s = 0) const {
    if (range.since >= range.until) return {};
    Query query{range, query_.keys, query_.filters, step_s};
    if (!link_) return ledger_.totals(query);
    query.keys.insert(query.keys.begin(), {"from_site", "to_site"});
    Totals totals;
    for (const auto& [key, amount] : ledger_.totals(query)) {
      const auto& [t, group] = key;
      if (!crosses(ledger_.layout(), {group[0], group[1]}, *link_)) continue;
      Amount& sum = totals[{t, {group.begin() + 2, group.end()}}];
      sum.bytes += amount.bytes;
      sum.variance += amount.variance;
    }
    return totals;
  }

  // Rows by file may scatter the largest owner over hundreds of small ones.
  Json owners_json(const std::map<Group, std::pair<Amount, double>>& groups) const {
    const auto place_of = [&](const char* key) -> size_t {
      return std::ranges::find(names_, key) - names_.begin();
    };
    const size_t user = place_of("user");
    const size_t workflow = place_of("workflow");
    if (std::max({user, workflow, place_of("file")}) == names_.size()) return {};
    std::map<Group, double> sums;
    for (const auto& [group, it] : groups) {
      if (it.first.bytes > 0) sums[{group[user], group[workflow]}] += it.first.bytes;
    }
    std::vector<std::pair<Group, double>> ranked(sums.begin(), sums.end());
    std::ranges::stable_sort(ranked, std::greater(), &std::pair<Group, double>::second);
    Json owners = Json::array();
    for (const auto& [owner, bytes] : ranked | std::views::take(kMaxOwners))
      owners.push_back({{"user", owner[0]}, {"workflow", owner[1]}, {"bytes", bytes_json(bytes)}});
    return owners;
  }

  // What the switches counted and no host or log did.
  Json unowned_json() const {
    Json rows = Json::array();
    if (!query_.filters.empty() || reported_.until == reported_.since) return rows;
    for (auto& [link, steps] : ledger_.loads(reported_, 0)) {
      const double bytes = steps[0].unowned(ledger_.circuit(link));
      if ((link_ && link != *link_) || bytes <= kMinUnowned * steps[0].octets) continue;
      rows.emplace_back(link_json(link))["bytes"] = bytes_json(bytes);
    }
    return rows;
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

  void add_links(Json& json, const std::vector<Fullness>& links, int64_t until) {
    if (text("circuit").empty() && !links.empty()) {
      const Fullness fullest = std::ranges::max(links, {}, [](const Fullness& it) {
        return std::pair(it.utilisation.value_or(0), it.bytes);
      });
      if (fullest.utilisation > 0 || fullest.bytes > 0) link_ = fullest.link;
    }
    json["links"] = Json::array();
    for (const Fullness& it : links) {
      Json& row = json["links"].emplace_back(link_json(it.link));
      set_known(row, "utilisation", it.utilisation);
      set_known(row, "full_since", it.full_since);
      if (it.link != link_) continue;
      const std::optional<Riser> riser =
          it.full_since ? riser_on(ledger_, it.link, *it.full_since, until) : std::nullopt;
      if (riser) {
        row["riser"] = {{"user", riser->owner[0]},
                        {"workflow", riser->owner[1]},
                        {"bits_per_second", std::round(riser->bits_per_second)}};
      }
      const Json chosen = row;
      json["link"] = chosen;
      if (it.bits_per_second > 0) json["bits_per_second"] = it.bits_per_second;
    }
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
  void add_worst_link(Json& row, const SitePair& pair, const Loads& loads) const {
    double worst = -1;
    for (const auto& [link, steps] : loads) {
      const Load& load = steps.at(0);
      const std::optional<double> coverage = load.coverage(ledger_.circuit(link));
      const double off = coverage ? std::abs(*coverage - 1) : -0.5;
      if (off <= worst || !crosses(ledger_.layout(), pair, link)) continue;
      worst = off;
      set_known(row, "coverage", coverage);
      row["switch_bytes"] = bytes_json(load.octets);
      row["unowned_bytes"] = bytes_json(load.unowned(ledger_.circuit(link)));
      row["pending_bytes"] = bytes_json(load.pending);
    }
  }

  Ledger& ledger_;
  int64_t slot_s_;
  const service::HttpFields& parameters_;
  Query query_;
  Range reported_;  // the part of its range that hosts have had time to report
  std::optional<Link> link_;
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

#include "postmortem/readers/flight_recorder.hpp"

#include <algorithm>

#include "core/util/document.hpp"
#include "core/util/json_reader.hpp"
#include "core/util/text.hpp"
#include "postmortem/readers/pattern.hpp"
#include "postmortem/readers/pickle.hpp"

namespace graylink::postmortem {
namespace {

constexpr size_t kMaxGroups = 1 << 18;
constexpr size_t kMaxMemberships = size_t{1} << 24;
constexpr size_t kMaxPeersAwaited = 64;
constexpr int64_t kMaxSequence = int64_t{1} << 53;

// JSON, with the methods of a pickle's value.
class JsonDatum {
 public:
  explicit JsonDatum(std::optional<simdjson::dom::element> element = {}, std::string_view key = {})
      : element_(element), key_(key) {}

  std::string_view text() const {
    return element_ && element_->is_string() ? element_->get_string().value_unsafe() : key_;
  }

  int64_t number(int64_t otherwise = 0) const {
    if (element_ && element_->is_bool()) return element_->get_bool().value_unsafe() ? 1 : 0;
    if (element_ && element_->is_int64()) return element_->get_int64().value_unsafe();
    const std::string_view digits = text();  // some are quoted
    std::from_chars(digits.data(), digits.data() + digits.size(), otherwise);
    return otherwise;
  }

  JsonDatum operator[](std::string_view key) const {
    simdjson::dom::element found;
    return element_ && element_->at_key(key).get(found) == simdjson::SUCCESS ? JsonDatum(found)
                                                                             : JsonDatum();
  }

  std::vector<JsonDatum> items() const {
    std::vector<JsonDatum> all;
    if (simdjson::dom::array array; element_ && element_->get(array) == simdjson::SUCCESS) {
      for (const simdjson::dom::element item : array) all.emplace_back(item);
    } else if (simdjson::dom::object object;
               element_ && element_->get(object) == simdjson::SUCCESS) {
      for (const auto [key, value] : object)
        all.insert(all.end(), {JsonDatum({}, key), JsonDatum(value)});
    }
    return all;
  }

  JsonDatum front() const {
    const std::vector<JsonDatum> all = items();
    return all.empty() ? JsonDatum() : all.front();
  }

 private:
  std::optional<simdjson::dom::element> element_;
  std::string_view key_;
};

uint32_t rank_in_name(std::string_view path) {
  static const Pattern kNamed(R"(rank[_-]?(?P<it>\d+))");
  static const Pattern kLast(R"((?P<it>\d+)\D*$)");
  const std::string_view name = path.substr(path.rfind('/') + 1);
  auto rank = kNamed.find(name).number<uint32_t>("it");
  if (!rank) rank = kLast.find(name).number<uint32_t>("it");
  if (!rank || *rank >= Account::kMaxRanks) {
    throw Error(
        "{}: a Flight Recorder dump does not say whose it is; end the file's name with "
        "its rank, as PyTorch does",
        path);
  }
  return *rank;
}

class DumpReader {
 public:
  DumpReader(Account& account, RankState& state) : account_(account), state_(state) {}

  template <class Value>
  void read(const Value& root) {
    const std::vector<Value> configs = root["pg_config"].items();
    for (size_t i = 0; i + 1 < configs.size(); i += 2)
      take_group(configs[i].text(), configs[i + 1]["desc"].text(), configs[i + 1]["ranks"].text());
    const std::vector<Value> statuses = root["pg_status"].items();
    for (size_t i = 0; i + 1 < statuses.size(); i += 2) {
      if (const auto number = Scanner(statuses[i].text()).whole())
        state_.completed[*number] =
            bounded(statuses[i + 1]["last_completed_collective"].number(-1));
    }
    for (const Value& entry : root["entries"].items()) take_entry(entry);
  }

 private:
  static int64_t bounded(int64_t number) { return std::clamp<int64_t>(number, -1, kMaxSequence); }

  ProcessGroup& group_named(const std::string& name) {
    if (account_.groups.size() > kMaxGroups || members_ > kMaxMemberships)
      throw Error("it has more than {} process groups, or too many members",
                  format_count(kMaxGroups));
    return account_.groups[name];
  }

  // The members are text, such as "[0, 4, 8]".
  void take_group(std::string_view name, std::string_view description, std::string_view ranks) {
    ProcessGroup& group = group_named(std::string(name.substr(0, kMaxNameBytes)));
    if (!group.members.empty()) return;
    group.description = description.substr(0, kMaxNameBytes);
    members_ += 1 + ranks.size();
    while (!ranks.empty()) {
      const auto rank = Scanner(take_until(ranks, "[,")).whole();
      if (rank && *rank < Account::kMaxRanks) group.members.push_back(*rank);
    }
  }

  template <class Value>
  void take_entry(const Value& entry) {
    const std::string_view name = entry["process_group"].front().text().substr(0, kMaxNameBytes);
    if (stand_ == nullptr || name != name_) {
      name_ = name;
      group_ = &group_named(name_);
      stand_ = &state_.stands[name_];
    }
    const bool is_pending = entry["retired"].number() == 0 && entry["state"].text() != "completed";
    std::string_view operation = entry["profiling_name"].text().substr(0, kMaxNameBytes);
    operation.remove_prefix(operation.find(':') + 1);  // "nccl:"
    state_.waits = state_.waits || is_pending;
    if (operation.starts_with("send") || operation.starts_with("recv") ||
        entry["is_p2p"].number() != 0) {
      // "send 0->3", "recv 0<-3"
      const auto peer = Scanner(operation.substr(operation.find_last_of(">-") + 1)).whole();
      if (is_pending && peer && state_.waits_for.size() < kMaxPeersAwaited)
        state_.waits_for.emplace_back(name_, *peer);
      return;
    }
    const int64_t number = bounded(entry["collective_seq_id"].number(entry["seq_id"].number(-1)));
    if (!group_->number) group_->number = entry["pg_id"].number(-1);
    state_.last_group = name_;
    stand_->entered = std::max(stand_->entered, number);
    if (stand_->waits_in) return;
    stand_->collective = operation;
    stand_->finished = is_pending ? number - 1 : number;
    if (is_pending) stand_->waits_in = number;
  }

  Account& account_;
  RankState& state_;
  size_t members_ = 0;

  // Of the last entry.
  std::string name_;
  ProcessGroup* group_ = nullptr;
  Stand* stand_ = nullptr;
};

}  // namespace

bool looks_like_flight_record(std::string_view start) {
  const bool is_pickle = start.size() > 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
  if (!is_pickle && !trim(start.substr(0, 64)).starts_with('{')) return false;
  start = start.substr(0, size_t{16} << 10);
  return contains(start, "pg_config") || contains(start, "collective_seq_id") ||
         (is_pickle && contains(start, "entries") && contains(start, "version"));
}

void read_flight_record(std::string_view bytes, const std::string& name, Account& account) {
  const uint32_t rank = rank_in_name(name);
  if (const auto known = account.ranks.find(rank);
      known != account.ranks.end() && !known->second.dump.empty()) {
    throw Error("{}: {} is also a dump of rank {}; give the dumps of one run", name,
                known->second.dump, rank);
  }
  RankState state{.dump = name};
  try {
    if (bytes.size() > kMaxDumpBytes) throw Error("it is larger than {} MiB", kMaxDumpBytes >> 20);
    if (bytes.starts_with('\x80')) {
      const Pickle pickle(bytes);
      DumpReader(account, state).read(pickle.root());
    } else {
      simdjson::dom::parser parser;
      simdjson::dom::element root;
      if (parser.parse(bytes.data(), bytes.size()).get(root) != simdjson::SUCCESS)
        throw Error("it is not whole JSON");
      DumpReader(account, state).read(JsonDatum(root));
    }
  } catch (const Error& error) {
    throw Error("{}: {}; give the Flight Recorder dump as PyTorch wrote it", name, error.what());
  }
  account.ranks[rank] = std::move(state);
}

}  // namespace graylink::postmortem

// Most ranks of a hung job wait for a rank that itself waits, in another process group. The cause
// is at the end of those chains.
#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "core/util/document.hpp"
#include "core/util/text.hpp"
#include "postmortem/causes/causes.hpp"

namespace graylink::postmortem {
namespace {

constexpr double kSureOfDump = 0.97;
constexpr double kSureOfLog = 0.9;
constexpr double kSureOfSilence = 0.8;  // its file may only have been left out
constexpr int64_t kMaxLead = 64;        // in collectives, of one member over another

std::string ranks_text(const std::vector<uint32_t>& ranks) {
  std::vector<std::string> numbers(ranks.size());
  std::ranges::transform(ranks, numbers.begin(), [](uint32_t it) { return std::to_string(it); });
  return (ranks.size() == 1 ? "rank " : "ranks ") + list_some(numbers, 6);
}

// In the others, a rank may finish without hearing from every member.
bool involves_all(const std::string& collective) {
  return contains(collective, "all") || contains(collective, "reduce_scatter") ||
         contains(collective, "barrier");
}

class HangFinder {
 public:
  explicit HangFinder(const Account& account) : account_(account), ranks_(account.ranks) {
    for (const auto& [rank, state] : ranks_) {
      for (const auto& [group, stand] : state.stands) members_[group].insert(rank);
      if (!state.dump.empty()) ++dumps_;
    }
    for (const auto& [name, group] : account.groups) {
      members_[name].insert(group.members.begin(), group.members.end());
      // Gloo may list no members, and every rank is in the default group.
      if (name != "0" || !group.members.empty()) continue;
      for (const auto& [rank, state] : ranks_) members_[name].insert(rank);
    }
    if (std::ranges::none_of(ranks_, [](const auto& it) { return it.second.waits; })) infer_waits();
  }

  Hang find() {
    for (const auto& [name, members] : members_) examine(name, members);
    follow_transfers();
    if (found_.empty()) add_missing_dumps();
    if (found_.empty() && dumps_ == 0) add_silent_ranks();
    Hang hang{.summary = deadlock_.empty() ? stall_ : deadlock_};
    for (auto& [rank, straggler] : found_) hang.stragglers.push_back(std::move(straggler));
    if (hang.summary.empty() && dumps_ > 0)
      hang.summary = fmt::format(
          "no collective is unfinished in the Flight Recorder dumps of {}, if that is all of them",
          count_of(dumps_, "rank"));
    return hang;
  }

 private:
  // Gloo retires a collective that has timed out, so only the members' counts show who waited.
  void infer_waits() {
    std::map<std::string, int64_t> least;
    for (const auto& [name, members] : members_) {
      int64_t& entered = least[name] = INT64_MAX;
      for (const uint32_t rank : members) {
        if (const auto stand = stand_of(rank, name)) entered = std::min(entered, stand->entered);
      }
    }
    for (auto& [rank, state] : ranks_) {
      const auto stand = state.stands.find(state.last_group);
      if (stand == state.stands.end() || stand->second.entered <= least[state.last_group]) continue;
      state.waits = true;
      stand->second.waits_in = stand->second.entered;
      stand->second.finished = least[state.last_group];
    }
  }

  // A dump may hold only the unfinished entries. The group's counter then says how far the rank
  // got, if it numbers the group as the other members do.
  std::optional<Stand> stand_of(uint32_t rank, const std::string& group) const {
    const auto state = ranks_.find(rank);
    if (state == ranks_.end()) return std::nullopt;
    if (const auto stand = state->second.stands.find(group);
        stand != state->second.stands.end() && stand->second.entered >= 0)
      return stand->second;
    return state->second.dump.empty() ? std::nullopt : std::optional(Stand());
  }

  int64_t counted_by(uint32_t rank, const std::string& group, int64_t near) const {
    const auto& completed = ranks_.at(rank).completed;
    const auto count = completed.find(account_.groups.at(group).number.value_or(-1));
    return count != completed.end() && std::abs(count->second - near) <= kMaxLead ? count->second
                                                                                  : -1;
  }

  std::string label_of(const std::string& group, const Stand& stand) const {
    const std::string& description = account_.groups.at(group).description;
    return fmt::format(
        "{} {} of process group {}{}", stand.collective, stand.waits_in.value_or(0), group,
        description.empty() || description == "undefined" ? "" : " (" + description + ")");
  }

  void examine(const std::string& group, const std::set<uint32_t>& members) {
    std::map<uint32_t, Stand> stands;
    for (const uint32_t rank : members) {
      if (auto stand = stand_of(rank, group)) stands.emplace(rank, *std::move(stand));
    }
    const auto waits_in = [](const auto& it) { return it.second.waits_in.value_or(-1); };
    const auto front = std::ranges::max_element(stands, {}, waits_in);
    if (front == stands.end() || !front->second.waits_in) return;
    const int64_t number = waits_in(*front);
    int64_t finished = -1;
    std::vector<uint32_t> waiting;
    for (auto& [rank, stand] : stands) {
      if (stand.entered < 0) stand.entered = stand.finished = counted_by(rank, group, number);
      finished = std::max(finished, stand.finished);
      if (stand.waits_in == number) waiting.push_back(rank);
    }
    const std::string label = label_of(group, front->second);
    bool have_all_entered = stands.size() == members.size();
    const std::string wait = fmt::format("{}, in which {} {}", label, ranks_text(waiting),
                                         waiting.size() == 1 ? "waits" : "wait");
    for (const auto& [rank, stand] : stands) {
      have_all_entered = have_all_entered && stand.entered >= number;
      if (stand.entered < number) note_absence(rank, wait);
      // The later one cannot have finished without this rank, so its data did cross the network.
      if (stand.waits_in && *stand.waits_in < finished && involves_all(stand.collective)) {
        name(rank,
             fmt::format("it never saw {} finish, though other members have finished up to {}, so "
                         "its GPU or its process stopped",
                         label_of(group, stand), finished),
             confidence_in(rank));
      }
    }
    if (have_all_entered && stands.size() > stalled_ && dumps_ > 0) {
      stalled_ = stands.size();
      stall_ = fmt::format(
          "all {} entered {}, and {} did not finish it, which points to the network or a GPU and "
          "not to the program",
          count_of(stands.size(), "rank"), label,
          waiting.size() == stands.size() ? "all" : ranks_text(waiting));
    }
  }

  double confidence_in(uint32_t rank) const {
    return ranks_.at(rank).dump.empty() ? kSureOfLog : kSureOfDump;
  }

  void note_absence(uint32_t rank, const std::string& collective) {
    if (!ranks_.at(rank).waits) {
      name(rank, fmt::format("it never entered {}, and it waits in no other", collective),
           confidence_in(rank));
    } else if (deadlock_.empty()) {
      deadlock_ = fmt::format(
          "rank {} waits in another collective and never entered {}; the ranks may call them in "
          "different orders",
          rank, collective);
    }
  }

  void follow_transfers() {
    for (const auto& [rank, state] : ranks_) {
      for (const auto& [group, place] : state.waits_for) {
        const std::vector<uint32_t>& members = account_.groups.at(group).members;
        const auto peer = place < members.size() ? ranks_.find(members[place]) : ranks_.end();
        if (peer == ranks_.end() || peer->second.waits || peer->second.dump.empty()) continue;
        name(peer->first,
             fmt::format(
                 "rank {} waits in a transfer with it in process group {}, and it waits in none",
                 rank, group),
             kSureOfDump);
      }
    }
  }

  // Those up to the world's size that are not among these, if they are few.
  std::vector<uint32_t> few_missing_from(const std::set<uint32_t>& present, uint32_t world) const {
    if (present.size() < 2) return {};
    world = std::max({world, account_.world_size, *present.rbegin() + 1});
    if (world - present.size() > std::max(1U, world / 4)) return {};
    std::vector<uint32_t> missing;
    for (uint32_t rank = 0; rank < world; ++rank) {
      if (!present.contains(rank)) missing.push_back(rank);
    }
    return missing;
  }

  void add_missing_dumps() {
    std::set<uint32_t> dumped;
    for (const auto& [rank, state] : ranks_) {
      if (!state.dump.empty()) dumped.insert(rank);
    }
    uint32_t world = 0;
    for (const auto& [group, members] : members_) {
      if (!members.empty()) world = std::max(world, *members.rbegin() + 1);
    }
    for (const uint32_t rank : few_missing_from(dumped, world))
      name(rank,
           fmt::format("{} wrote a Flight Recorder dump, and it did not",
                       count_of(dumped.size(), "other rank")),
           kSureOfSilence, false);
    if (!dumped.empty() && dumped.size() < world && found_.empty()) {
      deadlock_ = fmt::format("there are Flight Recorder dumps of only {} of the {}", dumped.size(),
                              count_of(world, "rank"));
    }
  }

  // The rank that never entered a collective is the one whose watchdog has nothing to say.
  void add_silent_ranks() {
    std::set<uint32_t> waited;
    std::set<std::string> collectives;
    for (const Event& event : account_.events) {
      if (event.what != Event::What::watchdog || !event.origin.rank) continue;
      waited.insert(*event.origin.rank);
      collectives.insert(event.detail);
    }
    if (collectives.size() != 1 || waited.size() < 3) return;
    for (const uint32_t rank : few_missing_from(waited, 0)) {
      name(rank,
           fmt::format("{} timed out in {}, and it did not", count_of(waited.size(), "other rank"),
                       *collectives.begin()),
           kSureOfSilence, false);
    }
  }

  void name(uint32_t rank, std::string evidence, double confidence, bool is_alive = true) {
    found_.try_emplace(
        rank, Straggler{rank, account_.host_of(rank), std::move(evidence), confidence, is_alive});
  }

  const Account& account_;
  std::map<uint32_t, RankState> ranks_;
  std::map<std::string, std::set<uint32_t>> members_;
  size_t dumps_ = 0;
  std::map<uint32_t, Straggler> found_;
  std::string deadlock_;
  std::string stall_;
  size_t stalled_ = 0;  // the ranks in that collective
};

}  // namespace

Hang find_hang(const Account& account) {
  Hang hang = HangFinder(account).find();
  if (hang.stragglers.empty()) hang.stragglers = account.stragglers;
  std::set<uint32_t> absent;
  for (const Event& event : account.events) {
    if (event.what != Event::What::absent || !event.origin.rank) continue;
    absent.insert(*event.origin.rank);
    for (const std::string& word : words_of(event.detail))
      absent.insert(Scanner(word).whole().value_or(0));
  }
  if (!hang.stragglers.empty()) return hang;
  for (const uint32_t rank : absent)
    hang.stragglers.push_back(
        {rank, account.host_of(rank), "it failed to pass a monitored barrier", kSureOfLog, false});
  return hang;
}

}  // namespace graylink::postmortem

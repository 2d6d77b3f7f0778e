// The reports of NCCL's RAS subsystem, as `ncclras` prints them.
#include <algorithm>
#include <array>
#include <set>

#include <fmt/core.h>

#include "core/util/document.hpp"
#include "postmortem/readers/reader.hpp"

namespace graylink::postmortem {
namespace {

// The ranks of a running job differ too, so only a report that repeats shows a hang for sure.
constexpr double kLagsOnce = 0.8;
constexpr double kLagsAgain = 0.97;
constexpr double kIsMissing = 0.9;

class RasReader final : public Reader {
 public:
  using Reader::Reader;

  std::span<const Wording> wordings() const override {
    static constexpr auto kWordings = std::to_array<Wording>({
        {kReport, R"(Communicators\.\.\.|Group Comms Nodes Ranks)"},
        {kCommunicator,
         R"(#(?P<group>\d+)-\d+ \((?P<hash>[0-9a-f]+)\) (?P<state>MISMATCH|INCOMPLETE|ERROR))"},
        {kDifference, R"(Communicator ranks have different (?P<what>\w+))"},
        {kCount, R"(\d+ ranks have (?:launched up to operation (?P<count>\d+)|not launched any))"},
        {kListed,
         R"(Rank {rank} (?P<own>has (?:launched up to operation (?P<count>\d+)|not launched any operations) )?-- (?:GPU \S+ managed by process (?P<pid>\d+) on node (?P<node>\S+)|\[process))"},
        {kMissing, R"(The missing ranks?: (?P<ranks>\d[\d,\s]*))"},
        {kSilent, R"(Process \d+ on node (?P<node>\S+) managing GPU)"},
    });
    return kWordings;
  }

  bool take(const Line& line) override {
    if (line.meaning == kReport) {
      end_section();
      has_reports_ = true;
    } else if (line.meaning == kCommunicator) {
      end_section();
      hash_ = line.field("hash");
      group_ = line.match.number<uint32_t>("group").value_or(0);
      is_incomplete_ = lower(line.field("state")) == "incomplete";
      has_reports_ = true;
    } else if (line.meaning == kSilent) {
      silent_nodes_.insert(line.field("node"));
    } else if (hash_.empty()) {
      return false;
    } else {
      take_detail(line);
    }
    return true;
  }

  void end_file() override { end_section(); }

  void end_all() override {
    if (!has_reports_) return;
    for (auto& [name, it] : missing_) {
      if (it.host.empty() && silent_nodes_.size() == 1) it.host = *silent_nodes_.begin();
      add(it, "it does not answer NCCL's RAS network", kIsMissing, false);
    }
    if (has_moved_) {
      account().notes.emplace_back(
          "RAS's counts rise from one report to the next, so the job runs.");
    } else if (missing_.empty() && !add_laggards()) {
      account().notes.emplace_back("RAS lists no rank that is behind the others.");
    }
  }

 private:
  enum : int { kReport, kCommunicator, kDifference, kCount, kListed, kMissing, kSilent };

  struct Listed {
    uint32_t rank = 0;
    uint32_t group = 0;  // of communicators; the first has the largest
    std::string host;
    std::string process;
    int64_t count = 0;
  };

  // The counts of one collective in one communicator.
  struct Counts {
    std::string collective;
    int64_t most = 0;
    std::vector<Listed> listed;
    int reports = 1;
  };

  void take_detail(const Line& line) {
    const int64_t count = line.match.number<int64_t>("count").value_or(0);
    if (line.meaning == kDifference) {
      end_counts();
      if (lower(line.field("what")) != "status") counts_.emplace().collective = line.field("what");
    } else if (line.meaning == kMissing) {
      for (const std::string& word : words_of(line.field("ranks"))) {
        const uint32_t rank = Scanner(word).whole().value_or(0);
        if (group_ == 0) missing_.try_emplace(word, Listed{rank});
      }
    } else if (line.meaning == kCount) {
      count_ = count;
      if (counts_) counts_->most = std::max(counts_->most, count);
    } else {
      Listed listed{line.match.number<uint32_t>("rank").value_or(0), group_, line.field("node"),
                    line.field("node") + ' ' + line.field("pid"),
                    line.field("own").empty() ? count_ : count};
      if (listed.host.empty()) listed.process = hash_ + line.field("rank");
      if (is_incomplete_) missing_.try_emplace(listed.process, listed);
      if (!counts_) return;
      counts_->most = std::max(counts_->most, listed.count);
      counts_->listed.push_back(std::move(listed));
    }
  }

  void end_counts() {
    auto counts = std::exchange(counts_, std::nullopt);
    if (!counts) return;
    const auto [known, is_new] = all_.try_emplace({hash_, counts->collective}, *counts);
    has_moved_ = has_moved_ || known->second.most != counts->most;
    known->second.reports += is_new ? 0 : 1;
  }

  void end_section() {
    end_counts();
    hash_.clear();
  }

  // A process that waits in one communicator is late for the others. The one that they all wait for
  // is behind in the most, and ahead in none.
  bool add_laggards() {
    std::map<std::string, std::vector<std::pair<const Listed*, const Counts*>>> behind;
    std::set<std::string> ahead;
    for (const auto& [key, counts] : all_) {
      for (const Listed& it : counts.listed) {
        if (it.count < counts.most) behind[it.process].emplace_back(&it, &counts);
        if (it.count == counts.most) ahead.insert(it.process);
      }
    }
    std::erase_if(behind, [&](const auto& it) { return ahead.contains(it.first); });
    size_t most = 0;
    for (const auto& [process, places] : behind) most = std::max(most, places.size());
    for (const auto& [process, places] : behind) {
      if (places.size() < most) continue;
      const auto [it, counts] =
          std::ranges::min(places, {}, [](const auto& at) { return at.first->group; });
      add(*it,
          fmt::format("RAS counts {} {} operations on it, and {} on others{}", it->count,
                      counts->collective, counts->most,
                      counts->reports > 1 ? ", in each report"
                                          : "; a second report that is the same would confirm it"),
          counts->reports > 1 ? kLagsAgain : kLagsOnce, true);
    }
    return most > 0;
  }

  void add(const Listed& it, std::string evidence, double confidence, bool is_alive) {
    if (it.group != 0) evidence += "; this is its number in one of the smaller communicators";
    account().stragglers.push_back({it.rank, it.host, std::move(evidence), confidence, is_alive});
  }

  bool has_reports_ = false;
  bool has_moved_ = false;
  std::map<std::pair<std::string, std::string>, Counts> all_;
  std::map<std::string, Listed> missing_;
  std::set<std::string> silent_nodes_;

  // Of the communicator that is being listed.
  std::string hash_;
  uint32_t group_ = 0;
  bool is_incomplete_ = false;
  std::optional<Counts> counts_;
  int64_t count_ = 0;
};

}  // namespace

std::unique_ptr<Reader> ras_reader(Account& account) {
  return std::make_unique<RasReader>(account);
}

}  // namespace graylink::postmortem

#include "core/inference/search.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <numbers>

#include "core/evidence/parameters.hpp"
#include "core/topology/siblings.hpp"

namespace graylink::inference {
namespace {

constexpr int kMaxRounds = 4;
constexpr double kWorthwhile = 0.5;  // a smaller gain in score is only the error of a refit

// In likelihoods, for the search. Weighing what it found may take as many again.
constexpr size_t kBudget = 4'000'000;
constexpr size_t kBudgetPerTrial = 10;
constexpr size_t kRestartsPerTrial = 600;  // of that, for following other first steps

// Among more faults than this, only those of whole nodes are tried against others in their place.
constexpr size_t kManyFaults = 64;
constexpr size_t kManySuspects = 32;
constexpr size_t kAnyNumber = SIZE_MAX;

// A rival whose hope falls this far short of a fault's gain is not worth a fit.
constexpr double kHopeMargin = 2;
constexpr double kClearlyLess = 100;

constexpr size_t kFirstSteps = 8;
constexpr size_t kMaxInPlaceOfOne = 8;

// Faults that fall this little short of improving the best set are still worth a doubt.
constexpr double kMinDoubtfulGain = -3;
constexpr size_t kMaxDoubts = 48;

// Rounding lets the first suspect win a tie, whatever order the sums were taken in.
bool is_better(const Fault& a, const Fault& b) {
  return std::round(a.gain * 1e4) > std::round(b.gain * 1e4);
}

// A complete set of faults and its score.
struct FaultSet {
  std::vector<Fault> faults;
  double score = 0;

  bool contains(SuspectId suspect) const {
    return std::ranges::find(faults, suspect, &Fault::suspect) != faults.end();
  }
};

class Search {
 public:
  Search(const Incidence& incidence, const Hints& hints, Model& model, double effort)
      : effort_(effort),
        incidence_(incidence),
        fabric_(*incidence.table().fabric),
        model_(model),
        hypothesis_(model, incidence, hints) {}

  size_t work() const { return hypothesis_.work(); }

  Explanation run() {
    FaultSet other_start = fit_from_better_start();
    const double overpaid =
        faulty_links() > kParams.prior.widespread_links ? expect_as_many(other_start) : 0;
    const FaultSet best = current();
    Explanation explanation{.score = best.score + refund() - overpaid,
                            .is_cut_short = is_cut_short_};
    const std::map<SuspectId, double> in_tiers = whole_tiers();
    renew_budget();
    for (const Fault& fault : best.faults) {
      if (is_spent()) break;
      explanation.estimates.push_back(weigh(fault, best, other_start));
      explanation.estimates.back().is_of_whole_tier = in_tiers.contains(fault.suspect);
    }
    if (explanation.estimates.size() < best.faults.size()) {
      explanation.is_cut_short = true;
      hypothesis_.assign(
          {best.faults.begin(), best.faults.begin() + std::ssize(explanation.estimates)});
    }
    if (explanation.is_cut_short) {
      explanation.effects = hypothesis_.effects();
      return explanation;
    }
    grow(hypothesis_.shortlist(), best.faults.size() + kMaxDoubts, kMinDoubtfulGain);
    const FaultSet doubted = current();
    best_without_.clear();
    for (const Fault& fault : std::span(doubted.faults).subspan(best.faults.size())) {
      explanation.estimates.push_back(weigh(fault, doubted, doubted));
    }
    explanation.effects = hypothesis_.effects();
    return explanation;
  }

 private:
  void renew_budget() {
    budget_ = hypothesis_.work() + static_cast<size_t>(effort_ * kBudget) +
              kBudgetPerTrial * model_.trials().size();
  }
  bool is_spent() const { return hypothesis_.work() >= budget_; }
  bool has_many() const { return hypothesis_.faults().size() > kManyFaults; }

  FaultSet current() const { return {hypothesis_.faults(), hypothesis_.score()}; }

  // Returns what the worse start came to, scored as the hypothesis now is.
  FaultSet fit_from_better_start() {
    using enum Model::Start;
    if (!model_.needs_both_starts()) return fit_from(most_are_healthy);
    FaultSet first = fit_from(best_are_healthy);
    if (!first.faults.empty() && explains_all() && model_.has_controls(hypothesis_.effects()))
      return first;
    const double first_baseline = baseline();
    auto first_rivals = std::exchange(best_without_, {});
    const std::function<void()> restore_first = model_.checkpoint();
    FaultSet worse = fit_from(most_are_healthy);
    double worse_baseline = baseline();
    if (worse.score + worse_baseline > first.score + first_baseline + kWorthwhile) {
      worse = first;
      worse_baseline = first_baseline;
    } else {
      restore_first();
      best_without_ = std::move(first_rivals);
      hypothesis_.assign(first.faults);
      hypothesis_.find_shortlist();
    }
    worse.score += worse_baseline - baseline();
    return worse;
  }

  // The faulty switches all of whose siblings are faulty. They have one cause, and so each but the
  // first has its log prior paid back.
  std::map<SuspectId, double> whole_tiers() const {
    std::map<SuspectId, double> log_priors;
    for (const Fault& fault : hypothesis_.faults()) {
      if (incidence_.kind_of(fault.suspect) == SuspectKind::network_switch)
        log_priors[fault.suspect] = fault.log_prior;
    }
    if (log_priors.size() < 2) return {};
    std::map<SuspectId, double> refunds;
    const auto is_faulty = [&](NodeId node) {
      return log_priors.contains(incidence_.of_node(node));
    };
    for (const Siblings& set : sibling_switches(fabric_, *incidence_.table().router)) {
      if (set.switches.size() < 2 || !std::ranges::all_of(set.switches, is_faulty)) continue;
      for (const NodeId node : set.switches)
        refunds[incidence_.of_node(node)] =
            node == set.switches.front() ? 0 : -log_priors[incidence_.of_node(node)];
    }
    return refunds;
  }

  double refund() const {
    double sum = 0;
    for (const auto& [suspect, log_odds] : whole_tiers()) sum += log_odds;
    return sum;
  }

  // What the log posterior has besides the score: that of no faults, and the refund.
  double baseline() const {
    double sum = model_.log_prior() + refund();
    for (size_t trial = 0; trial < model_.trials().size(); ++trial)
      sum += model_.log_likelihood(trial, {});
    return sum;
  }

  size_t links_among(const std::vector<Fault>& faults) const {
    return std::ranges::count_if(
        faults, [&](const Fault& it) { return it.suspect < fabric_.link_count(); });
  }
  size_t faulty_links() const { return links_among(hypothesis_.faults()); }

  // Where many links are faulty, one more is no surprise.
  // Each is then scored as if it were the last. Returns what that adds to the score of the set.
  double expect_as_many(FaultSet& other_start) {
    renew_budget();
    const double factor = 1 + static_cast<double>(faulty_links() - 1) / kParams.prior.faulty_links;
    const auto rescore = [&](FaultSet& set) {
      set.score += std::log(factor) * static_cast<double>(links_among(set.faults));
    };
    rescore(other_start);
    for (auto& [suspect, set] : best_without_) rescore(set);
    hypothesis_.raise_link_priors(factor);
    refit([](SuspectId) { return true; });
    grow(hypothesis_.shortlist());
    double overpaid = 0;
    for (size_t earlier = faulty_links(); earlier-- > 0;)
      overpaid +=
          std::log(factor / (1 + static_cast<double>(earlier) / kParams.prior.faulty_links));
    return overpaid;
  }

  // Among many faulty links, a switch gains early from those that it has, and then stands in their
  // way. So all the switches are tried against links at once.
  void replace_switches() {
    const FaultSet before = current();
    std::vector<Fault> rest = before.faults;
    const auto is_switch = [&](SuspectId it) {
      return incidence_.kind_of(it) == SuspectKind::network_switch;
    };
    if (std::erase_if(rest, [&](const Fault& it) { return is_switch(it.suspect); }) == 0) return;
    renew_budget();
    std::vector<SuspectId> others = hypothesis_.shortlist();
    std::erase_if(others, is_switch);
    hypothesis_.assign(rest);
    refit([](SuspectId) { return true; });
    grow(others);
    refit([](SuspectId) { return true; });
    grow(hypothesis_.shortlist());
    if (hypothesis_.score() < before.score) hypothesis_.assign(before.faults);
  }

  // No change of one fault leads to a whole tier, since only all of it earns the refund.
  void try_whole_tiers() {
    if (hypothesis_.faults().size() < 2) return;
    const std::map<SuspectId, double> in_tiers = whole_tiers();
    for (const Siblings& set : sibling_switches(fabric_, *incidence_.table().router)) {
      std::vector<SuspectId> members;
      members.reserve(set.switches.size());
      for (const NodeId node : set.switches) members.push_back(incidence_.of_node(node));
      const auto is_faulty = [&](SuspectId it) { return hypothesis_.contains(it); };
      if (in_tiers.contains(members.front()) || is_spent() ||
          !std::ranges::includes(hypothesis_.shortlist(), members))
        continue;
      const FaultSet before = current();
      const double score = before.score + refund();
      for (const SuspectId member : members) {
        for (const SuspectId rival : hypothesis_.rivals_of(member)) {
          if (is_faulty(rival) && !std::ranges::binary_search(members, rival))
            hypothesis_.remove(rival);
        }
      }
      regrow(members, members.size());
      if (hypothesis_.score() + refund() < score + kWorthwhile) {
        hypothesis_.assign(before.faults);
      } else {
        grow(hypothesis_.shortlist());
      }
    }
  }

  // Fits the faults and what is normal in turn.
  FaultSet fit_from(Model::Start start) {
    hypothesis_.assign({});
    best_without_.clear();
    model_.start(start);
    hypothesis_.find_shortlist();
    renew_budget();
    settle();
    is_cut_short_ = is_cut_short_ || is_spent();
    const double greedy = hypothesis_.score();
    if (hypothesis_.faults().empty() || explains_all()) return current();
    if (faulty_links() > kParams.prior.widespread_links) replace_switches();
    try_whole_tiers();
    improve();
    if (hypothesis_.faults().empty() || explains_all()) return current();
    if (start_over()) improve();
    if (hypothesis_.score() > greedy + kWorthwhile && recalibrate() != Model::Change::none) {
      settle();
      improve();
    }
    return current();
  }

  void settle() {
    for (int round = 0; round < kMaxRounds; ++round) {
      grow(hypothesis_.shortlist());
      if (is_spent()) return;
      const Model::Change change = recalibrate();
      if (change != Model::Change::none || hypothesis_.faults().size() > 1)
        refit([](SuspectId) { return true; });
      if (change == Model::Change::slight) grow(hypothesis_.shortlist());
      if (change != Model::Change::large) return;
    }
  }

  Model::Change recalibrate() {
    const Model::Change change = model_.calibrate(hypothesis_.effects());
    if (change == Model::Change::slight) hypothesis_.rescore();
    if (change == Model::Change::large) hypothesis_.find_shortlist();
    if (change != Model::Change::none) best_without_.clear();
    return change;
  }

  // The faults on these suspects that would gain more than `least`, the best first.
  std::vector<Fault> additions(const std::vector<SuspectId>& suspects, double least = 0) {
    std::vector<Fault> faults;
    for (const SuspectId suspect : suspects) {
      if (hypothesis_.contains(suspect) || is_spent()) continue;
      const auto fault = hypothesis_.fit(suspect);
      if (fault && fault->gain > least) faults.push_back(*fault);
    }
    std::ranges::stable_sort(faults, is_better);
    return faults;
  }

  // Adds the best fault for as long as there is one. Adding a fault mostly lowers the gains of the
  // others, so only those that might still be the best are fitted again. Among many suspects, that
  // goes for the first fit too.
  void grow(const std::vector<SuspectId>& suspects, size_t most = kAnyNumber, double least = 0) {
    std::deque<Fault> ranked;
    if (hypothesis_.faults().empty() && suspects.size() > kManySuspects) {
      for (const SuspectId suspect : suspects)
        ranked.push_back({.suspect = suspect, .gain = hypothesis_.hope_of(suspect)});
      std::ranges::stable_sort(ranked, is_better);
    }
    while (hypothesis_.faults().size() < most && !is_spent()) {
      if (ranked.empty()) std::ranges::copy(additions(suspects, least), std::back_inserter(ranked));
      if (ranked.empty()) return;
      const auto fault = hypothesis_.fit(ranked.front().suspect);
      ranked.pop_front();
      if (!fault || fault->gain <= least) continue;
      if (ranked.empty() || !is_better(ranked.front(), *fault)) {
        hypothesis_.add(*fault);
      } else {
        ranked.insert(std::ranges::upper_bound(ranked, *fault, is_better), *fault);
      }
    }
  }

  // Fits the chosen faults again given the others, and drops those that no longer earn their place.
  template <class Chosen>
  void refit(Chosen chosen) {
    for (const Fault& old : std::vector(hypothesis_.faults())) {
      if (!chosen(old.suspect)) continue;
      hypothesis_.remove(old.suspect);
      const auto fault = hypothesis_.fit(old.suspect);
      if (fault && fault->gain > 0) hypothesis_.add(*fault);
    }
  }

  // Greedy growth can take a switch for two of its links, or one link for its neighbours. So each
  // fault is tried against the best that can be done without it.
  void improve() {
    for (int round = 0; round < kMaxRounds; ++round) {
      bool improved = false;
      const std::map<SuspectId, double> in_tiers = whole_tiers();
      best_without_.clear();
      for (const Fault& fault : std::vector(hypothesis_.faults())) {
        if (!hypothesis_.contains(fault.suspect) || in_tiers.contains(fault.suspect) ||
            is_spent() || (has_many() && fault.suspect < fabric_.link_count()))
          continue;
        std::vector<FaultSet> rivals = mirror_images(fault.suspect);
        rivals.push_back(best_without_[fault.suspect] = without(fault.suspect));
        const FaultSet& best = *std::ranges::max_element(rivals, {}, &FaultSet::score);
        if (best.score < hypothesis_.score() + kWorthwhile) continue;
        hypothesis_.assign(best.faults);
        improved = true;
      }
      if (!improved) return;
      best_without_.clear();
      grow(hypothesis_.shortlist());
    }
  }

  // The best that can be done without one fault: by its neighbours growing, or by others in its
  // place.
  FaultSet without(SuspectId suspect) {
    const std::vector<Fault> before = hypothesis_.faults();
    std::vector<SuspectId> near = hypothesis_.rivals_of(suspect);
    std::erase(near, suspect);
    hypothesis_.remove(suspect);
    const std::vector<Fault> rest = hypothesis_.faults();
    refit([&](SuspectId other) { return std::ranges::binary_search(near, other); });
    const FaultSet absorbed = current();
    hypothesis_.assign(rest);
    regrow(near, kMaxInPlaceOfOne);
    FaultSet replaced = current();
    // Another switch may stand in for this one, and hide the two links that would do better.
    if (suspect >= fabric_.link_count() &&
        std::erase_if(near, [&](SuspectId other) { return other >= fabric_.link_count(); }) > 0) {
      hypothesis_.assign(rest);
      regrow(near, kMaxInPlaceOfOne);
      if (hypothesis_.score() > replaced.score) replaced = current();
    }
    hypothesis_.assign(before);
    return absorbed.score > replaced.score ? absorbed : replaced;
  }

  void regrow(const std::vector<SuspectId>& suspects, size_t most) {
    grow(suspects, hypothesis_.faults().size() + most);
    refit([&](SuspectId other) { return std::ranges::binary_search(suspects, other); });
  }

  // Where few links share the flows, quite different sets of them explain nearly the same, and the
  // greediest first step is often not the way to the best set. So several are followed.
  // Returns whether one of them led to a better set.
  bool start_over() {
    const std::vector<SuspectId>& suspects = hypothesis_.shortlist();
    if (fabric_.link_count() > kSmallFabricLinks) return false;
    FaultSet best = current();
    const double before = best.score;
    hypothesis_.assign({});
    std::vector<Fault> first_steps = additions(suspects);
    first_steps.resize(std::min(first_steps.size(), kFirstSteps));
    const size_t enough = hypothesis_.work() + kRestartsPerTrial * model_.trials().size();
    for (Fault first : first_steps) {
      if (hypothesis_.work() > enough) break;
      // Alone, a fault may have been fitted to the flows that cross it and another like it.
      for (const double magnitude : {first.magnitude, first.magnitude / 2}) {
        first.magnitude = magnitude;
        hypothesis_.assign({first});
        regrow(suspects, kManyFaults);
        if (hypothesis_.score() > best.score + kWorthwhile) best = current();
      }
    }
    hypothesis_.assign(best.faults);
    return best.score > before;
  }

  // Whether one cable accounts for everything, which leaves nothing for a better set to gain.
  bool explains_all() const {
    const auto is_elsewhere = [&,
                               cable = hypothesis_.faults().front().suspect / 2](const Fault& it) {
      return it.suspect >= fabric_.link_count() || it.suspect / 2 != cable;
    };
    if (std::ranges::any_of(hypothesis_.faults(), is_elsewhere)) return false;
    const Effects effects = hypothesis_.effects();
    for (uint32_t id = 0; id < model_.trials().size(); ++id) {
      if (model_.events(id, kSmall) + model_.events(id, kLarge) == 1) continue;  // a stray loss
      const auto effect = effects.find(id);
      if (effect == effects.end() ? model_.trials()[id].surprise > 4
                                  : model_.is_outlier(id, effect->second)) {
        return false;
      }
    }
    return true;
  }

  // Every round trip that leaves a switch also enters it, so faults on all its links up look like
  // faults on all its links down. No change of one fault finds that: they must be turned together.
  std::vector<FaultSet> mirror_images(SuspectId suspect) {
    std::vector<FaultSet> images;
    if (suspect >= fabric_.link_count()) return images;
    const std::vector<Fault> before = hypothesis_.faults();
    for (const LinkId flip : {0U, 1U}) {  // those that share its start, then its end
      std::vector<Fault> turned = before;
      std::vector<SuspectId> moved;
      for (Fault& fault : turned) {
        if (fault.suspect >= fabric_.link_count() || hypothesis_.contains(reverse(fault.suspect)) ||
            fabric_.from(fault.suspect ^ flip).node != fabric_.from(suspect ^ flip).node) {
          continue;
        }
        fault.suspect = reverse(fault.suspect);
        moved.push_back(fault.suspect);
      }
      const size_t cables = fabric_.links_from(fabric_.from(suspect ^ flip).node).size();
      if (moved.size() < (has_many() ? std::max<size_t>(2, cables / 3) : 2)) continue;
      hypothesis_.assign(turned);
      refit([&](SuspectId other) { return std::ranges::count(moved, other) > 0; });
      if (hypothesis_.contains(reverse(suspect))) images.push_back(current());
      hypothesis_.assign(before);
    }
    return images;
  }

  // The posterior of a fault among the hypotheses that differ from the best one only about it.
  FaultEstimate weigh(const Fault& fault, const FaultSet& best, const FaultSet& other_start) {
    const auto odds = [&](double score) { return std::exp(std::min(score - best.score, 3.0)); };
    std::map<SuspectId, double> rivals;
    for (const FaultSet& image : mirror_images(fault.suspect)) {
      rivals[reverse(fault.suspect)] += odds(image.score);
    }

    const auto tried = best_without_.find(fault.suspect);
    const FaultSet& regrown = tried != best_without_.end() ? tried->second : best;
    const std::vector<SuspectId> near = hypothesis_.rivals_of(fault.suspect);
    hypothesis_.remove(fault.suspect);
    const double bare = hypothesis_.score();
    for (const SuspectId suspect : near) {
      if (suspect == fault.suspect || hypothesis_.contains(suspect) ||
          bare + kHopeMargin * hypothesis_.hope_of(suspect) + kClearlyLess < best.score)
        continue;
      if (const auto rival = hypothesis_.fit(suspect)) rivals[suspect] += odds(bare + rival->gain);
    }
    hypothesis_.add(fault);

    double no_fault = odds(bare);
    if (regrown.faults.size() > best.faults.size()) {  // several faults in the place of this one
      const double each =
          odds(regrown.score) / static_cast<double>(regrown.faults.size() + 1 - best.faults.size());
      for (const Fault& part : regrown.faults) {
        if (!best.contains(part.suspect)) rivals[part.suspect] += each;
      }
    }
    // The other start may have seen no fault here, only a fabric whose normal is worse.
    const auto in_other_start = [&](const auto& rival) {
      return other_start.contains(rival.first);
    };
    if (!other_start.contains(fault.suspect) && std::ranges::none_of(rivals, in_other_start)) {
      no_fault += odds(other_start.score);
    }

    return estimate_of(fault, std::move(rivals), no_fault);
  }

  // Turns odds against the fault into probabilities. Twins share their odds evenly.
  FaultEstimate estimate_of(const Fault& fault, std::map<SuspectId, double> odds, double no_fault) {
    odds[fault.suspect] = 1;
    double total = no_fault;
    for (const auto& [suspect, weight] : odds) total += weight;
    const double above_floor = 0.5 * std::erfc(std::log(model_.floor() / fault.magnitude) /
                                               (fault.log_error * std::numbers::sqrt2));
    std::map<SuspectId, double> probabilities;
    for (const auto& [suspect, weight] : odds) {
      if (weight * kParams.confidence.decisive_odds < 1) continue;
      std::span<const SuspectId> twins = hypothesis_.twins_of(suspect);
      if (twins.empty()) twins = std::span(&suspect, 1);
      for (const SuspectId twin : twins) {
        probabilities[twin] += above_floor * weight / total / static_cast<double>(twins.size());
      }
    }
    FaultEstimate estimate{.fault = fault, .probability = probabilities[fault.suspect]};
    for (const auto& [suspect, probability] : probabilities) {
      estimate.confidence += probability;
      if (suspect != fault.suspect) estimate.alternatives.push_back({suspect, probability});
    }
    std::ranges::stable_sort(estimate.alternatives, std::greater(), &Alternative::probability);
    return estimate;
  }

  double effort_;
  const Incidence& incidence_;
  const Topology& fabric_;
  Model& model_;
  Hypothesis hypothesis_;
  size_t budget_ = 0;  // the work at which to stop
  bool is_cut_short_ = false;
  std::map<SuspectId, FaultSet> best_without_;  // each fault of the present hypothesis
};

}  // namespace

Explanation search(const Incidence& incidence, const Hints& hints, Model& model, double effort) {
  Search search(incidence, hints, model, effort);
  Explanation explanation = search.run();
  explanation.work = search.work();
  return explanation;
}

}  // namespace graylink::inference

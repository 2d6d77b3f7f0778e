#include "core/inference/fitter.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/evidence/parameters.hpp"
#include "core/util/statistics.hpp"

namespace graylink::inference {
namespace {

// Effects down to this part of the model's floor are fitted, though they are not findings.
// Otherwise a link that is a little slow would be rounded up to one that is at fault.
constexpr double kMinFitted = 0.5;

constexpr double kNearlyAllLost = 1.5;

constexpr double kDrowningFloors = 20;
constexpr size_t kFewTrials = 40;
constexpr size_t kEnoughTerms = 96;
constexpr double kMaxSureQuiet = 48;
constexpr double kMaxUnsureQuiet = 8;
constexpr double kOptimism = 1.3;  // surprises are only estimates
constexpr double kHopeless = -6;   // a fit that gains less than this is not worth refining
constexpr double kNever = -std::numeric_limits<double>::infinity();

// What is left to explain of one trial.
struct Remainder {
  const Trial* trial = nullptr;
  std::span<const Touch> touches;
  double crossings = 0;
  Effect unexplained{};
  BySize<double> weight{};
  double surprise = 0;
  double gain_bound = 0;  // about the most that a fault could gain on it
  bool is_unsurprising = false;
};

// A trial whose gain is summed, for itself and for others like it.
struct Term {
  const Remainder* left = nullptr;
  double stands_for = 1;
};

class Fitter {
 public:
  Fitter(std::span<const Touch> all, const Model& model, LikelihoodCache& cache)
      : model_(model), cache_(cache), least_(kMinFitted * model.floor()) {
    remainders_.reserve(all.size());
    for_each_trial(all, [&](uint32_t id, std::span<const Touch> touches) {
      const Trial& trial = model.trials()[id];
      const Effect explained = cache.effect_on(id);
      const Signal signal = model.signal(id, explained);
      Remainder& left =
          remainders_.emplace_back(Remainder{&trial, touches, 0, {}, {}, signal.surprise});
      for (const Touch& touch : touches) left.crossings += touch.share;
      left.is_unsurprising =
          trial.surprise == 0 && model.events(id, kSmall) + model.events(id, kLarge) == 0;
      if (signal.surprise > 0) {
        const double if_met = kOptimism * signal.surprise;
        left.gain_bound = touches.front().is_sure() ? if_met
                                                    : std::max(if_met + std::log(left.crossings),
                                                               4 * left.crossings * if_met);
        hope_ += left.gain_bound;
      }
      for (const size_t size : {kSmall, kLarge}) {
        // A trial that bears a large fault says little of a small one, and must not hide it.
        const double noise = 1 + explained[size] / (kDrowningFloors * model.floor());
        left.weight[size] = trial.weight[size] / (noise * noise);
        left.unexplained[size] =
            std::max(trial.excess[size] - explained[size], -8 * least_ * noise);
        const size_t feels = trial.size_weight[size] < 0.5F ? kSmall : kLarge;
        weight_[feels] += left.weight[size];
        if (signal.surprise > 0) excess_[feels] += left.weight[size] * left.unexplained[size];
      }
      const auto clarity =
          static_cast<float>(1 / (1 + explained[kLarge] / (kDrowningFloors * model.floor())));
      sum_.add({clarity * signal.weight, clarity * signal.excess, signal.surprise,
                clarity * signal.expected, signal.surprising, clarity * signal.unsurprising});
      bearing_ += explained[kLarge] > 0 ? 1 : 0;
      is_traced_ = is_traced_ && touches.front().is_sure();
      dead_ +=
          left.unexplained[kLarge] > kParams.loss.min_black_hole && signal.surprise > 8 ? 1 : 0;
    });
  }

  std::optional<Fault> fit(const Shortlisted& shortlisted) {
    Fault best{.gain = std::max(kHopeless, shortlisted.log_prior)};
    const bool pools = is_traced_ && dead_ < kParams.confidence.min_flows &&
                       (remainders_.size() > kFewTrials || 2 * bearing_ > remainders_.size());
    const double gain_bound = pools ? kOptimism * model_.gain_bound(sum_) : hope_;
    if (gain_bound + shortlisted.log_prior <= best.gain) return std::nullopt;
    choose_terms();
    for (const Shape& shape : model_.shapes()) {
      if (!may_have(shape)) continue;
      Fault fault{.suspect = shortlisted.suspect,
                  .shape = shape,
                  .magnitude = 1,
                  .log_prior = shortlisted.log_prior + shape.log_prior};
      for (const double guess : magnitudes_to_try(fault)) {
        fault.magnitude = guess;
        if (shape.reach < 1 && guess < kNearlyAllLost)
          fault.log_prior += kParams.loss.log_prior_leaky_black_hole;
        fault.gain = gain_of(fault, best.gain - fault.log_prior) + fault.log_prior;
        if (fault.gain > best.gain) best = fault;
      }
    }
    return best.magnitude > 0 ? std::optional(refine(best)) : std::nullopt;
  }

 private:
  bool may_have(const Shape& shape) const {
    const bool spares_small = weight_[kSmall] > 0 && excess_[kSmall] * weight_[kLarge] <
                                                         0.8 * excess_[kLarge] * weight_[kSmall];
    if (shape.size_dependence > 0 && !spares_small) return false;
    if (shape.reach < 1) return dead_ >= kParams.confidence.min_flows;
    return !shape.sprayed || !is_traced_ || model_.shapes().front().sprayed;
  }

  // Most trials of a switch or an untraced link are unsurprising, and all cost a fault much the
  // same, so a few stand for the rest. Those that speak against a fault come first.
  void choose_terms() {
    for (const bool sure : {true, false}) {
      const auto belongs = [&](const Remainder& left) {
        return left.is_unsurprising && left.touches.front().is_sure() == sure;
      };
      const auto exposure = [](const Remainder& left) {
        return left.crossings * (left.trial->weight[kSmall] + left.trial->weight[kLarge]);
      };
      double total = 0;
      for (const Remainder& left : remainders_) total += belongs(left) ? exposure(left) : 0;
      // Systematic sampling, in proportion to exposure.
      const double step = total / (sure ? kMaxSureQuiet : kMaxUnsureQuiet);
      double due = step / 2;
      for (const Remainder& left : remainders_) {
        const double own = exposure(left);
        if (!belongs(left) || own == 0) continue;
        if (own >= step) {
          terms_.push_back({&left});
          continue;
        }
        due -= own;
        if (due >= 0) continue;
        terms_.push_back({&left, step / own});
        due += step;
      }
    }
    // Among very many of the others, a sample finds the shape and the size.
    quiet_terms_ = terms_.size();
    const auto others =
        static_cast<size_t>(std::ranges::count(remainders_, false, &Remainder::is_unsurprising));
    stride_ = is_traced_ ? std::max<size_t>(1, others / kEnoughTerms) : 1;
    for (size_t i = 0; const Remainder& left : remainders_) {
      if (!left.is_unsurprising && i++ % stride_ == 0)
        terms_.push_back({&left, static_cast<double>(stride_)});
    }
  }

  void take_every_term() {
    terms_.resize(quiet_terms_);
    for (const Remainder& left : remainders_) {
      if (!left.is_unsurprising) terms_.push_back({&left});
    }
  }

  // Gives up once the trials that are left could not bring it up to `wanted`.
  double gain_of(const Fault& fault, double wanted = kNever) {
    double gain = 0;
    double gain_bound = hope_ + 3;
    for (const auto& [left, stands_for] : terms_) {
      gain += stands_for * cache_.gain_from(fault, left->touches);
      gain_bound -= stands_for * left->gain_bound;
      if (gain + std::max(gain_bound, 0.0) < wanted) return kNever;
    }
    return gain;
  }

  // The likelihood has a peak for each cluster of unexplained trials. These guesses find the
  // highest.
  std::vector<double> magnitudes_to_try(const Fault& shaped) const {
    std::vector<double> suggested;
    double covariance = 0;
    double variance = 0;
    for (const Remainder& left : remainders_) {
      const Effect felt = shaped.effect_on(*left.trial);
      for (const size_t size : {kSmall, kLarge}) {
        const double weight = left.weight[size];
        const double exposure = felt[size] * left.crossings;
        covariance += weight * exposure * left.unexplained[size];
        variance += weight * exposure * exposure;
        if (weight > 0 && left.unexplained[size] > least_ && felt[size] >= 0.5) {
          suggested.push_back(left.unexplained[size] /
                              (felt[size] * (left.crossings > 1.5 ? 2 : 1)));
        }
      }
    }
    // The least-squares estimate is crude but cheap, and rules out most healthy suspects.
    if (variance == 0 || ((is_traced_ || shaped.shape.sprayed) && covariance < variance * least_))
      return {};
    const double average = covariance / variance;
    if (shaped.shape.sprayed) return {average, 4 * average};
    if (suggested.empty()) return {};

    std::ranges::sort(suggested);
    if (shaped.shape.reach < 1)
      return {std::max(quantile(suggested, 0.85), kParams.loss.min_black_hole)};
    std::vector<double> guesses;
    for (const double guess : {average, quantile(suggested, 0.5), quantile(suggested, 0.15),
                               quantile(suggested, is_traced_ ? 0.85 : 0.97)}) {
      const double magnitude = std::max(guess, least_);
      const auto close = [&](double other) { return std::abs(std::log(other / magnitude)) < 0.2; };
      if (std::ranges::none_of(guesses, close)) guesses.push_back(magnitude);
    }
    return guesses;
  }

  // Climbs to the peak by Newton's method on log(magnitude). Laplace's approximation then
  // integrates over the magnitude: a narrow peak is an unlikely coincidence.
  Fault refine(Fault fault) {
    constexpr double kStep = 0.03;
    const auto gain_after = [&](double move) {
      Fault moved = fault;
      moved.magnitude *= std::exp(move);
      return gain_of(moved);
    };
    const double least = fault.shape.reach < 1 ? kParams.loss.min_black_hole : least_;
    double gain = fault.gain - fault.log_prior;
    double curvature = 1;
    for (int round = 0; round < 6; ++round) {
      const double above = gain_after(kStep);
      const double below = gain_after(-kStep);
      curvature = std::max((2 * gain - above - below) / (kStep * kStep), 1.0);
      double move = std::clamp((above - below) / (2 * kStep * curvature), -0.7, 0.7);
      move = std::max(move, std::log(least / fault.magnitude));
      const auto matters = [&] { return std::abs(move) * std::sqrt(curvature) > 0.25; };
      double reached = gain;
      while (matters() && (reached = gain_after(move)) <= gain) move /= 3;
      if (!matters()) break;
      fault.magnitude *= std::exp(move);
      gain = reached;
    }
    if (stride_ > 1) {
      take_every_term();
      gain = gain_of(fault);
    }
    fault.log_error = 1 / std::sqrt(curvature);
    fault.log_prior += model_.log_density(fault.magnitude) +
                       std::log(std::sqrt(2 * std::numbers::pi) * fault.log_error);
    fault.gain = gain + fault.log_prior;
    return fault;
  }

  const Model& model_;
  LikelihoodCache& cache_;
  double least_;
  std::vector<Remainder> remainders_;
  std::vector<Term> terms_;
  size_t quiet_terms_ = 0;  // the first ones
  size_t stride_ = 1;       // through the rest
  Signal sum_;
  double hope_ = 0;
  BySize<double> weight_{};  // of the packets that would feel little of a fault that depends on
  BySize<double> excess_{};  // size, and of those that would feel most
  size_t dead_ = 0;
  size_t bearing_ =
      0;  // trials that meet another fault, and are each a little surprising by chance
  bool is_traced_ = true;
};

}  // namespace

std::optional<Fault> fit_fault(const Shortlisted& shortlisted, std::span<const Touch> touches,
                               const Model& model, LikelihoodCache& cache) {
  return Fitter(touches, model, cache).fit(shortlisted);
}

}  // namespace graylink::inference

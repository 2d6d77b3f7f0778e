// The densities and the likelihoods, apart from the search.
#include <random>

#include <gtest/gtest.h>

#include "core/evidence/parameters.hpp"
#include "core/evidence/placement.hpp"
#include "core/findings/candidate.hpp"
#include "core/inference/analysis.hpp"
#include "core/inference/densities.hpp"
#include "core/inference/likelihood_cache.hpp"
#include "tests/core/synthetic.hpp"

namespace graylink::synthetic {
namespace {

using namespace inference;

double log_choose(int n, int k) {
  return std::lgamma(n + 1) - std::lgamma(k + 1) - std::lgamma(n - k + 1);
}

TEST(Densities, TheBetaBinomialAgreesWithTheLibrarysGammaFunctionForAnySeed) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto log_uniform = [&](double low, double high) {
    return std::exp(std::uniform_real_distribution(std::log(low), std::log(high))(random));
  };
  const auto log_beta = [](double a, double b) {
    return std::lgamma(a) + std::lgamma(b) - std::lgamma(a + b);
  };
  for (int i = 0; i < 2000; ++i) {
    const double sent = std::ceil(log_uniform(1, 1e6));
    const double lost = std::floor(log_uniform(0.1, sent));
    const double a = log_uniform(0.2, 1e3);
    const double b = log_uniform(0.5, 1e7);
    ASSERT_NEAR(log_beta_binomial(sent, lost, a, b),
                log_beta(a + lost, b + sent - lost) - log_beta(a, b), 2e-3)
        << sent << ' ' << lost << ' ' << a << ' ' << b;
  }
}

TEST(Densities, TheBetaBinomialSumsToOneWithTheRightMean) {
  constexpr int kSent = 200;
  double total = 0;
  double mean = 0;
  for (int lost = 0; lost <= kSent; ++lost) {
    const double p = std::exp(log_choose(kSent, lost) + log_beta_binomial(kSent, lost, 8, 152));
    total += p;
    mean += p * lost;
  }
  EXPECT_NEAR(total, 1, 1e-3);
  EXPECT_NEAR(mean, kSent * 0.05, 0.02);
}

TEST(Densities, StudentsTIntegratesToOneAndIsTheMarginOfItsPair) {
  constexpr double kStep = 0.02;
  double total = 0;
  double margin = 0;
  for (int step = -10'000; step <= 10'000; ++step) {
    total += kStep * student(step * kStep, 2.5);
    margin += kStep * student({1.3, step * kStep}, {2.5, 0.7}, 0.9);
  }
  EXPECT_NEAR(total, 1, 1e-4);
  EXPECT_NEAR(margin, student(1.3, 2.5), 1e-5);
}

TEST(Densities, ThePoissonGainIsTheLikelihoodRatioOfAHigherRate) {
  const auto log_poisson = [](double seen, double rate) { return seen * std::log(rate) - rate; };
  EXPECT_NEAR(poisson_gain(9, 2), log_poisson(9, 9) - log_poisson(9, 2), 1e-12);
  EXPECT_EQ(poisson_gain(1, 2), 0);
}

TEST(Confidence, ACounterIsABayesFactorOnALinksPrior) {
  EXPECT_NEAR(posterior_after(0), kParams.prior.max_link, 1e-12);
  EXPECT_LT(posterior_after(kParams.confidence.suggestive), 0.5);
  EXPECT_GT(posterior_after(kParams.confidence.strong), kParams.confidence.finding);
  Candidate c = direct_candidate({{}, {}}, Symptom::loss, Cause::flap, 0.9, {});
  c.divide_odds(9);
  EXPECT_NEAR(c.finding.confidence, 0.5 * kParams.confidence.model, 1e-12);
  EXPECT_NEAR(c.finding.suspect.probability + c.finding.alternatives[0].probability,
              c.finding.confidence, 1e-12);
}

// The models, on one faulty link of a seeded fabric.
class Likelihoods : public testing::TestWithParam<int> {
 protected:
  template <class SymptomModel, class Measure>
  SymptomModel model_of(Impairment fault, Measure measure) {
    fabric.faults[link] = fault;
    for (const Observation& observation : fabric.probe()) evidence.add(observation);
    placement.emplace(evidence, fabric.topology);
    incidence.emplace(placement->table());
    timeline = evidence.timeline();
    Window whole(evidence, timeline, placement->table(), timeline.span.end);
    SymptomModel model(whole.widen(timeline.span.begin), measure);
    model.start(Model::Start::most_are_healthy);
    return model;
  }

  // The log-likelihood ratio of this effect on every flow over a link, against none.
  double gain(const Model& model, const Link& suspect, Effect effect) const {
    double sum = 0;
    for (const Touch& touch : incidence->touches(fabric.suspect(suspect).id, model))
      sum += model.log_likelihood(touch.trial, effect) - model.log_likelihood(touch.trial, {});
    return sum;
  }

  Fabric fabric{6, 4, 2, static_cast<uint64_t>(GetParam())};
  Link link{"leaf1", "spine1"};
  Link healthy{"leaf2", "spine2"};
  Evidence evidence;
  Timeline timeline;
  std::optional<Placement> placement;
  std::optional<Incidence> incidence;
};

INSTANTIATE_TEST_SUITE_P(AnySeed, Likelihoods, testing::Range(1, 4));

TEST_P(Likelihoods, LossPeaksAtTheTrueRateAndLink) {
  const auto model = model_of<LossModel>({.loss = 0.1}, LossModel::Events::lost);
  const double at_truth = gain(model, link, {0.1, 0.1});
  EXPECT_GT(at_truth, 20);
  for (const Effect wrong : {Effect{0.04, 0.04}, {0.25, 0.25}, {0, 0.2}})
    EXPECT_LT(gain(model, link, wrong), at_truth) << wrong[kSmall] << ' ' << wrong[kLarge];
  EXPECT_LT(gain(model, healthy, {0.1, 0.1}), -20);
}

TEST_P(Likelihoods, DelayPeaksAtTheTrueSizeAndShape) {
  const auto model =
      model_of<DelayModel>({.delay_us = 10, .large_only = true}, DelayModel::Measure::low);
  const double at_truth = gain(model, link, {0, 10});
  EXPECT_GT(at_truth, 20);
  for (const Effect wrong : {Effect{0, 7}, {0, 14}, {10, 10}})
    EXPECT_LT(gain(model, link, wrong), at_truth) << wrong[kSmall] << ' ' << wrong[kLarge];
  EXPECT_LT(gain(model, healthy, {0, 10}), -20);
}

TEST_P(Likelihoods, TheOutlierTermBoundsWhatOneFlowCanProve) {
  const auto model = model_of<DelayModel>({.delay_us = 1e4}, DelayModel::Measure::low);
  for (const Touch& touch : incidence->touches(fabric.suspect(link).id, model)) {
    EXPECT_TRUE(model.is_outlier(touch.trial, {}));
    EXPECT_LT(model.log_likelihood(touch.trial, {1e4, 1e4}) - model.log_likelihood(touch.trial, {}),
              20)
        << "Student's t alone would give over 50";
  }
}

TEST_P(Likelihoods, TheCacheGivesTheMixtureOverAStalePathAndForgetsWhatIsRemoved) {
  const auto model = model_of<LossModel>({.loss = 0.1}, LossModel::Events::lost);
  const Fault fault{.suspect = fabric.suspect(link).id, .magnitude = 0.1};
  const std::vector<Touch> touches = incidence->touches(fault.suspect, model);
  double expected = 0;
  for (const Touch& touch : touches) {
    const double ratio =
        model.log_likelihood(touch.trial, {0.1, 0.1}) - model.log_likelihood(touch.trial, {});
    expected += std::log(touch.share * std::exp(ratio) + (1 - touch.share));
  }
  LikelihoodCache cache(model);
  cache.clear();
  cache.add(fault, touches);
  EXPECT_NEAR(cache.gain(), expected, 1e-3);
  cache.remove(fault.suspect, touches);
  EXPECT_NEAR(cache.gain(), 0, 1e-9);
}

}  // namespace
}  // namespace graylink::synthetic

#include "core/findings/confidence.hpp"

#include <algorithm>

namespace graylink {
namespace {

// Both are fitted on the simulator's tuning seeds.
constexpr double kMostFlattery = 3;  // in odds, of a case that looks sure
constexpr double kTrustWithoutPaths = 0.98;

void scale(Finding& finding, double factor) {
  finding.confidence *= factor;
  finding.suspect.probability *= factor;
  for (Suspect& other : finding.alternatives) other.probability *= factor;
}

void divide_odds(Finding& finding, double divisor) {
  const double doubt = std::max(0.0, 1 - finding.confidence / kMostConfidence);
  scale(finding, 1 / (1 + doubt * (divisor - 1)));
}

}  // namespace

void allow_for_luck(Finding& finding, size_t short_windows) {
  divide_odds(finding, 2 * static_cast<double>(short_windows));
}

void allow_for_best_look(Finding& finding) {
  divide_odds(finding, 1 + (kMostFlattery - 1) * finding.confidence);
}

void allow_for_unknown_paths(Finding& finding) {
  scale(finding, kTrustWithoutPaths);
}

}  // namespace graylink

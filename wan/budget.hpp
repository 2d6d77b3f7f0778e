#pragma once

#include <span>

#include "wan/rows.hpp"
#include "wan/sites.hpp"

namespace graylink::wan {

constexpr std::string_view kDryRun = "dry run";
constexpr std::string_view kDone = "done";

// A link's state over the rules' last `after` seconds.
struct LinkState {
  struct Filler {
    std::string user;
    std::string workflow;
    double share = 0;  // of the switch's count
  };

  Link link;
  std::optional<double>
      utilisation;  // unknown unless the switch was polled for nearly all of the time
  double coverage = 0;
  std::vector<Filler> fillers;  // largest first
};

// Decides when to throttle and when to release. All that it knows comes from the actions that it
// is told of, so it carries on from the record after a restart.
class Budget {
 public:
  explicit Budget(BudgetRules rules) : rules_(std::move(rules)) {}

  // An action whose outcome is empty is for the caller to carry out.
  std::optional<Action> decide(int64_t now, const LinkState& state) const;

  void note(const Action& action);

  // The links with a throttle that has not been released.
  std::vector<Link> held() const;

 private:
  struct Memory {
    std::optional<Action> throttle;
    std::optional<Action> last;
    int64_t free_at = 0;
  };

  std::optional<Action> release(int64_t now, const LinkState& state, Action throttle) const;
  Action choose(int64_t now, const LinkState& state) const;
  bool spares(const LinkState::Filler& filler) const;

  BudgetRules rules_;
  std::map<Link, Memory> links_;
};

}  // namespace graylink::wan

#pragma once

#include "wan/rows.hpp"
#include "wan/sites.hpp"

namespace graylink::wan {

// Runs the operator's command and calls the webhook, and returns the action's outcome. Users chose
// the names in an action, so they reach the command only as variables and never through a shell.
std::string carry_out(const Action& action, const BudgetRules& rules, const std::string& authority);

}  // namespace graylink::wan

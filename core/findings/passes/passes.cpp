#include "core/findings/passes/passes.hpp"

#include <algorithm>

namespace graylink::passes {

void run_all(Candidates& candidates, const Context& context, const Observer& observer) {
  uint32_t last_serial = 0;
  const auto report = [&](std::string_view pass) {
    if (!observer) return;
    for (Candidate& c : candidates) {
      if (c.serial == 0) c.serial = ++last_serial;
    }
    observer(pass, candidates);
  };
  report("search");
  for (const Pass& pass : kPasses) {
    pass.run(candidates, context);
    report(pass.name);
  }
}

void drop_if(Candidates& candidates,
             const std::function<bool(const Candidate&, const Candidate&)>& gives_way) {
  for (size_t i = candidates.size(); i-- > 0;) {
    const auto takes_over = [&](const Candidate& other) {
      return &other != &candidates[i] && other.is_significant() && gives_way(candidates[i], other);
    };
    if (std::ranges::any_of(candidates, takes_over))
      candidates.erase(candidates.begin() + static_cast<ptrdiff_t>(i));
  }
}

}  // namespace graylink::passes

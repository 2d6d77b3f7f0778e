#pragma once

#include <memory>
#include <string>
#include <vector>

#include "verbs/tracer/hook_plan.hpp"
#include "verbs/tracer/tables.hpp"

namespace graylink::tracer {

struct HookSettings {
  Method best = Method::fexit;
  std::vector<std::string> functions;  // more to watch for failure, as patterns
  uint32_t ancestor = 0;               // if set, only this process's descendants are followed
  bool records_calls = false;
};

struct HookState {
  std::string module;
  std::string function;
  Method method = Method::fexit;
  std::optional<uint64_t> fired;  // for a watched function, the times that it failed in a call
};

// The tracer's programs in the kernel. They are detached when this ends.
class Hooks {
 public:
  explicit Hooks(HookSettings settings);
  ~Hooks();

  // Hooks the modules that have loaded since the last call. Throws if an entry point cannot be
  // hooked by any method. Other hooks are optional.
  void follow_modules();

  Tables tables() const;
  std::vector<HookState> states() const;
  bool sees_closing() const;

  // The watched function that an InnerFailure names.
  const HookState& watched(uint32_t id) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace graylink::tracer

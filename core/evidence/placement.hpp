#pragma once

#include <memory>

#include "core/evidence/evidence.hpp"
#include "core/evidence/flow_table.hpp"

namespace graylink {

// What to make of the paths of traces and forwarding tables. They reveal the cables either way.
enum class Traces { hold, mislead };

// Places the evidence on the declared topology, else on the one that it recorded, else on the one
// that its traces reveal.
class Placement {
 public:
  Placement(const Evidence& evidence, const Topology& declared, Traces traces = Traces::hold);
  Placement& operator=(Placement&&) noexcept;
  ~Placement();

  // Places what the same evidence has gained. Returns false if some of it needs another fabric,
  // and so a new Placement; the table stays good for the rest.
  [[nodiscard]] bool catch_up();

  const FlowTable& table() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace graylink

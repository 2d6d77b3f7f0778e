#pragma once

#include "verbs/tracer/qp_causes.hpp"

// Why one end of a QP refused a request. Where the facts do not say, it lists what is possible.
namespace graylink::tracer {

// Nothing if the notice is not of a refused request.
std::optional<Explanation> explain_refusal(const Notice& notice, const QpFacts& facts);

// " Process 7 deregistered ...", of the last MR of either end that went before the failure did.
std::string last_deregistration(const QpFacts& facts);

}  // namespace graylink::tracer

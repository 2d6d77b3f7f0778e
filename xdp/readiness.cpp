#include "xdp/readiness.hpp"

#include <stdexcept>

#include "xdp/drop_counter.hpp"
#include "xdp/live_flows.hpp"

namespace graylink::xdp {
namespace {

Readiness attempt(const char* sensor, const char* use, void (*start)()) {
  try {
    start();
    return {sensor, true, {use}};
  } catch (const std::runtime_error& error) {
    return {sensor, false, {error.what()}};
  }
}

}  // namespace

std::vector<Readiness> check_readiness() {
  return {
      attempt("mirror ports",
              "`graylink flows --interface` reads a mirror port or Soft-RoCE; an RDMA NIC hides "
              "its own RoCE from XDP",
              [] { const LiveFlows flows({.max_flows = 1}); }),
      attempt("kernel drops", "`graylink drops` can trace where this kernel drops RoCE",
              [] { const DropCounter counter; })};
}

}  // namespace graylink::xdp

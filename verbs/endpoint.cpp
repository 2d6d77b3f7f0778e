#include "verbs/endpoint.hpp"

#include <fmt/core.h>

namespace graylink::verbs {

std::optional<ClassHint> class_in(const NcclSettings& nccl) {
  const std::optional<uint32_t> tclass = nccl.number("NCCL_IB_TC", UINT8_MAX);
  const std::optional<uint32_t> sl = nccl.number("NCCL_IB_SL", 15);
  if (!tclass && !sl) return std::nullopt;
  return ClassHint{{static_cast<uint8_t>(tclass.value_or(0)), static_cast<uint8_t>(sl.value_or(0))},
                   nccl.source_of(tclass ? "NCCL_IB_TC" : "NCCL_IB_SL")};
}

std::string describe(const ClassHint& hint) {
  return fmt::format(
      "traffic class {}{}, from {}", hint.service.tclass,
      hint.service.sl != 0 ? fmt::format(" and service level {}", hint.service.sl) : "",
      hint.source);
}

}  // namespace graylink::verbs

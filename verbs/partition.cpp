#include "verbs/partition.hpp"

#include <endian.h>
#include <infiniband/verbs.h>

namespace graylink::verbs {

std::optional<uint16_t> partition_index(const PortInfo& port, std::optional<uint32_t> wanted) {
  constexpr uint16_t kFullMember = 0x8000;  // alone, it marks an entry that is empty
  const auto key_at = [&](uint16_t index) -> std::optional<uint16_t> {
    __be16 key = 0;
    if (ibv_query_pkey(port.context.get(), port.number, index, &key) != 0) return std::nullopt;
    return be16toh(key);
  };
  if (port.network != Network::infiniband) return 0;
  const auto asked = static_cast<uint16_t>(wanted.value_or(0));
  if (key_at(asked) > kFullMember) return asked;
  if (const auto first = key_at(0); !first || *first > kFullMember) return 0;

  // The lowest key, since ports with the same partitions may list them in different orders.
  std::optional<uint16_t> best;
  uint16_t lowest = UINT16_MAX;
  for (uint16_t index = 1; const auto key = key_at(index); ++index) {
    if (*key <= kFullMember || *key > lowest) continue;
    best = index;
    lowest = *key;
  }
  return best;
}

}  // namespace graylink::verbs

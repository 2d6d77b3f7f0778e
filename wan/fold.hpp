#pragma once

#include <span>

#include "wan/rows.hpp"

namespace graylink::wan {

// The detail that a folded batch has lost. Each level includes those before it.
enum class FoldLevel : uint8_t {
  none,
  no_files,  // files, mounts and programs
  by_hour,   // the slot, within its hour
  by_day,    // the slot, within its day
  no_owners,
};

// One batch with the same bytes between each two sites, and the same claims. It has the id of the
// first, so none of them may have been sent. Transfers are not folded, and must be absent.
Batch fold(std::span<const Batch> batches, FoldLevel level);

// The traffic between sites in a batch.
int64_t bytes_in(const Batch& batch);

size_t rows_in(const Batch& batch);

}  // namespace graylink::wan

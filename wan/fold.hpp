#pragma once

#include <span>

#include "wan/rows.hpp"

namespace graylink::wan {

// How much a folded batch has given up. Each level gives up what the one before did too.
enum class Coarseness : uint8_t {
  none,
  no_files,  // files, mounts and programs
  by_hour,   // the slot, within its hour
  by_day,    // the slot, within its day
  no_owners,
};

// One batch with the same bytes between each two sites, and the same claims. It has the id of the
// first, so none of them may have been sent. Transfers are not folded, and must be absent.
Batch fold(std::span<const Batch> batches, Coarseness level);

// The traffic between sites that a batch tells of.
int64_t bytes_in(const Batch& batch);

size_t rows_in(const Batch& batch);

}  // namespace graylink::wan

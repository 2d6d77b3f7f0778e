#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "core/record.hpp"
#include "service/store/store.hpp"

namespace graylink::service {

constexpr size_t kMaxBatchBytes = size_t{64} << 20;  // once it is gunzipped

// The records of a body, gzipped or not. Unlike a file, it may hold nothing but records, blank
// lines and comments. Throws Refusal.
std::vector<Record> read_batch(std::string_view body);

// Whether a record holds until it is replaced, as a topology does.
bool lasts(const Record& record);

// The records of stored batches, each stamped with its batch's arrival unless it has a time.
void read_stored(std::span<const Batch> batches, const std::function<void(Record)>& visit);

}  // namespace graylink::service

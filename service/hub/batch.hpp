#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "core/records/record.hpp"
#include "service/store/store.hpp"

namespace graylink::service {

// The records of a body, gzipped or not. Unlike a file, it may hold nothing but records, blank
// lines and comments. `text_bytes` gets its size once gunzipped. Throws Refusal.
std::vector<Record> read_batch(std::string_view body, size_t* text_bytes = nullptr);

// Whether a record holds until it is replaced, as a topology does.
bool lasts(const Record& record);

// The records of stored batches, each stamped with its batch's arrival unless it has a time. A
// batch that is damaged is logged and passed over. Returns the times of those.
std::vector<double> read_stored(std::span<const Batch> batches,
                                const std::function<void(Record)>& visit);

}  // namespace graylink::service

#pragma once

#include <optional>
#include <string>

#include "service/store/sqlite.hpp"

namespace graylink::service {

// Deletes a hub's oldest rows, for up to a second, while they take more than `max_bytes` or more
// than 80% of the room: the file and its file system's free space together. The file never shrinks,
// so a disk that something else has filled costs the oldest fifth and no more. Findings, the
// budget's actions and posted topologies stay.
void make_room(const Sqlite& db, const std::string& path, std::optional<int64_t> max_bytes);

}  // namespace graylink::service

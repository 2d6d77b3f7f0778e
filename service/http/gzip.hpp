#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace graylink::service {

bool is_gzip(std::string_view bytes);

// Compresses for speed and not for size.
std::string gzip(std::string_view bytes);

// Nothing if there would be more than `most` bytes. Throws Error if the data is damaged.
std::optional<std::string> gunzip(std::string_view bytes, size_t most);

}  // namespace graylink::service

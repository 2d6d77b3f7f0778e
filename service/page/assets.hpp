#pragma once

#include <span>
#include <string_view>

// The files of web/, which embed.cmake puts into the program.
namespace graylink::service {

struct Asset {
  std::string_view name;
  std::string_view bytes;
  std::string_view sha256;  // in hex
};

// Those that are served, and "all.js": the modules as one, for a page that is a single file.
std::span<const Asset> assets();

}  // namespace graylink::service

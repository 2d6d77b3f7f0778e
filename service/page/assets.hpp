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

// The style sheets are joined as "page.css". The modules are also there as one, "all.js", for a
// page that is a single file.
std::span<const Asset> assets();

}  // namespace graylink::service

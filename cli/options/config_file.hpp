#pragma once

#include <string>
#include <vector>

namespace graylink::cli {

// One option in a service's YAML file. `web: {listen-address: X}` and `web.listen_address: X` both
// have the key "web.listen-address".
struct Setting {
  std::string key;
  std::vector<std::string> values;
  size_t line = 0;
};

std::vector<Setting> read_config_file(const std::string& path);

}  // namespace graylink::cli

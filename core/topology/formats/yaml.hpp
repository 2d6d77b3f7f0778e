#pragma once

#include <string>
#include <string_view>

#include "core/util/document.hpp"
#include "core/util/yaml_file.hpp"

namespace graylink {

// A topology in YAML. A lookup walks a map and the maps merged into it. The total work of all
// lookups is bounded.
class Yaml {
 public:
  explicit Yaml(const Document& document);

  const YAML::Node& root() const { return root_; }

  // The value under a key in any case, also by way of YAML's merge key, or null.
  YAML::Node child(const YAML::Node& map, std::string_view key);

  // Empty for what is not a scalar.
  std::string text(const YAML::Node& node);
  std::string text_at(const YAML::Node& map, std::string_view key) { return text(child(map, key)); }

 private:
  void spend(const YAML::Node& node, size_t cost);

  const Document& document_;
  YAML::Node root_;
  size_t spent_ = 0;
};

}  // namespace graylink

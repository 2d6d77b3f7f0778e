#pragma once

#include <span>
#include <string_view>

#include <yaml-cpp/yaml.h>

#include "core/util/line_reader.hpp"

namespace graylink {

struct YamlFormat {
  size_t most_mib = 1;
  // The top-level keys, in lower case, by which `Sites: ...` is told from a title such as
  // `Ticket: 48213`. With none, every key is the format's.
  std::span<const std::string_view> keys;
  std::string_view remedy;  // for bad syntax
};

// Reads YAML however it was saved, and passes over a title above it and a prompt below. Its aliases
// do not expand far, so a reader may walk and copy all of it. No message quotes the file, which may
// hold secrets.
YAML::Node read_yaml(LineReader& lines, const YamlFormat& format);

// From 1.
size_t line_of(const YAML::Node& node);

}  // namespace graylink

#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/topology/cabling.hpp"

namespace graylink {

// The hosts and switches of several files, each once.
struct Devices {
  std::vector<Cabling::Device> all;             // with `switchness` settled, and so never 0
  std::vector<std::vector<Cabling::Index>> of;  // by file, then by the file's own index
  std::vector<std::string> remarks;

  bool is_switch(Cabling::Index device) const { return all[device].switchness > 0; }
};

// Two files mean one device if they give it the same GUID or name, with or without its domain. One
// that a file cannot name is whichever the earlier files put at the other end of its cables.
Devices identify_devices(std::span<const Cabling> files);

}  // namespace graylink

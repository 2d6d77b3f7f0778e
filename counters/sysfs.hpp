#pragma once

#include "counters/reader.hpp"

// Reads sysfs, or a copy of it. The files that are present decide the layout, never a name.
namespace graylink::counters {

struct DirectoryEntry {
  std::string name;
  uint64_t inode = 0;
};

// In natural order and without hidden entries; empty if it cannot be read.
std::vector<DirectoryEntry> list_directory(const std::string& path);

// The trimmed start of a file; empty if it cannot be read.
std::string read_attribute(const std::string& path);

// Sets the part of `state` that a port's `state`, `phys_state` or `rate` file tells.
void take_port_attribute(std::string_view file, std::string_view text, PortState& state);

// Whether a file in a counters directory is a setting and not a counter.
bool is_setting(std::string_view file);

// A directory with a counter in each file.
std::unique_ptr<Reader> directory_reader(Source source, std::string path);

// `pci` is the device's PCI directory, or empty.
std::unique_ptr<Reader> state_reader(std::string port, std::string pci);

std::unique_ptr<Reader> netdev_reader(std::string path);

}  // namespace graylink::counters

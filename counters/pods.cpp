#include "counters/pods.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include <fmt/core.h>

#include "counters/inventory.hpp"
#include "counters/sysfs.hpp"
#include "counters/words.hpp"

namespace graylink::counters {
namespace {

namespace fs = std::filesystem;

std::string target_of(const std::string& link) {
  std::error_code ignored;
  return fs::read_symlink(link, ignored).filename();
}

// sysfs keeps the folder of a class whose devices have all gone to other namespaces.
bool has_left(const std::string& folder) {
  std::error_code error;
  return fs::is_empty(folder, error) && !error;
}

void add_function(const std::string& sysfs, const std::string& device, Pods& pods) {
  pods.devices.push_back(device);
  for (const Address& address :
       addresses_of(fmt::format("{}/class/infiniband/{}/ports/1", sysfs, device)))
    pods.addresses.push_back(address.ip);
}

// `hidden` holds PCI addresses. A pod may have anything at /sys, so only a real sysfs is read.
void look_in_pods(const std::string& sysfs, std::set<std::string> hidden, Pods& pods) {
  const std::string proc = sysfs + "/../proc/";
  std::set<std::string> searched{"", target_of(proc + "self/ns/net")};
  for (const auto& [pid, inode] : list_directory(proc)) {
    if (hidden.empty()) return;
    const std::string name_space = whole_number(pid) ? target_of(proc + pid + "/ns/net") : "";
    const std::string theirs = proc + pid + "/root/sys";
    const std::string devices = theirs + "/class/infiniband/";
    if (searched.contains(name_space) || is_live(devices) != is_live(sysfs)) continue;
    for (const auto& [device, unused] : list_directory(devices)) {
      searched.insert(name_space);
      if (hidden.erase(target_of(devices + device + "/device")) > 0)
        add_function(theirs, device, pods);
    }
  }
}

void sort_unique(std::vector<std::string>& items) {
  std::ranges::sort(items);
  items.erase(std::ranges::unique(items).begin(), items.end());
}

}  // namespace

Pods find_pods(const std::string& sysfs, const PortIdentity& port) {
  Pods pods;
  const std::string device = sysfs + "/class/infiniband/" + port.device;
  // Pods that share the port through macvlan or ipvlan have their addresses among its own.
  for (const Address& address : addresses_of(fmt::format("{}/ports/{}", device, port.number))) {
    if (is_elsewhere(sysfs, address.interface)) pods.addresses.push_back(address.ip);
  }

  std::vector<std::string> cards;  // a bond has one for each member
  if (port.name == port.device) cards.push_back(device + "/device/");
  for (const std::string& member : port.members) {
    if (port.members.size() > 1) cards.push_back(sysfs + "/class/net/" + member + "/device/");
  }
  std::set<std::string> hidden;
  for (const std::string& card : cards) {
    for (const auto& [name, inode] : list_directory(card)) {
      if (!matches("virtfn#", name)) continue;
      const std::string function = card + name;
      if (has_left(function + "/infiniband")) hidden.insert(target_of(function));
      if (!has_left(function + "/net")) continue;
      for (const auto& [own, unused] : list_directory(function + "/infiniband"))
        add_function(sysfs, own, pods);
    }
  }
  if (!hidden.empty()) look_in_pods(sysfs, std::move(hidden), pods);
  sort_unique(pods.devices);
  sort_unique(pods.addresses);
  return pods;
}

bool has_virtual_functions(const std::string& sysfs) {
  const std::string devices = sysfs + "/class/infiniband/";
  return std::ranges::any_of(list_directory(devices), [&](const DirectoryEntry& device) {
    return whole_number(read_attribute(devices + device.name + "/device/sriov_numvfs")) > 0U;
  });
}

}  // namespace graylink::counters

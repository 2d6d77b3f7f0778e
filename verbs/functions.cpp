#include "verbs/functions.hpp"

#include <array>
#include <filesystem>
#include <fstream>
#include <memory>

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>

namespace graylink::verbs {

bool is_for_a_pod(const std::string& device_path) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (device_path.empty() || !fs::exists(device_path + "/device/physfn", error)) return false;
  // sysfs shows the folder, and in it only this namespace's interfaces. InfiniBand may have none.
  fs::directory_iterator interface(device_path + "/device/net", error);
  if (error) return false;
  std::string link_layer;
  std::ifstream(device_path + "/ports/1/link_layer") >> link_layer;
  for (; interface != fs::directory_iterator(); interface.increment(error)) {
    std::string state;
    std::ifstream(interface->path() / "operstate") >> state;
    if (state != "down" || link_layer == "InfiniBand") return false;
  }
  return true;
}

bool is_on_bond(const std::string& device, const std::string& interface) {
  namespace fs = std::filesystem;
  if (device.find("_bond_") != std::string::npos) return true;
  if (interface.empty()) return false;
  const fs::path folder = "/sys/class/net/" + interface;
  std::error_code error;
  if (fs::exists(folder / "bonding", error)) return true;
  for (fs::directory_iterator it(folder, error); it != fs::directory_iterator();
       it.increment(error)) {
    if (it->path().filename().string().starts_with("lower_") &&
        fs::exists(it->path() / "bonding", error))
      return true;
  }
  return false;
}

bool is_own_address(const std::string& ip) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return true;  // a sandbox may forbid asking
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> list(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr) continue;
    const socklen_t size =
        entry->ifa_addr->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    std::array<char, NI_MAXHOST> text{};
    if (getnameinfo(entry->ifa_addr, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) ==
            0 &&
        ip == text.data()) {
      return true;
    }
  }
  return false;
}

}  // namespace graylink::verbs

#pragma once

#include <chrono>
#include <map>
#include <set>
#include <span>
#include <string>

#include "base/fd.hpp"

namespace graylink::service {

// A neighbour's LLDP frame, as `lldpctl -f keyvalue` would print it.
struct LldpAdvert {
  std::string lines;
  std::chrono::seconds lifetime{0};
};
LldpAdvert read_lldp_frame(std::span<const uint8_t> frame, const std::string& interface);

// Hears the switches' LLDP frames itself, which takes CAP_NET_RAW. It sends none.
class LldpListener {
 public:
  static bool is_allowed();

  LldpListener();  // throws OsError

  // Has the interface's NIC pass the frames on.
  void join(const std::string& interface);

  // The neighbours that have not expired.
  std::string read(std::chrono::steady_clock::time_point now);

 private:
  struct Heard {
    std::string lines;
    std::chrono::steady_clock::time_point expires;
  };

  Fd socket_;
  std::set<unsigned> joined_;
  std::map<int, Heard> heard_;  // by interface
};

}  // namespace graylink::service

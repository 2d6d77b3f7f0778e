#include "core/topology/names.hpp"

#include <algorithm>
#include <array>

#include "core/topology/cabling.hpp"
#include "core/util/document.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

using Words = std::initializer_list<std::string_view>;

// A short word must stand alone, or "tor" would be found in "storage".
bool mentions(const std::vector<std::string>& words, Words wanted) {
  return std::ranges::any_of(words, [&](const std::string& word) {
    return std::ranges::any_of(wanted, [&](std::string_view part) {
      return part.size() < 4 ? word == part : contains(word, part);
    });
  });
}

bool starts_with_any(std::string_view text, Words prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view p) { return text.starts_with(p); });
}

bool is_number(std::string_view word) {
  return word.find_first_not_of("0123456789") == std::string_view::npos;
}

}  // namespace

std::string short_name(std::string_view name) {
  std::string key = name_key(name);
  return canonical_ip(key) ? key : key.substr(0, key.find('.'));
}

int switchness_of_name(std::string_view name) {
  const std::vector<std::string> words = words_of(short_name(name));
  // gpu-leaf1 is a switch, and so is core1, but core-node1 is not.
  if (mentions(words, {"leaf", "spine", "switch", "router", "tor", "sw", "ibsw", "isw"})) {
    return Cabling::kLikely;
  }
  if (mentions(words, {"host", "server", "node", "client", "compute", "worker", "storage", "login",
                       "gpu", "dgx", "hgx", "srv", "cn", "pc", "vm"})) {
    return -Cabling::kLikely;
  }
  if (mentions(words, {"core", "border", "exit", "fabric", "agg", "rtr", "lf", "sp"})) {
    return Cabling::kLikely;
  }
  return 0;
}

int switchness_of_port(std::string_view port) {
  const std::vector<std::string> words = words_of(port);
  if (words.size() < 2) return 0;
  const std::string& first = words.front();
  if (is_one_of(first, {"swp", "xe", "et", "ge", "etp", "gi", "te", "hu"}) ||
      contains(first, "ethernet") || contains(first, "gig") ||
      (is_one_of(first, {"e", "eth"}) && words.size() > 2 && !contains(port, "."))) {
    return Cabling::kLikely + 1;
  }
  const bool of_a_host = is_one_of(first, {"eno", "enp", "ens", "enx", "hca", "nic", "ibs"});
  return of_a_host || is_rdma_device(port) ? -Cabling::kLikely - 1 : 0;
}

bool is_rdma_device(std::string_view name) {
  return starts_with_any(lower(name), {"mlx4_", "mlx5_", "bnxt_re", "irdma", "ionic_", "hfi1_",
                                       "efa_", "rxe", "roce", "rdmap", "ibp"});
}

PortKey::PortKey(std::string_view port) {
  if (port.size() == 17 && std::ranges::count(port, ':') == 5) {
    scheme = "mac";
    number = lower(port);
    return;
  }
  for (const std::string& word : words_of(port)) {
    if (scheme.empty() && number.empty() && !is_number(word)) {
      scheme = word;
    } else {
      number += word.substr(std::min(word.find_first_not_of('0'), word.size() - 1)) + "/";
    }
  }
  // On SONiC, eth0 is the management port and Ethernet0 is another.
  if (is_one_of(scheme, {"e", "et", "ethernet"}) || (scheme == "eth" && number != "0/")) {
    scheme = "e";
  } else if (is_one_of(scheme, {"p", "port"})) {
    scheme.clear();
  } else if (contains(scheme, "gig")) {
    scheme.resize(2);  // Gi, Te and Hu, as Cisco shortens them
  }
  if (empty()) scheme = port;
}

std::string scheme_of_nic(std::string_view name) {
  const std::string device = lower(name.substr(name.find('/') + 1));
  return device.starts_with("eth") ? "eth" : PortKey(device).scheme;
}

}  // namespace graylink

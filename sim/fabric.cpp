#include "sim/fabric.hpp"

#include <algorithm>

#include <absl/strings/numbers.h>

#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "sim/rng.hpp"

namespace graylink::sim {
namespace {

constexpr double kUsPerMetre = 0.005;
constexpr double kFullGbps = 400;
constexpr size_t kRails = 8;
constexpr size_t kHalfRadix = 32;  // of the 64-port switches of the rail fabrics
constexpr size_t kGroupNics = kRails * kHalfRadix;
constexpr size_t kPodNics = kHalfRadix * kHalfRadix;
constexpr size_t kMaxRadix = 2048;
constexpr size_t kMaxSwitchCables = 1'000'000;

using Nodes = std::vector<NodeId>;

class Builder {
 public:
  Builder(const FabricSpec& spec, uint64_t seed) : spec_(spec), rng_(seed, Stream::fabric) {}

  Fabric build() && {
    const std::string shape = name_key(spec_.shape);
    const std::string kind = shape.substr(0, shape.find(':'));
    const std::string size = shape.substr(std::min(kind.size() + 1, shape.size()));
    if (kind == "leaf-spine") {
      const size_t cross = std::min(size.find('x'), size.size());
      const size_t leaves = number(size.substr(0, cross), "leaves", 2, 512, 1);
      const std::string spines = size.substr(std::min(cross + 1, size.size()));
      leaf_spine(leaves, number(spines, "spines", 1, 128, 1));
    } else if (kind == "rails" || kind == "planes") {
      rails(number(size, "NICs", 2 * kGroupNics, 16 * kPodNics, kGroupNics), kind == "planes");
    } else if (kind == "fat-tree") {
      fat_tree(number(size, "k", 4, 64, 2));
    } else if (kind == "clos") {
      clos(number(size, "NICs", 2 * kPodNics, FabricSpec::kMaxNics, kPodNics));
    } else {
      throw Error(
          "there is no fabric {}; give leaf-spine:32x16, rails:1024, planes:1024, fat-tree:10 or "
          "clos:32768, with any size",
          quote(spec_.shape));
    }
    return std::move(fabric_);
  }

 private:
  struct Device {
    double gbps = kFullGbps;
    double forwarding_us = 0;
    size_t ports = 0;
  };

  size_t number(const std::string& text, std::string_view what, size_t least, size_t most,
                size_t step) const {
    size_t value = 0;
    if (!absl::SimpleAtoi(text, &value) || value < least || value > most || value % step != 0) {
      throw Error("the fabric cannot be {}; give {} from {} to {}{}", quote(spec_.shape), what,
                  least, most, step > 1 ? fmt::format(", in steps of {}", step) : "");
    }
    return value;
  }

  size_t nics_per_leaf(size_t usual) const {
    return spec_.nics_per_leaf > 0 ? spec_.nics_per_leaf : usual;
  }

  void leaf_spine(size_t leaf_count, size_t spine_count) {
    const Nodes leaves = add_leaves(leaf_count, nics_per_leaf(std::max<size_t>(4, spine_count)), 1);
    join(leaves, add_switches("spine", spine_count), 50);
  }

  void rails(size_t nics, bool apart) {
    const Nodes leaves = add_leaves(nics / kHalfRadix, kHalfRadix, kRails);
    if (!apart) {
      join(leaves, add_switches("spine", kHalfRadix / 2), 50);
      return;
    }
    const Nodes spines = add_switches("spine", kRails * kRails);
    for (size_t rail = 0; rail < kRails; ++rail) {
      join(every(leaves, rail, kRails), every(spines, rail, kRails), 50);
    }
  }

  void fat_tree(size_t k) { three_tiers(add_leaves(k * k / 2, nics_per_leaf(k / 2), 1), k / 2); }

  void clos(size_t nics) {
    three_tiers(add_leaves(nics / kHalfRadix, kHalfRadix, kRails), kHalfRadix);
  }

  // Pods of `width` leaves and as many spines, under `width` planes of `width` cores.
  void three_tiers(const Nodes& leaves, size_t width) {
    const Nodes spines = add_switches("spine", leaves.size());
    const Nodes cores = add_switches("core", width * width);
    for (size_t first = 0; first < leaves.size(); first += width) {
      join(std::span(leaves).subspan(first, width), std::span(spines).subspan(first, width), 30);
    }
    for (size_t plane = 0; plane < width; ++plane) {
      join(every(spines, plane, width), std::span(cores).subspan(plane * width, width), 100);
    }
  }

  static Nodes every(const Nodes& nodes, size_t first, size_t step) {
    Nodes chosen;
    for (size_t i = first; i < nodes.size(); i += step) chosen.push_back(nodes[i]);
    return chosen;
  }

  // The switches of a tier are one model, with small differences between them.
  Nodes add_switches(std::string_view tier, size_t count) {
    const double model_us = rng_.uniform(0.7, 1.2);
    Nodes added(count);
    for (size_t i = 0; i < count; ++i) {
      added[i] = fabric_.topology.add_node(
          {.kind = Node::Kind::network_switch, .name = fmt::format("{}{}", tier, i + 1)});
      const double gbps = spec_.mixed_speeds ? rng_.pick(std::array{100, 200, 400, 400}) : 400;
      devices_.push_back({gbps, model_us * rng_.uniform(0.95, 1.05)});
      fabric_.host_of.push_back(0);
      fabric_.switches.push_back(added[i]);
    }
    return added;
  }

  // Each run of `rails` leaves serves `nics_each` hosts, with one NIC on each of those leaves.
  Nodes add_leaves(size_t count, size_t nics_each, size_t rails) {
    Nodes leaves = add_switches("leaf", count);
    for (size_t index = 0; index < count / rails * nics_each; ++index) {
      Host& host = fabric_.hosts.emplace_back(Host{fmt::format("gpu{}", index + 1)});
      for (size_t rail = 0; rail < rails; ++rail) {
        const size_t n = fabric_.nics.size() + 1;
        const NodeId nic = fabric_.topology.add_node(
            {.name = fmt::format("{}/nic{}", host.name, rail),
             .host = host.name,
             .addresses = {fmt::format("10.{}.{}.{}", n >> 16, n >> 8 & 255, n & 255)}});
        devices_.emplace_back();
        fabric_.host_of.push_back(static_cast<uint32_t>(index));
        fabric_.nics.push_back(nic);
        host.nics.push_back(nic);
        add_cable(nic, leaves[index / nics_each * rails + rail], rng_.uniform(1, 5), true);
      }
    }
    return leaves;
  }

  // Joins each lower switch to each upper one. Every switch keeps more than half of those cables.
  void join(std::span<const NodeId> lower, std::span<const NodeId> upper, double most_m) {
    const size_t each = spec_.parallel;
    if (std::max(lower.size(), upper.size()) * each > kMaxRadix ||
        fabric_.lines.size() / 2 > kMaxSwitchCables) {
      throw Error("{} with {} parallel cables is too large; give fewer", quote(spec_.shape), each);
    }
    std::vector<size_t> gone_above(upper.size());
    for (const NodeId low : lower) {
      size_t gone_below = 0;
      for (size_t i = 0; i < upper.size() * each; ++i) {
        size_t& gone = gone_above[i / each];
        const bool missing = rng_.chance(spec_.missing) &&
                             2 * (gone_below + 1) < upper.size() * each &&
                             2 * (gone + 1) < lower.size() * each;
        gone_below += missing ? 1 : 0;
        gone += missing ? 1 : 0;
        if (!missing || rng_.chance(0.5)) add_cable(low, upper[i / each], length(most_m), !missing);
      }
    }
  }

  double length(double most_m) {
    const bool far = spec_.longest_m > most_m && rng_.chance(0.1);
    return far ? rng_.uniform(most_m, spec_.longest_m) : rng_.uniform(3, most_m);
  }

  void add_cable(NodeId a, NodeId b, double metres, bool plugged) {
    const auto port = [&](NodeId node) {
      return Port{node, fabric_.is_nic(node) ? "" : fmt::format("swp{}", ++devices_[node].ports)};
    };
    fabric_.topology.add_cable(port(a), port(b));
    const double gbps = std::min(devices_[a].gbps, devices_[b].gbps);
    for (const NodeId far_end : {b, a}) {
      fabric_.lines.push_back(
          {.gbps = static_cast<float>(gbps),
           .fixed_us = static_cast<float>(metres * kUsPerMetre + devices_[far_end].forwarding_us),
           .loss = static_cast<float>(rng_.uniform(0, spec_.background_loss)),
           .busy = static_cast<float>(rng_.log_uniform(0.01, 0.25)),
           .wait_us =
               static_cast<float>(serialisation_us(kSizes[1], gbps) * rng_.log_uniform(2, 16)),
           .plugged = plugged});
    }
  }

  const FabricSpec& spec_;
  Rng rng_;
  Fabric fabric_;
  std::vector<Device> devices_;  // by NodeId
};

}  // namespace

Fabric build_fabric(const FabricSpec& spec, uint64_t seed) {
  return Builder(spec, seed).build();
}

}  // namespace graylink::sim

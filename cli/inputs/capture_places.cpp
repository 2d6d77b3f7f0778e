#include "cli/inputs/capture_places.hpp"

#include <algorithm>
#include <filesystem>

#include "base/log.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink::cli {
namespace {

xdp::Place resolve(const std::string& name, const Topology& topology) {
  if (const auto address = xdp::parse_address(name)) return {*address};
  xdp::Place place;
  bool is_switch = name == "fabric";
  for (const Node& node : topology.nodes()) {
    if (name_key(node.name) != name_key(name) && name_key(node.host) != name_key(name)) continue;
    is_switch = !node.is_nic();
    for (const std::string& text : node.addresses) {
      const auto address = xdp::parse_address(text);
      if (address && node.is_nic()) place.push_back(*address);
    }
  }
  if (name.empty() || (place.empty() && !is_switch)) {
    throw Error(
        "--captured-at: no address is known for {}; give an address, `fabric`, or a name that has "
        "one in a topology",
        quote(name));
  }
  return place;
}

bool is_named(const xdp::Traffic& traffic, const std::string& file) {
  const std::filesystem::path path(traffic.source);
  return file == "-"
             ? traffic.source == "standard input"
             : path.filename() == file ||
                   path.lexically_normal() == std::filesystem::path(file).lexically_normal();
}

bool has_flows_of(const xdp::Traffic& traffic, const xdp::Place& place) {
  return std::ranges::any_of(traffic.flows, [&](const xdp::FlowSummary& flow) {
    return std::ranges::count(place, flow.key.src) + std::ranges::count(place, flow.key.dst) > 0;
  });
}

}  // namespace

Option CapturePlaces::option() {
  return {"--captured-at", "[FILE=]PLACE",
          "Where a capture was taken: a NIC's address or name, or `fabric` for between switches; "
          "by default its traffic tells",
          &statements_};
}

std::vector<xdp::CapturePoint> CapturePlaces::locate(std::span<const xdp::Traffic> sources,
                                                     const Topology& topology) const {
  std::vector<std::optional<xdp::Place>> stated(sources.size());
  for (const std::string& statement : statements_) {
    const size_t equals = statement.rfind('=');
    const bool is_for_all = equals == std::string::npos;
    const xdp::Place place =
        resolve(is_for_all ? statement : statement.substr(equals + 1), topology);
    bool applies = false;
    for (size_t i = 0; i < sources.size(); ++i) {
      if (!is_for_all && !is_named(sources[i], statement.substr(0, equals))) continue;
      applies = true;
      xdp::Place known = stated[i].value_or(xdp::Place{});
      known.insert(known.end(), place.begin(), place.end());
      stated[i] = std::move(known);
      if (!place.empty() && !sources[i].flows.empty() && !has_flows_of(sources[i], place)) {
        log::warn("{} has no RoCE to or from {}; check --captured-at", sources[i].source,
                  xdp::to_string(place.front()));
      }
    }
    if (!applies) {
      throw Error("--captured-at {} matches no capture; write FILE=PLACE with one of the files",
                  quote(statement));
    }
  }

  std::vector<xdp::CapturePoint> points;
  points.reserve(sources.size());
  for (size_t i = 0; i < sources.size(); ++i) points.emplace_back(sources[i], stated[i]);
  return points;
}

}  // namespace graylink::cli

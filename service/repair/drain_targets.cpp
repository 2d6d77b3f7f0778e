#include "service/repair/drain_targets.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/time/clock.h>
#include <fmt/format.h>

#include "base/command_output.hpp"
#include "core/topology/names.hpp"
#include "core/util/error.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/text.hpp"
#include "service/http/access.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;
using enum ActResult::Outcome;

constexpr auto kActTimeout = 30s;
constexpr std::string_view kSlurmMark = "graylink: ";
constexpr const char* kTaint = "graylink/fabric-fault";
constexpr const char* kCondition = "FabricFault";

// A scheduler may know a host by its short name. Slurm takes gpu[1-9], a,b and ALL for many nodes.
std::vector<std::string> node_names(const std::string& host) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_';
  };
  if (host.empty() || !absl::ascii_isalnum(host.front()) || !std::ranges::all_of(host, is_plain) ||
      short_name(host) == "all")
    return {};
  if (short_name(host) == host) return {host};
  return {host, short_name(host)};
}

ActResult run_to_act(const std::vector<std::string>& command) {
  const std::string line = fmt::format("`{}`", fmt::join(command, " "));
  if (output_of(command, kActTimeout)) return {done, line};
  return {failed, line + " failed or took 30 s; run it as the hub's user to see why"};
}

// The value of a field in what `scontrol show` prints, to the end of its line.
std::string_view scontrol_field(std::string_view shown, std::string_view name) {
  const size_t at = shown.find(fmt::format("\n   {}=", name));
  if (at == std::string_view::npos) return "";
  shown.remove_prefix(at + name.size() + 5);
  return shown.substr(0, shown.find('\n'));
}

ActResult patch_node(HttpClient& client, const std::string& path, const Json& node,
                     const std::string& reason) {
  const Json spec = node.value("spec", Json::object());
  Json taints = Json::array();
  for (const Json& taint : spec.value("taints", Json::array())) {
    if (taint.value("key", "") != kTaint) taints.push_back(taint);
  }
  Json condition = {{"type", kCondition}, {"$patch", "delete"}};
  if (!reason.empty()) {
    taints.push_back({{"key", kTaint}, {"effect", "NoSchedule"}});
    const std::string now =
        absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::Now(), absl::UTCTimeZone());
    condition = {{"type", kCondition}, {"status", "True"},          {"reason", "GraylinkFinding"},
                 {"message", reason},  {"lastTransitionTime", now}, {"lastHeartbeatTime", now}};
  }
  // Taints are replaced as one list, so the version guards those that others have added since.
  const Json version = {{"resourceVersion", node.at("metadata").at("resourceVersion")}};
  const std::array patches{
      std::pair{path, Json{{"metadata", version}, {"spec", {{"taints", taints}}}}},
      std::pair{path + "/status", Json{{"status", {{"conditions", Json::array({condition})}}}}}};
  for (const auto& [target, patch] : patches) {
    const HttpResponse response = client.send(
        "PATCH", target, dump(patch), {{"Content-Type", "application/strategic-merge-patch+json"}});
    if (response.status != 200) throw Error("it answered {} to PATCH {}", response.status, target);
  }
  return {done, fmt::format("{} the taint {} and the condition {}",
                            reason.empty() ? "cleared" : "set", kTaint, kCondition)};
}

}  // namespace

ActResult set_slurm_node(const std::string& host, const std::string& reason) {
  for (const std::string& name : node_names(host)) {
    const auto shown = output_of({"scontrol", "show", "node", name}, kActTimeout);
    if (!shown || !shown->starts_with(fmt::format("NodeName={} ", name))) continue;
    std::string_view state = scontrol_field(*shown, "State");
    state = state.substr(0, state.find(' '));
    const std::string_view why = scontrol_field(*shown, "Reason");
    const bool is_ours = why.starts_with(kSlurmMark);
    const bool is_out = std::ranges::any_of(
        std::array{"DRAIN", "DOWN", "FAIL"},
        [&](const char* it) { return state.find(it) != std::string_view::npos && !why.empty(); });
    if (is_out && !is_ours) return {left_alone, fmt::format("it is {} for {}", state, quote(why))};
    if (reason.empty() && !is_ours) return {left_alone, "someone has resumed it"};
    if (reason.empty())
      return run_to_act({"scontrol", "update", "NodeName=" + name, "State=UNDRAIN"});
    return run_to_act({"scontrol", "update", "NodeName=" + name, "State=DRAIN",
                       fmt::format("Reason={}{}", kSlurmMark, printable(reason))});
  }
  if (node_names(host).empty()) return {left_alone, "this is not the name of one node"};
  if (!output_of({"scontrol", "show", "config"}, kActTimeout))
    return {failed, "`scontrol show config` failed; run it as the hub's user to see why"};
  return {left_alone, "Slurm has no such node"};
}

ActResult set_kubernetes_node(const ActSettings& settings, const std::string& host,
                              const std::string& reason) {
  const Url url = settings.kubernetes.value_or(Url{});
  try {
    // A service account's token is replaced from time to time.
    const std::string& file = settings.kubernetes_token_file;
    HttpClient client(url, {file.empty() ? "" : read_token(file),
                            {.authority = settings.kubernetes_authority},
                            kActTimeout,
                            HttpClient::PlainToken::is_refused});
    for (const std::string& name : node_names(absl::AsciiStrToLower(host))) {
      const std::string path =
          url.path.substr(0, url.path.find_last_not_of('/') + 1) + "/api/v1/nodes/" + name;
      const HttpResponse node = client.get(path);
      if (node.status == 200) return patch_node(client, path, Json::parse(node.body), reason);
      if (node.status != 404) throw Error("it answered {} to GET {}", node.status, path);
    }
    return {left_alone, "Kubernetes has no such node"};
  } catch (const std::exception& error) {
    return {failed, fmt::format("{}: {}; the token needs get and patch on nodes and nodes/status",
                                url.origin(), error.what())};
  }
}

ActResult set_switch_port(const std::string& program, const Cable& cable, bool drains) {
  return run_to_act({program, drains ? "drain" : "resume", cable.a.node, cable.a.port, cable.b.node,
                     cable.b.port});
}

}  // namespace graylink::service

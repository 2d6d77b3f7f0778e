#include "cli/commands/bundle.hpp"

#include <sys/resource.h>
#include <sys/utsname.h>

#include "counters/sysfs.hpp"

namespace graylink::cli {
namespace {

namespace fs = std::filesystem;
using Names = std::initializer_list<const char*>;

constexpr int kBundleVersion = 1;

// A driver may refuse to give a value, which is then left out.
void add_file(Json& json, const std::string& name, const fs::path& path) {
  set_known(json, name.c_str(), counters::read_attribute(path));
}

Json files_in(const fs::path& folder, Names names) {
  Json json = Json::object();
  for (const char* name : names) add_file(json, name, folder / name);
  return json;
}

Json all_files_in(const fs::path& folder) {
  Json json = Json::object();
  for (const auto& file : counters::list_directory(folder))
    add_file(json, file.name, folder / file.name);
  return json;
}

Json describe_device(const fs::path& device) {
  Json json = files_in(
      device, {"node_type", "fw_ver", "hca_type", "board_id", "device/vendor", "device/device",
               "device/numa_node", "device/current_link_speed", "device/current_link_width",
               "device/max_link_speed", "device/max_link_width"});
  std::error_code absent;
  json["driver"] = fs::read_symlink(device / "device/driver", absent).filename().string();
  for (const auto& entry : counters::list_directory(device / "ports")) {
    const fs::path port = device / "ports" / entry.name;
    Json described = files_in(port, {"link_layer", "state", "phys_state", "rate", "cap_mask"});
    for (const char* folder : {"gid_attrs/types", "counters", "hw_counters"})
      described[folder] = all_files_in(port / folder);
    json["ports"][entry.name] = std::move(described);
  }
  return json;
}

bool is_rdma_module(std::string_view name) {
  return std::ranges::any_of(
      Names{"ib_", "rdma", "mlx", "irdma", "bnxt_re", "efa", "hns_roce", "erdma", "nvidia_peermem"},
      [&](const char* start) { return name.starts_with(start); });
}

}  // namespace

Json describe_host(const fs::path& sysfs) {
  utsname system{};
  uname(&system);
  rlimit locked{};
  getrlimit(RLIMIT_MEMLOCK, &locked);
  Json json = {{"version", kBundleVersion},
               {"graylink", GRAYLINK_VERSION},
               {"kernel", &system.release[0]},
               {"machine", &system.machine[0]},
               {"memlock_bytes", locked.rlim_cur == RLIM_INFINITY ? Json() : Json(locked.rlim_cur)},
               {"devices", Json::object()},
               {"modules", Json::object()}};
  add_file(json, "lockdown", sysfs / "kernel/security/lockdown");
  const fs::path devices = sysfs / "class/infiniband";
  for (const auto& device : counters::list_directory(devices))
    json["devices"][device.name] = describe_device(devices / device.name);
  for (const auto& [name, inode] : counters::list_directory(sysfs / "module")) {
    if (!is_rdma_module(name)) continue;
    Json described = files_in(sysfs / "module" / name, {"version", "srcversion", "taint"});
    described["btf"] = fs::exists(sysfs / "kernel/btf" / name);
    json["modules"][name] = std::move(described);
  }
  return json;
}

}  // namespace graylink::cli

#include "core/topology/merge/devices.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "core/topology/names.hpp"
#include "core/util/document.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

using Index = Cabling::Index;

bool is_stated(int switchness) {
  return std::abs(switchness) == Cabling::kStated;
}

class Identifier {
 public:
  explicit Identifier(std::span<const Cabling> files) : files_(files) {
    for (const Cabling& file : files) {
      for (const Cabling::Device& device : file.devices) {
        has_guesses_ = has_guesses_ || device.name_is_a_guess;
        if (!device.name_is_a_guess && !device.chassis.empty()) {
          name_of_chassis_.try_emplace(device.chassis, device.name);
        }
      }
      learn_domains(file);
    }
  }

  Devices identify() && {
    for (const Cabling& file : files_) add_file(file);
    return std::move(devices_);
  }

 private:
  // gpu1 is gpu1.a.example, unless there is also a gpu1.b.example or one list has both.
  void learn_domains(const Cabling& file) {
    std::vector<std::string> shortened;
    for (const Cabling::Device& device : file.devices) {
      const size_t dot = device.name.find('.');
      if (dot == std::string::npos || Scanner(device.name.substr(dot + 1)).whole()) continue;
      const auto [entry, is_new] =
          full_name_.try_emplace(short_name(device.name), lower(device.name));
      if (entry->second != lower(device.name)) entry->second.clear();
      shortened.push_back(entry->first);
    }
    if (shortened.empty() || file.basis != Cabling::Basis::native) return;
    std::ranges::sort(shortened);
    for (const Cabling::Device& device : file.devices) {
      if (std::ranges::binary_search(shortened, lower(device.name))) {
        full_name_[lower(device.name)].clear();
      }
    }
  }

  std::string key_of(std::string_view name) const {
    const std::string key = name_key(name);
    const auto full = full_name_.find(key);
    return full == full_name_.end() || full->second.empty() ? key : full->second;
  }

  static Index look_up(const std::unordered_map<std::string, Index>& map, const std::string& key) {
    const auto found = map.find(key);
    return found == map.end() ? kNoIndex : found->second;
  }

  Index find(const Cabling::Device& device) const {
    const Index by_guid = look_up(by_guid_, device.guid);
    return by_guid != kNoIndex ? by_guid : look_up(by_name_, key_of(device.name));
  }

  void add_file(const Cabling& file) {
    std::vector<Index>& ids = devices_.of.emplace_back(file.devices.size(), kNoIndex);
    for (Index i = 0; i < ids.size(); ++i) {
      Cabling::Device device = file.devices[i];
      if (device.name_is_a_guess) improve_guess(device);
      const Index known = find(device);
      if (known != kNoIndex || !device.name_is_a_guess)
        ids[i] = add(file, std::move(device), known);
    }
    // Hosts identify leaves, leaves identify spines, and spines the tier above.
    for (int round = 0; has_guesses_ && round < 3; ++round) place_by_cables(file, ids);
    for (Index i = 0; i < ids.size(); ++i) {
      if (ids[i] != kNoIndex) continue;
      ids[i] = add(file, file.devices[i], kNoIndex);
      remark_on_guess(file, file.devices[i], file.devices[i].name);
    }
    for (size_t i = 0; has_guesses_ && i < file.cables.size(); ++i) {
      const auto& [a, b, rate, possible] = file.cables[i];
      learn_peer(ids[a.device], port_id_of(file, a), ids[b.device]);
      learn_peer(ids[b.device], port_id_of(file, b), ids[a.device]);
    }
  }

  // A NIC's name identifies it better than its port number, which is nearly always 1.
  static std::string port_id_of(const Cabling& file, const Cabling::End& end) {
    if (!end.nic) return PortKey(end.port).text();
    const std::string& name = file.nics[*end.nic].name;
    return PortKey(name.substr(name.find('/') + 1)).text();
  }

  void learn_peer(Index device, const std::string& socket, Index peer) {
    peer_.try_emplace({device, socket}, peer);
    Index& only = only_peer_.try_emplace(device, peer).first->second;
    if (only != peer) only = kNoIndex;
  }

  // If an InfiniBand host is cabled to only one switch, that is the peer, whatever the adapter's
  // name.
  Index peer_at(const Cabling& file, const Cabling::End& end, Index device) const {
    const auto peer = peer_.find({device, port_id_of(file, end)});
    if (peer != peer_.end()) return peer->second;
    const auto only = only_peer_.find(device);
    return end.nic && only != only_peer_.end() ? only->second : kNoIndex;
  }

  // Another file may know the chassis ID, or a suffix of this name: dump_spine1 is spine1.
  void improve_guess(Cabling::Device& device) const {
    if (const auto named = name_of_chassis_.find(device.chassis); named != name_of_chassis_.end()) {
      device.name = named->second;
      device.name_is_a_guess = false;
      return;
    }
    if (device.survey != Cabling::Survey::switches) return;
    for (std::string_view rest = device.name; !rest.empty(); take_until(rest, "_")) {
      if (!by_name_.contains(key_of(rest))) continue;
      device.name = std::string(rest);
      return;
    }
  }

  void place_by_cables(const Cabling& file, std::vector<Index>& ids) {
    std::map<Index, std::map<Index, size_t>> votes;
    for (const Cabling::Cable& cable : file.cables) {
      for (const auto& [own, far] : {std::pair{&cable.a, &cable.b}, {&cable.b, &cable.a}}) {
        if (ids[own->device] != kNoIndex || far->port.empty()) continue;
        const Index peer = peer_at(file, *far, ids[far->device]);
        if (peer != kNoIndex) ++votes[own->device][peer];
      }
    }
    for (const auto& [index, counts] : votes) {
      size_t total = 0;
      for (const auto& [candidate, count] : counts) total += count;
      const auto& [best, count] = *std::ranges::max_element(
          counts, [](const auto& x, const auto& y) { return x.second < y.second; });
      const Cabling::Device& device = file.devices[index];
      // A host has many adapters, each of which InfiniBand lists on its own.
      const bool is_taken = device.switchness >= 0 && std::ranges::find(ids, best) != ids.end();
      if (2 * count <= total || is_taken || contradicts(devices_.all[best], device)) continue;
      ids[index] = add(file, device, best);
      remark_on_guess(file, device, devices_.all[best].name);
    }
  }

  void remark_on_guess(const Cabling& file, const Cabling::Device& device, std::string_view name) {
    const bool is_plain = device.name == name && words_of(name).size() > 1 && !contains(name, "_");
    if (device.survey != Cabling::Survey::switches || is_plain) return;
    devices_.remarks.push_back(fmt::format(
        "{} does not say where it was taken, so that is taken to be {}; give it as HOST={} to "
        "name another.",
        file.file, quote(name), file.file));
  }

  static bool contradicts(const Cabling::Device& a, const Cabling::Device& b) {
    return is_stated(a.switchness) && a.switchness == -b.switchness;
  }

  Index add(const Cabling& file, Cabling::Device device, Index known) {
    const bool is_seen = file.basis == Cabling::Basis::seen;
    // A declared switch may have been replaced, but two observed GUIDs are two switches.
    if (known != kNoIndex && is_seen && guid_was_seen_[known] && !device.guid.empty() &&
        devices_.all[known].guid != device.guid) {
      device.name += "-" + device.guid;
      known = kNoIndex;
    }
    if (known == kNoIndex) {
      known = static_cast<Index>(devices_.all.size());
      devices_.all.push_back({.name = device.name, .name_is_a_guess = device.name_is_a_guess});
      guid_was_seen_.push_back(false);
    }
    Cabling::Device& merged = devices_.all[known];
    if (contradicts(merged, device)) {
      throw Error("{}: {} is a {} here and not in another file; rename one of them", file.file,
                  quote(device.name), device.switchness > 0 ? "switch" : "host");
    }
    if (merged.name_is_a_guess && !device.name_is_a_guess && !device.guid.empty()) {
      merged.name = device.name;
    }
    by_name_.try_emplace(key_of(device.name), known);
    if (std::abs(device.switchness) > std::abs(merged.switchness)) {
      merged.switchness = device.switchness;
    }
    if (!device.guid.empty()) {
      merged.guid = device.guid;
      by_guid_.try_emplace(device.guid, known);
      guid_was_seen_[known] = guid_was_seen_[known] || is_seen;
    }
    merged.addresses.insert(merged.addresses.end(), device.addresses.begin(),
                            device.addresses.end());
    merged.survey = std::max(merged.survey, device.survey);
    return known;
  }

  std::span<const Cabling> files_;
  Devices devices_;
  bool has_guesses_ = false;
  std::vector<bool> guid_was_seen_;
  std::unordered_map<std::string, std::string> full_name_;  // by short name; empty if several
  std::unordered_map<std::string, std::string> name_of_chassis_;
  std::unordered_map<std::string, Index> by_name_;
  std::unordered_map<std::string, Index> by_guid_;
  std::map<std::pair<Index, std::string>, Index> peer_;  // by device and port
  std::unordered_map<Index, Index> only_peer_;
};

// Linux numbers its interfaces eth0, eth1 and, on a VLAN, eth1.100, which few switches do.
bool is_plain_ethernet(std::string_view port) {
  Scanner scanner(port);
  return scanner.skip("eth") && scanner.decimal() && scanner.rest().empty();
}

// Decides whether a device is a host or a switch where no file says: by its name and its ports'
// names, or else by position. Hosts are at the edge, and what they plug into is a switch.
void settle_roles(std::span<const Cabling> files, Devices& devices) {
  struct Clues {
    int for_switch = 0;
    int for_host = 0;
    std::vector<Index> peers;
  };
  std::vector<Clues> clues(devices.all.size());
  const auto note = [&](size_t file, const Cabling::End& own, const Cabling::End& far) {
    const Index device = devices.of[file][own.device];
    if (is_stated(devices.all[device].switchness)) return;
    int clue = switchness_of_port(own.port);
    if (clue == 0 && !own.port.empty() && !far.port.empty()) {
      clue = static_cast<int>(is_plain_ethernet(far.port)) -
             static_cast<int>(is_plain_ethernet(own.port));
    }
    Clues& known = clues[device];
    known.for_switch = std::max(known.for_switch, clue);
    known.for_host = std::min(known.for_host, clue);
    known.peers.push_back(devices.of[file][far.device]);
  };
  for (size_t file = 0; file < files.size(); ++file) {
    for (const Cabling::Cable& cable : files[file].cables) {
      note(file, cable.a, cable.b);
      note(file, cable.b, cable.a);
    }
  }

  std::vector<int> by_names(clues.size());
  for (Index i = 0; i < clues.size(); ++i) {
    const Cabling::Device& device = devices.all[i];
    by_names[i] = device.switchness;
    if (is_stated(device.switchness)) continue;
    by_names[i] += switchness_of_name(device.name) + clues[i].for_switch + clues[i].for_host;
  }
  for (Index i = 0; i < clues.size(); ++i) {
    const std::vector<Index>& peers = clues[i].peers;
    const bool is_inner = std::ranges::any_of(
        peers, [&](Index peer) { return peer != peers.front() || by_names[peer] < 0; });
    const int by_place = is_inner ? 1 : -1;
    devices.all[i].switchness = by_names[i] != 0 ? by_names[i] : by_place;
  }
}

}  // namespace

Devices identify_devices(std::span<const Cabling> files) {
  Devices devices = Identifier(files).identify();
  settle_roles(files, devices);
  return devices;
}

}  // namespace graylink

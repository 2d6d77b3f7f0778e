#include "counters/host_side.hpp"

#include <array>
#include <filesystem>
#include <fstream>

#include <linux/pci_regs.h>

#include "core/records/event_record.hpp"
#include "counters/sysfs.hpp"
#include "counters/words.hpp"

namespace graylink::counters {
namespace {

namespace fs = std::filesystem;

// The last line is "TOTAL_ERR_COR 3".
std::optional<uint64_t> aer_total(const std::string& path) {
  std::ifstream file(path);
  std::string last;
  for (std::string word; file >> word;) last = word;
  return whole_number(last);
}

std::string pcie_errors(const std::string& pci) {
  const auto corrected = aer_total(pci + "/aer_dev_correctable");
  if (!corrected) return "";
  if (aer_total(pci + "/aer_dev_fatal") > 0U || aer_total(pci + "/aer_dev_nonfatal") > 0U)
    return "uncorrected";
  return corrected >= EventRecord::kManyCorrections ? "many corrected" : "few or none";
}

// Whether a bridge sends peer-to-peer traffic up to the root complex. Only root can read past the
// first 64 bytes of its configuration.
std::optional<bool> redirects(const fs::path& bridge) {
  std::ifstream file(bridge / "config", std::ios::binary);
  const auto word_at = [&](uint32_t offset) {
    std::array<char, 4> bytes{};
    file.seekg(offset).read(bytes.data(), bytes.size());
    uint32_t word = 0;
    for (size_t i = 0; i < bytes.size(); ++i)
      word |= uint32_t{static_cast<uint8_t>(bytes.at(i))} << 8 * i;
    return word;
  };
  uint32_t offset = PCI_CFG_SPACE_SIZE;
  for (int i = 0; i < 64 && offset >= PCI_CFG_SPACE_SIZE; ++i) {
    const uint32_t header = word_at(offset);
    if (!file) return std::nullopt;
    if (PCI_EXT_CAP_ID(header) == PCI_EXT_CAP_ID_ACS)
      return (word_at(offset + PCI_ACS_CAP) >> 16 & (PCI_ACS_RR | PCI_ACS_CR)) != 0;
    offset = PCI_EXT_CAP_NEXT(header);
  }
  return false;
}

std::string acs(const std::string& pci) {
  std::error_code ignored;
  std::string found;
  for (fs::path bridge = fs::canonical(pci, ignored).parent_path();
       matches("*:*:*.#", bridge.filename().string()); bridge = bridge.parent_path()) {
    const std::optional<bool> is_on = redirects(bridge);
    if (is_on == true) return "on";
    if (is_on) found = "off";
  }
  return found;
}

std::string gpudirect(const std::string& sysfs) {
  std::error_code ignored;
  if (!fs::exists(sysfs + "/module/nvidia", ignored)) return "";
  for (const char* module : {"nvidia_peermem", "nv_peer_mem", "efa_nv_peermem"}) {
    if (fs::exists(sysfs + "/module/" + module, ignored)) return module;
  }
  return "no module";
}

}  // namespace

std::map<std::string, std::string> read_host_side(const std::string& sysfs,
                                                  const std::string& pci) {
  return {{"pcie_errors", pcie_errors(pci)},
          {"acs", acs(pci)},
          {"iommu", read_attribute(pci + "/iommu_group/type")},
          {"gpudirect", gpudirect(sysfs)}};
}

}  // namespace graylink::counters

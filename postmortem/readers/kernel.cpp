// The kernel's log, as dmesg, journalctl and syslog give it.
#include <array>

#include "core/topology/names.hpp"
#include "postmortem/readers/reader.hpp"

namespace graylink::postmortem {
namespace {

// A port that has not been up yet reports that it is down while its host starts.
constexpr double kBootSeconds = 300;

class KernelReader final : public Reader {
 public:
  using Reader::Reader;

  std::span<const Wording> wordings() const override {
    using enum Event::What;
    static constexpr auto kWordings = std::to_array<Wording>({
        {link_down,
         R"((?:mlx5_core|bnxt_en) {pci}:? {device}: (?:Port: \d+ |NIC )?Link (?:is )?down)"},
        {link_up,
         R"((?:mlx5_core|bnxt_en) {pci}:? {device}: (?:Port: \d+ |NIC )?Link (?:is )?(?:up|active))"},
        {overheating, R"(mlx5_core {pci}.*?(?P<why>(?:Cable error, )?High Temperature))"},
        {overheating,
         R"(bnxt_en {pci}.*?(?P<why>temperature has gone above the (?:critical|fatal)))"},
        {bad_module, R"(mlx5_core {pci}.*?(?P<why>Cable error.*))"},
        {bad_module, R"(bnxt_en {pci}.*?(?P<why>module is shutdown|Unqualified SFP\S* module))"},
        {remark, R"(mlx5_core {pci}.*?(?P<why>Cable unplugged))"},
        {fatal_error,
         R"(mlx5_core {pci}.*?(?P<why>health compromised|Fatal error \d+ detected|firmware internal error|unrecoverable hardware error|PCI slot is unavailable))"},
        {fatal_error,
         R"(bnxt_(?:en|re) {pci}.*?(?P<why>Firmware (?:fatal|exception) reset|Firmware unresponsive|FW STALL Detected))"},
        {pcie_corrected,
         R"((?:mlx5_core|bnxt_en) {pci}.*?(?P<why>PCIe Bus Error: severity=Correct\w+))"},
        {pcie_failed,
         R"((?:mlx5_core|bnxt_en) {pci}.*?(?P<why>PCIe Bus Error: severity=Uncorrect[^,]+))"},
        {remark, R"((?P<why>\w+ {pci}: (?:AER: )?PCIe Bus Error: severity=Uncorrect[^,]+))"},
        {host_fault, R"(NVRM: (?P<why>Xid \(\S+\): (?:48|6[24]|7[49]|95|119|120|140))\b)"},
        {host_fault, R"((?P<why>out of memory: Killed process \d+ \(\S+\)))"},
        {kDriverLoaded, R"((?:mlx5_core|bnxt_en) {pci}(?:: firmware version:| .* found at mem))"},
    });
    return kWordings;
  }

  bool take(const Line& line) override {
    const std::pair nic{line.origin.host, line.field("pci")};
    learn_name(nic, line.origin.device.empty() ? line.field("device") : line.origin.device);
    if (line.meaning == kDriverLoaded) {
      states_[nic] = State::never_up;
      return true;
    }
    Event event = line.event(static_cast<Event::What>(line.meaning));
    event.of_kernel = true;
    event.device = nic.second;
    event.detail = line.field("why");
    const bool is_booting = line.origin.uptime_s.value_or(kBootSeconds) < kBootSeconds;
    State& state =
        states_.try_emplace(nic, is_booting ? State::never_up : State::unknown).first->second;
    // The Ethernet interface and the RDMA device may each report one change.
    if (event.what == Event::What::link_up && std::exchange(state, State::up) != State::down)
      return true;
    if (event.what == Event::What::link_down &&
        (state == State::never_up || std::exchange(state, State::down) == State::down))
      return true;
    // So does an empty cage, at each start.
    if (event.detail != "Cable unplugged" || state != State::never_up)
      account().add(std::move(event));
    return true;
  }

  void end_file() override { states_.clear(); }

 private:
  static constexpr int kDriverLoaded = -1;
  enum class State { unknown, never_up, up, down };
  using Nic = std::pair<std::string, std::string>;  // its host and PCI address

  void learn_name(const Nic& nic, const std::string& name) {
    if (name.empty()) return;
    std::string& known = account().devices[nic];
    if (!is_rdma_device(known)) known = name;
  }

  std::map<Nic, State> states_;
};

}  // namespace

std::unique_ptr<Reader> kernel_reader(Account& account) {
  return std::make_unique<KernelReader>(account);
}

}  // namespace graylink::postmortem

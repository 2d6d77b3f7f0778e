#include "counters/module.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "counters/words.hpp"

namespace graylink::counters {
namespace {

using Bytes = std::vector<uint8_t>;
using Calibration = std::function<double(double)>;

constexpr uint8_t kDiagnosticsAddress = 0x51;
constexpr uint8_t kNameBytes = 16;
constexpr uint8_t kFirstCopperTechnology = 0x0A;
constexpr uint8_t kLastCopperTechnology = 0x0F;

uint16_t word_at(const Bytes& bytes, size_t offset) {
  return static_cast<uint16_t>(bytes.at(offset) << 8 | bytes.at(offset + 1));
}

double uncalibrated(double raw) {
  return raw;
}

// Where a module keeps the power of one direction's lanes, and their limits.
struct Monitor {
  ModuleRange powers;
  ModuleRange limits;  // high alarm, low alarm, high warning, low warning
  Calibration calibrate = uncalibrated;
};

class Module {
 public:
  explicit Module(const ModuleMemory& memory) : memory_(memory) {}

  std::optional<uint8_t> byte(uint8_t page, uint8_t offset) const {
    const Bytes bytes = memory_({page, offset});
    return bytes.empty() ? std::nullopt : std::optional(bytes.front());
  }

  PortState sff8472() const {
    constexpr uint8_t kMonitored = 0x40;
    constexpr uint8_t kExternallyCalibrated = 0x10;
    constexpr uint8_t kPassiveCable = 0x04;
    PortState state{.module = name(20, 40), .serial = text(68)};
    const uint8_t type = byte(0, 92).value_or(0);
    if (!(type & kMonitored) || (byte(0, 8).value_or(0) & kPassiveCable)) return state;
    Monitor tx{{0, 102, 2, kDiagnosticsAddress}, {0, 24, 8, kDiagnosticsAddress}};
    Monitor rx{{0, 104, 2, kDiagnosticsAddress}, {0, 32, 8, kDiagnosticsAddress}};
    if (type & kExternallyCalibrated) {
      const Bytes constants = memory_({0, 56, 28, kDiagnosticsAddress});
      if (constants.empty()) return state;
      tx.calibrate = [constants](double raw) {
        return raw * word_at(constants, 24) / 256 + static_cast<int16_t>(word_at(constants, 26));
      };
      rx.calibrate = [constants](double raw) {  // a polynomial, highest power first
        double sum = 0;
        for (size_t at = 0; at < 20; at += 4) {
          const uint32_t bits = uint32_t{word_at(constants, at)} << 16 | word_at(constants, at + 2);
          sum = sum * raw + std::bit_cast<float>(bits);
        }
        return sum;
      };
    } else {
      state.celsius = celsius({0, 96, 2, kDiagnosticsAddress});
      state.max_celsius = celsius({0, 4, 2, kDiagnosticsAddress});
      state.bias_ma = biases({0, 100, 2, kDiagnosticsAddress});
    }
    state.tx_lanes = lanes(tx);
    state.rx_lanes = lanes(rx);
    return state;
  }

  PortState sff8636() const {
    constexpr uint8_t kFlatMemory = 0x04;
    constexpr uint8_t kMeasuresTxPower = 0x04;
    PortState state{.module = name(148, 168), .serial = text(196)};
    if (byte(0, 147).value_or(0xFF) >> 4 >= kFirstCopperTechnology) return state;
    const uint8_t limit_bytes = byte(0, 2).value_or(kFlatMemory) & kFlatMemory ? 0 : 8;
    state.celsius = celsius({0, 22, 2});
    if (limit_bytes > 0) state.max_celsius = celsius({3, 132, 2});
    state.bias_ma = biases({0, 42, 8});
    state.rx_lanes = lanes({{0, 34, 8}, {3, 176, limit_bytes}});
    if (byte(0, 220).value_or(0) & kMeasuresTxPower) {
      state.tx_lanes = lanes({{0, 50, 8}, {3, 192, limit_bytes}});
    }
    return state;
  }

  PortState cmis() const {
    constexpr uint8_t kFlatMemory = 0x80;
    constexpr uint8_t kMeasuresBias = 0x01;
    constexpr uint8_t kMeasuresTxPower = 0x02;
    constexpr uint8_t kMeasuresRxPower = 0x04;
    PortState state{.module = name(129, 148), .serial = text(166)};
    const uint8_t technology = byte(0, 212).value_or(kFirstCopperTechnology);
    if ((byte(0, 2).value_or(kFlatMemory) & kFlatMemory) ||
        (technology >= kFirstCopperTechnology && technology <= kLastCopperTechnology)) {
      return state;
    }
    const uint8_t monitors = byte(1, 160).value_or(0);
    const uint8_t unsupported = byte(0, 210).value_or(0);
    state.celsius = celsius({0, 14, 2});
    state.max_celsius = celsius({2, 132, 2});
    if (monitors & kMeasuresBias) state.bias_ma = biases({0x11, 170, 16}, 1 << (monitors >> 3 & 3));
    if (monitors & kMeasuresTxPower) {
      state.tx_lanes = lanes({{0x11, 154, 16}, {2, 176, 8}}, unsupported);
    }
    if (monitors & kMeasuresRxPower) {
      state.rx_lanes = lanes({{0x11, 186, 16}, {2, 192, 8}}, unsupported);
    }
    return state;
  }

 private:
  std::string text(uint8_t offset) const {
    const Bytes bytes = memory_({0, offset, kNameBytes});
    return std::string(trim(std::string(bytes.begin(), std::ranges::find(bytes, 0))));
  }

  std::string name(uint8_t vendor, uint8_t part) const {
    return std::string(trim(text(vendor) + ' ' + text(part)));
  }

  // In 256ths of a degree. A module that does not measure it leaves it at 0.
  std::optional<double> celsius(const ModuleRange& range) const {
    const Bytes bytes = memory_(range);
    if (bytes.empty() || word_at(bytes, 0) == 0) return std::nullopt;
    return static_cast<int16_t>(word_at(bytes, 0)) / 256.0;
  }

  // In units of 2 µA.
  std::vector<double> biases(const ModuleRange& range, int multiplier = 1) const {
    const Bytes bytes = memory_(range);
    std::vector<double> all;
    for (size_t at = 0; at < bytes.size(); at += 2)
      all.push_back(word_at(bytes, at) * multiplier / 500.0);
    return all;
  }

  // Powers are in tenths of a microwatt. `left_out` has a bit for each lane.
  std::vector<Light> lanes(const Monitor& monitor, uint8_t left_out = 0) const {
    const auto dbm_at = [&](const Bytes& bytes, size_t offset) {
      return dbm_of(monitor.calibrate(word_at(bytes, offset)) / 1e4);
    };
    const Bytes powers = memory_(monitor.powers);
    const Bytes limits = monitor.limits.length > 0 ? memory_(monitor.limits) : Bytes();
    std::vector<Light> all;
    for (size_t lane = 0; lane < powers.size() / 2; ++lane) {
      if (left_out >> lane & 1) continue;
      const double dbm = dbm_at(powers, 2 * lane);
      all.push_back(limits.empty() ? Light{dbm}
                                   : lane_of(dbm, dbm_at(limits, 6), dbm_at(limits, 4)));
    }
    return all;
  }

  const ModuleMemory& memory_;
};

}  // namespace

double dbm_of(double milliwatts) {
  constexpr double kBrightestDbm = 40;
  if (!(milliwatts > 0)) return Light::kDarkDbm;
  return std::clamp(std::round(1000 * std::log10(milliwatts)) / 100, Light::kDarkDbm,
                    kBrightestDbm);
}

Light lane_of(double dbm, std::optional<double> low_dbm, std::optional<double> high_dbm) {
  if (low_dbm && high_dbm && *low_dbm >= *high_dbm) return {dbm};
  return {dbm, low_dbm, high_dbm};
}

std::optional<PortState> read_module(const ModuleMemory& memory) {
  const Module module(memory);
  const auto identifier = module.byte(0, 0);  // as SFF-8024 lists them
  if (!identifier) return std::nullopt;
  switch (*identifier) {
    case 0x02:  // soldered
    case 0x03:  // SFP
      return module.sff8472();
    case 0x0C:  // QSFP
    case 0x0D:  // QSFP+
    case 0x11:  // QSFP28
      return module.sff8636();
    case 0x18:  // QSFP-DD
    case 0x19:  // OSFP
    case 0x1B:  // DSFP
    case 0x1E:  // QSFP with CMIS, such as QSFP112
    case 0x1F:  // SFP-DD with CMIS
    case 0x20:  // SFP with CMIS
      return module.cmis();
    default:
      return std::nullopt;
  }
}

}  // namespace graylink::counters

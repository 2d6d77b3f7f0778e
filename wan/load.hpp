#pragma once

#include <algorithm>
#include <optional>

#include "wan/sites.hpp"

namespace graylink::wan {

// One direction of a circuit: what the switch counted, and what the ledger has for the same slots.
struct Load {
  double seconds = 0;  // that the switch's counters cover
  double octets = 0;
  double bits_per_second = 0;
  double payload = 0;
  double reverse_payload = 0;
  double pending = 0;  // the part of the payload whose owner is not yet known

  void add(const Load& other) {
    seconds += other.seconds;
    octets += other.octets;
    bits_per_second = other.bits_per_second;
    payload += other.payload;
    reverse_payload += other.reverse_payload;
    pending += other.pending;
  }

  // The payload in full TCP segments with their headers.
  double framed(const Circuit& circuit) const {
    return payload + segments_in(payload, circuit) * static_cast<double>(circuit.header_bytes);
  }

  // Each segment that went the other way may, or may not, have drawn an acknowledgement.
  double explained(const Circuit& circuit) const {
    const double most_acks =
        segments_in(reverse_payload, circuit) * static_cast<double>(circuit.header_bytes);
    return framed(circuit) + std::clamp(octets - framed(circuit), 0.0, most_acks);
  }

  double unowned(const Circuit& circuit) const {
    return std::max(octets - explained(circuit), 0.0);
  }

  // The share of the switch's count that has an owner.
  std::optional<double> coverage(const Circuit& circuit) const {
    const double owned = explained(circuit) - Load{.payload = pending}.framed(circuit);
    return octets > 0 ? std::optional(owned / octets) : std::nullopt;
  }

  std::optional<double> utilisation() const {
    const double most = bits_per_second * seconds / 8;
    return most > 0 ? std::optional(octets / most) : std::nullopt;
  }

 private:
  // IPv4 and TCP with timestamps take 52 bytes of the MTU.
  static double segments_in(double bytes, const Circuit& circuit) {
    return bytes / static_cast<double>(circuit.mtu - 52);
  }
};

}  // namespace graylink::wan

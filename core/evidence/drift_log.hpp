#pragma once

#include <absl/container/flat_hash_map.h>

#include "core/evidence/series.hpp"
#include "core/records/drift_record.hpp"

namespace graylink {

// The latest settings of each NIC and how they came to be, and what else the drift records tell.
class DriftLog {
 public:
  static constexpr size_t kMaxNics = 262'144;
  static constexpr size_t kMaxAliases = 1'000'000;
  static constexpr size_t kMaxTransfers = 4'000'000;
  static constexpr size_t kChangesKept = 8;  // for each NIC

  struct Change {
    std::string key;
    std::string from;
    std::string to;
    std::optional<double> t;      // by the sender's clock
    std::optional<Tick> arrival;  // in live evidence
  };

  struct Nic {
    drift::Settings settings;
    std::map<std::string, std::string> baseline;
    std::vector<Change> changes;  // in order
  };

  // A setting of a NIC that nearly all of its like have otherwise.
  struct OddSetting {
    uint32_t nic = 0;
    std::string key;
    std::string usual;
    size_t siblings = 0;  // that have the usual value
  };

  void add(const DriftRecord& record, std::optional<Tick> now);

  const std::vector<Nic>& nics() const { return nics_; }
  const std::vector<OddSetting>& odd_settings() const;

  // The physical port of each pod's function, as an index into nics(), by name_key().
  const absl::flat_hash_map<std::string, uint32_t>& aliases() const { return aliases_; }
  uint64_t aliases_revision() const { return aliases_revision_; }

  const std::vector<drift::Transfer>& transfers() const { return transfers_; }
  const std::optional<drift::Baseline>& baseline() const { return baseline_; }

  // Forwarding tables by their switch's GUID, and each port's lowest LID by its GUID.
  const absl::flat_hash_map<std::string, std::vector<uint8_t>>& tables() const { return tables_; }
  const absl::flat_hash_map<std::string, uint16_t>& lids() const { return lids_; }
  uint64_t tables_revision() const { return tables_revision_; }

 private:
  void add_settings(const drift::Settings& told, std::optional<Tick> now);
  void add_aliases(uint32_t nic);
  void add_routes(const ForwardingTable& routes);

  std::vector<Nic> nics_;
  absl::flat_hash_map<std::string, uint32_t> nic_ids_;
  mutable std::optional<std::vector<OddSetting>> odd_settings_;  // until a setting changes
  absl::flat_hash_map<std::string, uint32_t> aliases_;
  uint64_t aliases_revision_ = 0;
  std::vector<drift::Transfer> transfers_;
  std::optional<drift::Baseline> baseline_;
  absl::flat_hash_map<std::string, std::vector<uint8_t>> tables_;
  absl::flat_hash_map<std::string, uint16_t> lids_;
  uint64_t tables_revision_ = 0;
};

}  // namespace graylink

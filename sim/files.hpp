#pragma once

#include "sim/score.hpp"
#include "sim/simulation.hpp"

// A run as files, which docs/simulator.md describes.
namespace graylink::sim {

constexpr uint64_t kTruthVersion = 1;

// Runs the simulation into topology.json, observations.jsonl and truth.json in a folder, which is
// made if need be. Returns the number of records.
uint64_t write_run(Simulation& simulation, const std::string& folder);

Truth read_truth(const std::string& path);

// The findings of a verdict, as `--json` prints it.
std::vector<Finding> read_findings(const std::string& path);

// Indented JSON, without a final newline.
std::string to_json_text(const Truth& truth);
std::string to_json_text(const Score& score, const std::vector<std::string>& complaints);

}  // namespace graylink::sim

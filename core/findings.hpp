#pragma once

#include "core/inference/analysis.hpp"
#include "core/inference/delay_model.hpp"
#include "core/inference/loss_model.hpp"
#include "core/verdict.hpp"

// Puts what inference found into an operator's words: the cause, the evidence and what to do.
namespace graylink {

using DelayAnalysis = inference::Analysis<inference::DelayModel>;
using LossAnalysis = inference::Analysis<inference::LossModel>;

// A finding, and how many different 5-tuples show its symptom.
struct SupportedFinding {
  Finding finding;
  size_t witnesses = 0;
};

SupportedFinding describe(const FlowTable& table, const DelayAnalysis& delay,
                          const inference::Accusation& accusation);
SupportedFinding describe(const FlowTable& table, const LossAnalysis& loss,
                          const inference::Accusation& accusation);

Finding describe_isolated(const Topology& fabric, NodeId nic);
Finding describe(const AbsenceRecord& absence);

}  // namespace graylink

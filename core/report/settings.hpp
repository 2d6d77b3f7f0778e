#pragma once

#include "core/evidence/evidence.hpp"
#include "core/report/verdict.hpp"

namespace graylink::drift {

// Notes the odd settings that are not findings, and the ports that have no address.
void note_settings(const DriftLog& log, const Topology& fabric, std::vector<std::string>& notes);

// Adds to each finding what is odd about its NICs, and what changed shortly before it began.
void add_changes(const Evidence& evidence, const Timeline& timeline, Verdict& verdict);

}  // namespace graylink::drift

#pragma once

#include <string_view>

#include "cli/render/terminal.hpp"
#include "core/report/verdict.hpp"

namespace graylink::cli {

constexpr std::string_view kVerdictStatusHelp =
    "Exit status: 0 healthy, 1 findings, 2 bad usage or input, 3 too little evidence.";

// The terminal report: one sentence for each finding, the evidence, the fabric, and what to do.
void write_report(const Verdict& verdict, Page& page);

// Prints the report or the JSON on standard output, and returns the exit status.
int print_verdict(const Verdict& verdict, bool json);

}  // namespace graylink::cli

#pragma once

#include <optional>
#include <string>

#include "cli/render/terminal.hpp"
#include "core/records/driver_record.hpp"
#include "verbs/tracer/comparison.hpp"
#include "verbs/tracer/counts.hpp"
#include "verbs/tracer/joining.hpp"

// What `graylink trace` prints.
namespace graylink::cli {

void write_event(const DriverRecord& event, Page& page);

void write_summary(const tracer::TraceCounts& counts, Page& page);
std::string summary_line(const tracer::TraceCounts& counts);  // JSON

// "1,200 calls, 2 errors, 1 mismatch"
std::string totals_of(const tracer::TraceCounts& counts);

void write_comparison(const tracer::Run& good, const tracer::Run& bad, Page& page);
std::string comparison_json(const tracer::Run& good, const tracer::Run& bad);

void write_accounts(const tracer::Joined& joined, Page& page);
std::string accounts_json(const tracer::Joined& joined);

}  // namespace graylink::cli

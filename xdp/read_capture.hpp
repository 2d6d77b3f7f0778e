#pragma once

#include "base/input_file.hpp"
#include "xdp/flow_tracker.hpp"

namespace graylink::xdp {

// The flows in a pcap or pcapng file. One that is cut off gives what it has, with a warning.
Traffic read_capture(InputFile& file, size_t max_flows = FlowTracker::kDefaultMaxFlows);

}  // namespace graylink::xdp

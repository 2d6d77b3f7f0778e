#pragma once

#include "core/util/error.hpp"
#include "xdp/capture_file.hpp"

namespace graylink::xdp {

// libpcap reads pcapng too, but refuses a file whose interfaces differ in link type or snap
// length, and those are what dumpcap and mergecap write.
Ending read_pcapng(std::streambuf& input, const std::string& name, FrameVisitor visit);

inline Error damaged_packet(const std::string& name, uint64_t number, std::string_view what) {
  return Error("{}: packet {} is damaged ({}); copy the file again, or mend it with pcapfix", name,
               number, what);
}

}  // namespace graylink::xdp

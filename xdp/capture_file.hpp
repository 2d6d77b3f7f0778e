#pragma once

#include <streambuf>
#include <string>
#include <string_view>

#include <absl/functional/function_ref.h>

#include "xdp/frame.hpp"

// Streams the frames of pcap and pcapng files.
namespace graylink::xdp {

// Whether a file that starts with these bytes is one.
bool looks_like_capture(std::string_view start);

enum class Ending { whole, cut_off };

// A frame's bytes are valid only during its visit.
using FrameVisitor = absl::FunctionRef<void(const Frame&)>;

// Throws Error, with `name` and the packet's number, if the file is damaged.
Ending read_frames(std::streambuf& input, const std::string& name, FrameVisitor visit);

}  // namespace graylink::xdp

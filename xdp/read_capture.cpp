#include "xdp/read_capture.hpp"

#include "base/log.hpp"
#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "xdp/capture_file.hpp"

namespace graylink::xdp {

Traffic read_capture(InputFile& file, size_t max_flows) {
  constexpr uint64_t kPacketsPerProgress = 1 << 22;
  const std::string_view start = file.peek(8);
  if (start.empty()) throw Error("{} is empty; capture again with `tcpdump -w`", file.name());
  if (!looks_like_capture(start)) {
    throw Error(
        "{} is not a pcap or pcapng file, plain or gzipped; capture with `tcpdump -w`, or convert "
        "it with editcap",
        file.name());
  }

  FlowTracker tracker(max_flows);
  uint64_t packets = 0;
  uint64_t foreign_packets = 0;
  uint32_t foreign_link_type = 0;
  const Ending ending = read_frames(file, file.name(), [&](const Frame& frame) {
    tracker.add(frame);
    if (frame.link_type != kEthernetLink && !is_known_link_type(frame.link_type)) {
      ++foreign_packets;
      foreign_link_type = frame.link_type;
    }
    if (++packets % kPacketsPerProgress == 0) {
      log::progress(fmt::format("reading {}: {} packets", file.name(), format_count(packets)));
    }
  });
  log::end_progress();

  if (foreign_packets > 0 && foreign_packets == packets) {
    throw Error("{}: link type {} does not carry RoCE; capture on an Ethernet interface",
                file.name(), foreign_link_type);
  }
  if (foreign_packets > 0) {
    log::warn("{}: passed over {} of link type {}", file.name(),
              count_of(foreign_packets, "packet"), foreign_link_type);
  }
  if (ending == Ending::cut_off || file.truncated()) {
    log::warn("{} is cut off; using the {} before the cut", file.name(),
              count_of(packets, "packet"));
  }
  return tracker.traffic(file.name());
}

}  // namespace graylink::xdp

#include <fmt/core.h>

#include "cli/render/flows_report.hpp"
#include "core/util/json_writer.hpp"
#include "core/util/statistics.hpp"

namespace graylink::cli {
namespace {

void set_times(Json& json, const char* key, const xdp::Times& times) {
  if (times.count == 0) return;
  const std::vector<double> sorted = times.samples.sorted();
  const auto at = [&](double q) { return std::round(quantile(sorted, q) * 1e3) / 1e3; };
  json[key] = {{"samples", times.count},
               {"min", times.least},
               {"median", at(0.5)},
               {"p90", at(0.9)},
               {"max", times.most}};
}

Json to_json(const xdp::FlowSummary& flow, const xdp::Traffic& source, xdp::Side side) {
  const xdp::FlowCounts& counts = flow.counts;
  Json json = {{"src", xdp::to_string(flow.key.src)},
               {"dst", xdp::to_string(flow.key.dst)},
               {"dest_qp", flow.key.dest_qp},
               {"packets", counts.packets},
               {"bytes", counts.bytes},
               {"naks", flow.naks()},
               {"retransmits", counts.retransmits},
               {"capture", source.source},
               {"transport", name_of(flow.transport)},
               {"tclass", flow.tclass}};
  set_known(json, "sport", flow.sport);
  if (flow.key.vni != 0) json["vni"] = flow.key.vni;
  if (flow.peer) json["src_qp"] = flow.peer->dest_qp;
  if (flow.makes_reliable_requests()) json["captured_near"] = name_of(side);
  set_times(json, "rtt_us", flow.timing.round_trips());
  set_times(json, "completion_us", flow.timing.completions());

  using Named = std::initializer_list<std::pair<const char*, uint64_t>>;
  for (const auto& [key, count] : Named{{"messages", counts.messages},
                                        {"acks", counts.acks},
                                        {"rnr_naks", counts.rnr_naks},
                                        {"ecn_marks", counts.ecn_marks},
                                        {"cnps", counts.cnps},
                                        {"lost", counts.lost_requests},
                                        {"lost_responses", counts.lost_responses},
                                        {"timeouts", counts.timeouts},
                                        {"reordered", counts.reordered},
                                        {"duplicates", counts.duplicates},
                                        {"capture_loss", counts.missed},
                                        {"reconnections", counts.reconnections}}) {
    json[key] = count;
  }
  for (const auto& [key, count] : Named{{"sequence", counts.naks[xdp::kNakSequence]},
                                        {"invalid_request", counts.naks[xdp::kNakInvalid]},
                                        {"remote_access", counts.naks[xdp::kNakAccess]},
                                        {"remote_operation", counts.naks[xdp::kNakOperation]},
                                        {"other", counts.naks[xdp::kNakOther]}}) {
    if (count > 0) json["naks_by_kind"][key] = count;
  }
  return json;
}

Json summary_of(std::span<const xdp::Traffic> sources, std::span<const xdp::CapturePoint> points) {
  const xdp::FrameCounts frames = total_frames(sources);
  Json json = {{"packets", all_packets(frames)},
               {"roce_v2_packets", roce_v2_packets(frames)},
               {"vendor_packets", frames.kinds[xdp::kRoceV2Vendor]},
               {"unreadable_packets", frames.kinds[xdp::kRoceV2Unreadable]},
               {"untracked_packets", frames.untracked},
               {"roce_v1_packets", frames.kinds[xdp::kRoceV1]},
               {"infiniband_packets", frames.kinds[xdp::kInfiniband]},
               {"pause_frames", frames.kinds[xdp::kPause]},
               {"pfc_frames", frames.kinds[xdp::kPfc]},
               {"pfc_pauses_by_priority", frames.pfc_pauses},
               {"notes", remarks_on(sources)}};
  for (size_t i = 0; i < sources.size(); ++i) {
    json["captures"].push_back({{"name", sources[i].source},
                                {"packets", all_packets(sources[i].frames)},
                                {"duration_s", sources[i].duration_s},
                                {"captured", points[i].description()}});
  }
  return json;
}

}  // namespace

void print_flows_json(std::span<const xdp::Traffic> sources,
                      std::span<const xdp::CapturePoint> points) {
  std::string opening = dump(summary_of(sources, points));
  opening.pop_back();  // the brace, which closes after the flows
  fmt::print("{},\"flows\":[", opening);
  const char* separator = "\n";
  for (size_t i = 0; i < sources.size(); ++i) {
    for (const xdp::FlowSummary& flow : sources[i].flows) {
      fmt::print("{}{}", std::exchange(separator, ",\n"),
                 dump(to_json(flow, sources[i], points[i].side_of(flow))));
    }
  }
  fmt::print("]}}\n");
}

}  // namespace graylink::cli

#include "core/topology/merge/files.hpp"

#include <algorithm>
#include <sstream>
#include <utility>

#include "core/topology/fabric.hpp"
#include "core/topology/formats/formats.hpp"
#include "core/topology/merge/merge.hpp"
#include "core/topology/topology_json.hpp"
#include "core/util/error.hpp"
#include "core/util/markup.hpp"
#include "core/util/text.hpp"

namespace graylink {
namespace {

// How far into a file its first line of data may be.
constexpr size_t kMaxTitleBytes = size_t{256} * 1024;

bool mentions(std::string_view line, std::initializer_list<std::string_view> parts) {
  const std::string start = lower(line.substr(0, 4096));
  return std::ranges::any_of(parts, [&](std::string_view part) { return contains(start, part); });
}

// Where the first of these keys is in a line of JSON.
size_t first_key(std::string_view line, std::initializer_list<std::string_view> keys) {
  const std::string text = lower(line);
  size_t first = std::string::npos;
  for (const std::string_view key : keys) {
    const std::string quoted = fmt::format("\"{}\"", key);
    for (size_t at = text.find(quoted); at < first; at = text.find(quoted, at + 1)) {
      if (Scanner(std::string_view(text).substr(at + quoted.size(), 64)).skip(":")) first = at;
    }
  }
  return first;
}

size_t first_record_key(std::string_view line) {
  return first_key(line, {"kind", "src", "dst"});
}

// A topology record in a recording has a `kind`, which may follow its lists. So has a difference.
bool is_native_line(std::string_view line) {
  if (first_key(line, {"hosts", "switches", "links"}) >= first_record_key(line)) return false;
  Scanner kind(line.substr(std::min(first_key(line, {"kind"}), line.size())));
  return !kind.skip_past(":") || !kind.skip(R"("topology")");
}

bool is_record_line(std::string_view line) {
  return first_record_key(line) != std::string::npos;
}

bool is_nccl_line(std::string_view line) {
  return line.starts_with('<') && mentions(line, {"<system version", "<graphs version"});
}

bool is_show_gids_line(std::string_view line) {
  Scanner scanner(line);
  return scanner.skip("DEV") && scanner.skip("PORT") && scanner.skip("INDEX");
}

bool is_rdma_link_line(std::string_view line) {
  return (Scanner(line).skip("link ") && mentions(line, {" physical_state "})) ||
         first_key(line, {"ifindex"}) < first_record_key(line);
}

bool is_gpu_matrix_line(std::string_view line) {
  return mentions(line, {"gpu0"}) && mentions(line, {"cpu affinity"});
}

bool is_ibstat_line(std::string_view line) {
  return Scanner(line).skip("CA '") || Scanner(line).skip("Infiniband device '");
}

struct Format {
  std::string_view name;
  bool (*recognises)(std::string_view line);
  Cabling (*read)(const Document&) = nullptr;  // none for those that hold no links
};

constexpr Format kNative{"native topology", is_native_line};
constexpr Format kRecords{"file of observations", is_record_line};
constexpr Format kLldp{"LLDP listing", is_lldp_line};
constexpr Format kCableList{"cable list", is_cable_list_header, read_cable_list};
constexpr Format kSlurm{"Slurm topology", is_slurm_line, read_slurm};
constexpr Format kSlurmYaml{"Slurm topology", is_slurm_yaml_line, read_slurm_yaml};
constexpr Format kIbnetdiscover{"ibnetdiscover listing", is_ibnetdiscover_line, read_ibnetdiscover};
constexpr Format kIblinkinfo{"iblinkinfo listing", is_iblinkinfo_line, read_iblinkinfo};
constexpr Format kIbdiagnet{"ibdiagnet database", is_ibdiagnet_line, read_ibdiagnet};
constexpr Format kNetDump{"ibdiagnet net_dump", is_net_dump_line, read_net_dump};
constexpr Format kTables{"forwarding table", is_forwarding_line};
constexpr Format kDot{"dot graph", is_dot_line, read_dot};
constexpr Format kContainerlab{"containerlab topology", is_containerlab_line, read_containerlab};
constexpr Format kNccl{"NCCL's topology XML", is_nccl_line};
constexpr Format kShowGids{"the output of show_gids", is_show_gids_line};
constexpr Format kRdmaLink{"the output of `rdma link`", is_rdma_link_line};
constexpr Format kGpuMatrix{"the output of `nvidia-smi topo`", is_gpu_matrix_line};
constexpr Format kIbstat{"the output of ibstat or ibstatus", is_ibstat_line};

// The format of the first line that is unique to one. A title may look like a table's header, so a
// cable list is the fallback when no other format matches.
const Format* recognise(const Document& document) {
  const Format* weak = nullptr;
  const std::string head =
      without_markup(std::string_view(document.text).substr(0, kMaxTitleBytes));
  for (std::string_view rest = head; !rest.empty();) {
    const std::string_view line = trim(take_until(rest, "\n"));
    if (line.empty() || line.starts_with('#') || line.starts_with("//")) continue;
    for (const Format* format : {&kContainerlab, &kNative, &kRecords, &kLldp, &kSlurm, &kSlurmYaml,
                                 &kIbnetdiscover, &kIblinkinfo, &kIbdiagnet, &kNetDump, &kTables,
                                 &kDot, &kNccl, &kShowGids, &kRdmaLink, &kGpuMatrix, &kIbstat}) {
      if (format->recognises(line) &&
          (format != &kDot || contains(rest, "{") || contains(line, "{")))
        return format;
    }
    if (weak == nullptr && kCableList.recognises(line)) weak = &kCableList;
  }
  return weak;
}

Document document_of(std::string_view text, const std::string& name) {
  std::stringbuf buffer{std::string(text)};
  LineReader lines(buffer, name);
  return Document::read(lines);
}

[[noreturn]] void refuse_unknown(const Document& document) {
  if (trim(document.text).empty()) document.refuse(0, "the file is empty; name a topology file");
  if (document.text.starts_with("PK\x03\x04")) {
    document.refuse(0, "this is a spreadsheet or a zip archive; save the cable list as CSV");
  }
  document.refuse(0,
                  "this is not a topology; give native JSON, Slurm's topology, the output of "
                  "ibnetdiscover, iblinkinfo or lldpctl, a dot graph, a containerlab file, or a "
                  "CSV cable list under a header such as a,a_port,b,b_port");
}

std::vector<Topology> read_native(std::span<const Document> documents) {
  Topology everyone;
  for (size_t i = 0; documents.size() > 1 && i < documents.size(); ++i) {
    read_topology_nodes(documents[i], everyone);
  }
  std::vector<Topology> topologies;
  topologies.reserve(documents.size());
  for (const Document& document : documents)
    topologies.push_back(read_topology(document, everyone));
  return topologies;
}

// The first table carries every LID, since a table that was dumped with -n names none.
void add_routes(std::span<const Document> documents, MergedTopology& merged) {
  std::vector<ForwardingTable> tables;
  for (const Document& document : documents) {
    if (merged.topology.link_count() == 0) {
      document.refuse(0, "forwarding tables hold no cables; also give the output of ibnetdiscover");
    }
    std::ranges::move(read_forwarding_tables(document), std::back_inserter(tables));
  }
  for (ForwardingTable& table : tables) {
    for (auto& [lid, guid] : std::exchange(table.lids, {})) merged.lids[lid] = std::move(guid);
  }
  std::erase_if(merged.lids, [](const auto& it) { return it.first >= ForwardingTable::kMaxLids; });
  if (!tables.empty()) tables.front().lids = merged.lids;
  merged.routes = std::move(tables);
}

}  // namespace

void TopologyFiles::add(LineReader& lines, const std::string& host) {
  Document document = Document::read(lines);
  const Format* format = recognise(document);
  if (format == nullptr && trim(document.text).starts_with('{')) format = &kNative;
  // A native file's names stay as they are, to match those in observations.
  if (format != &kNative) document.text = without_markup(document.text);
  if (format == nullptr && is_bare_cable_list(document)) format = &kCableList;
  if (format == nullptr) refuse_unknown(document);
  if (!host.empty() && format != &kLldp) {
    document.refuse(
        0, fmt::format("only an LLDP listing takes a host; leave out {}", quote(host + "=")));
  }
  if (format == &kNative || format == &kTables) {
    (format == &kNative ? native_ : tables_).push_back(std::move(document));
    return;
  }
  if (format == &kRecords) {
    document.refuse(0,
                    "these are observations; `graylink topology` makes a topology of their paths");
  }
  if (format != &kLldp && format->read == nullptr) {
    document.refuse(0, fmt::format("this is {}, which describes one host and holds no links; give "
                                   "the cabling, such as the output of ibnetdiscover or lldpctl",
                                   format->name));
  }
  Cabling cabling = format == &kLldp ? read_lldp(document, host) : format->read(document);
  if (cabling.cables.empty() && cabling.down_ports.empty()) {
    document.refuse(0, fmt::format("this {} holds no links; check that it is whole", format->name));
  }
  foreign_.push_back(std::move(cabling));
}

MergedTopology TopologyFiles::merge(Purpose purpose) && {
  std::vector<Topology> native = read_native(native_);
  Lids lids;
  for (Cabling& cabling : foreign_) lids.merge(cabling.lids);
  MergedTopology merged;
  if (native.size() == 1 && foreign_.empty()) {
    merged.topology = std::move(native.front());
  } else {
    for (size_t i = 0; i < native.size(); ++i) {
      foreign_.push_back(cabling_of(native[i], native_[i].name, Cabling::Basis::native));
    }
    merged = merge_cablings(std::move(foreign_), purpose == Purpose::diagnosis);
  }
  if (purpose == Purpose::diagnosis) merged.topology = data_network(merged.topology);
  merged.lids = std::move(lids);
  add_routes(tables_, merged);
  return merged;
}

bool looks_like_topology(std::string_view head) {
  const Format* format = recognise(document_of(head, ""));
  return format != nullptr && format != &kRecords;
}

bool looks_like_records(std::string_view head) {
  return recognise(document_of(head, "")) == &kRecords;
}

Topology read_lldp_neighbours(std::string_view lldpctl_output, const std::string& host) {
  std::vector<Cabling> files{read_lldp(document_of(lldpctl_output, "lldpctl on " + host), host)};
  if (!files[0].devices.empty()) files[0].devices[0].switchness = -Cabling::kStated;
  return merge_cablings(std::move(files), false).topology;
}

MergedTopology merge_seen(const Topology& declared, std::span<const Topology> seen) {
  std::vector<Cabling> files{cabling_of(declared, "the topology", Cabling::Basis::native)};
  for (const Topology& view : seen) {
    const auto nic = std::ranges::find_if(view.nodes(), &Node::is_nic);
    Cabling& file = files.emplace_back(cabling_of(
        view, nic == view.nodes().end() ? "LLDP" : "LLDP on " + nic->host, Cabling::Basis::seen));
    // A host only guesses the roles of its neighbours, and must not override the declared ones.
    for (Cabling::Device& device : file.devices) {
      device.switchness = device.switchness > 0 ? Cabling::kStated / 2 : -Cabling::kStated / 2;
    }
  }
  return merge_cablings(std::move(files), false);
}

}  // namespace graylink

#pragma once

#include <string>
#include <string_view>

#include "core/topology/cabling.hpp"
#include "core/topology/forwarding_table.hpp"
#include "core/util/document.hpp"

// The formats of other tools. Each has a test for a line that is unique to it, and a reader.
namespace graylink {

bool is_slurm_line(std::string_view line);
Cabling read_slurm(const Document& document);

bool is_slurm_yaml_line(std::string_view line);
Cabling read_slurm_yaml(const Document& document);

bool is_ibnetdiscover_line(std::string_view line);
Cabling read_ibnetdiscover(const Document& document);

bool is_iblinkinfo_line(std::string_view line);
Cabling read_iblinkinfo(const Document& document);

bool is_ibdiagnet_line(std::string_view line);
Cabling read_ibdiagnet(const Document& document);

bool is_net_dump_line(std::string_view line);
Cabling read_net_dump(const Document& document);

bool is_dot_line(std::string_view line);
Cabling read_dot(const Document& document);

bool is_containerlab_line(std::string_view line);
Cabling read_containerlab(const Document& document);

// `host` is the one that lldpctl ran on, or empty to find that out from the file.
bool is_lldp_line(std::string_view line);
Cabling read_lldp(const Document& document, const std::string& host);

bool is_cable_list_header(std::string_view line);
bool is_bare_cable_list(const Document& document);  // one with no header
Cabling read_cable_list(const Document& document);

// The output of `dump_fts` or `ibroute`, for any number of switches.
bool is_forwarding_line(std::string_view line);
std::vector<ForwardingTable> read_forwarding_tables(const Document& document);

}  // namespace graylink

// Graphviz graphs, as Cumulus's Prescriptive Topology Manager and NVIDIA Air use them.
#include <algorithm>
#include <map>
#include <memory>
#include <mutex>

#include <cgraph.h>
#include <fmt/core.h>

#include "core/topology/formats/builder.hpp"
#include "core/topology/formats/dot_extent.hpp"
#include "core/topology/formats/formats.hpp"
#include "core/topology/formats/rate.hpp"
#include "core/topology/names.hpp"

namespace graylink {
namespace {

// In a quoted string cgraph undoes \" and leaves \\ as it is.
std::string unescaped(std::string_view text) {
  std::string out;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) == "\\\\") ++i;
    out += text[i];
  }
  return out;
}

// The text from the graph's first line on. Earlier lines are blanked, to keep line numbers right.
std::string graph_text(const Document& document) {
  std::string text;
  bool started = false;
  document.for_each_line([&](std::string_view line, size_t) {
    if (!started && is_dot_line(line)) {
      started = true;
      // A strict graph would lose its parallel cables.
      if (Scanner scanner(line); scanner.skip("strict")) line = scanner.rest();
    }
    if (started) text += line;
    text += '\n';
  });
  return text;
}

using Graph = std::unique_ptr<Agraph_t, decltype(&agclose)>;

Graph parse(const Document& document) {
  const std::string text(checked_graph(document, graph_text(document)));
  static std::string complaints;  // cgraph's callback takes no context
  complaints.clear();
  agseterrf([](char* message) {
    if (complaints.size() < 1000) complaints += message;
    return 0;
  });
  agreadline(1);
  Graph graph(agmemread(text.c_str()), agclose);
  if (graph && agreseterrors() < AGERR) return graph;
  agreseterrors();
  Scanner scanner(complaints);
  scanner.skip_past("syntax error");
  const size_t line = scanner.skip_past("in line") ? scanner.whole().value_or(0) : 0;
  std::string_view rest = scanner.rest();
  document.refuse(line, fmt::format(R"(bad dot syntax {}; write cables as "leaf1":"swp1" -- )"
                                    R"("spine1":"swp2", with a closing brace after the last)",
                                    rest.empty() ? "at the end" : take_until(rest, "\n")));
}

class DotReader {
 public:
  explicit DotReader(const Document& document)
      : document_(document), graph_(parse(document)), builder_(document, Cabling::Basis::declared) {
    for (const int kind : {AGNODE, AGEDGE}) {
      for (Agsym_t* symbol = agnxtattr(graph_.get(), kind, nullptr); symbol != nullptr;
           symbol = agnxtattr(graph_.get(), kind, symbol)) {
        symbols_.insert({{kind, lower(symbol->name)}, symbol});
      }
    }
  }

  Cabling read() && {
    Agraph_t* graph = graph_.get();
    std::map<unsigned, Agedge_t*> edges;  // in the file's order
    for (Agnode_t* node = agfstnode(graph); node != nullptr; node = agnxtnode(graph, node)) {
      ends_[node] = read_node(node);
      for (Agedge_t* edge = agfstout(graph, node); edge != nullptr; edge = agnxtout(graph, edge)) {
        edges[AGSEQ(edge)] = edge;
      }
    }
    for (const auto& [order, edge] : edges) {
      builder_.cable(0, {read_end(edge, agtail(edge), "tailport", "a_ip"),
                         read_end(edge, aghead(edge), "headport", "b_ip"),
                         parse_rate(attribute(edge, AGEDGE, "rate_gbps") + "G"),
                         parse_rate(attribute(edge, AGEDGE, "possible_gbps") + "G")});
    }
    return std::move(builder_.cabling);
  }

 private:
  std::string attribute(void* object, int kind, const std::string& name) const {
    const auto [first, last] = symbols_.equal_range({kind, name});
    for (auto symbol = first; symbol != last; ++symbol) {
      const std::string_view value = trim(agxget(object, symbol->second));
      if (!value.empty()) return unescaped(value);
    }
    return "";
  }

  Cabling::End read_node(Agnode_t* node) {
    std::string name = unescaped(agnameof(node));
    std::string role = lower(attribute(node, AGNODE, "function"));
    if (role.empty()) role = lower(attribute(node, AGNODE, "role"));
    const std::string guid = Scanner(attribute(node, AGNODE, "guid")).guid().value_or("");
    std::vector<std::string> addresses;
    const std::string listed = attribute(node, AGNODE, "addresses");
    for (std::string_view rest = listed; !rest.empty();) {
      if (auto address = canonical_ip(take_until(rest, " ,"))) addresses.push_back(*address);
    }

    Cabling& cabling = builder_.cabling;
    Cabling::End end;
    if (role == "nic") {
      const std::string host = attribute(node, AGNODE, "host");
      end.device = builder_.device(0, host.empty() ? name.substr(0, name.find('/')) : host,
                                   -Cabling::kStated);
      end.nic = cabling.nics.size();
      cabling.nics.push_back({end.device, document_.checked_name(0, name), guid, addresses});
      return end;
    }
    if (role.empty() && std::ranges::count(name, ':') == 1) {  // "leaf1:swp1"
      end.port = name.substr(name.find(':') + 1);
      name.resize(name.find(':'));
    }
    end.device = builder_.device(0, name, switchness(node, role));
    cabling.devices[end.device].guid = guid;
    cabling.devices[end.device].addresses = std::move(addresses);
    return end;
  }

  int switchness(Agnode_t* node, const std::string& role) const {
    if (const int sign = switchness_of_name(role); sign != 0) {
      return sign > 0 ? Cabling::kStated : -Cabling::kStated;
    }
    const std::string os = lower(attribute(node, AGNODE, "os"));
    if (contains(os, "cumulus") || contains(os, "sonic")) return Cabling::kLikely;
    return contains(os, "ubuntu") ? -Cabling::kHinted : 0;
  }

  Cabling::End read_end(Agedge_t* edge, Agnode_t* node, const char* port_key,
                        const char* address_key) const {
    Cabling::End end = ends_.at(node);
    if (end.port.empty()) end.port = attribute(edge, AGEDGE, port_key);
    end.address = canonical_ip(attribute(edge, AGEDGE, address_key)).value_or("");
    return end;
  }

  const Document& document_;
  Graph graph_;
  CablingBuilder builder_;
  std::multimap<std::pair<int, std::string>, Agsym_t*> symbols_;
  std::map<Agnode_t*, Cabling::End> ends_;
};

}  // namespace

bool is_dot_line(std::string_view line) {
  Scanner scanner(line);
  scanner.skip("strict");
  std::string_view keyword = scanner.rest();
  if (!is_one_of(lower(take_until(keyword, " \t{\"")), {"graph", "digraph"})) return false;
  scanner.skip_past("graph");
  std::string_view rest = scanner.rest();
  if (scanner.between('"', '"')) return scanner.rest().empty() || scanner.skip("{");
  return trim(take_until(rest, "{")).find_first_of(" \t,;:=") == std::string_view::npos;
}

Cabling read_dot(const Document& document) {
  static std::mutex cgraph;  // its parser is global
  const std::scoped_lock lock(cgraph);
  return DotReader(document).read();
}

}  // namespace graylink

#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/util/error.hpp"
#include "core/util/json_writer.hpp"
#include "service/export/link_states.hpp"
#include "service/export/link_totals.hpp"
#include "service/page/layout.hpp"

// The page's API, and the snapshot that it is served from. web/api.d.ts declares the responses. All
// text in a response is printable().
namespace graylink::service {

// The fabric has no such node or link, or no longer has it.
class NotFound : public Error {
 public:
  using Error::Error;
};

// A request's parameters. An empty value is the same as none.
class Query {
 public:
  void set(const std::string& name, const std::string& value);
  std::string_view text(const std::string& name) const;
  size_t number(const std::string& name, size_t otherwise) const;  // throws Error

  // A cache key that does not depend on the parameters' order. web/source.js computes the same key.
  std::string key(std::string_view route) const;

 private:
  std::map<std::string, std::string> values_;
};

// One view of the hub, or one verdict, with what every answer needs worked out.
struct PageSnapshot {
  PageSnapshot(std::shared_ptr<const HubView> shown, std::shared_ptr<const FabricLayout> rows,
               std::vector<LinkSums> link_sums, LinkHistory link_history);

  std::shared_ptr<const HubView> view;
  const Verdict& verdict() const { return *view->verdict; }
  const Topology& fabric() const { return *view->verdict->fabric; }
  std::shared_ptr<const FabricLayout> layout;
  std::vector<LinkSums> sums;
  LinkHistory history;
  std::vector<LinkState> links;
  std::vector<LinkState> nodes;
  std::vector<size_t> by_harm;  // the verdict's findings, the worst first and the silenced last
  std::map<LinkId, const Finding*> blamed;  // the links of findings that name one cable

  std::string name(NodeId node) const;
  NodeId node_named(std::string_view name) const;  // throws NotFound

  // The links from one node to another, which are several where cables run in parallel.
  std::vector<LinkId> links_between(NodeId from, NodeId to) const;

  // The parameters that ask for a link's history, and for the part of the fabric around a range
  // of one row. They hold names, since ids change with the fabric.
  Json link_query(LinkId link) const;
  Json scope_query(NodeId first, NodeId last) const;

  // A link's ends and ports, and its state and recent figures each way.
  Json cable(LinkId link) const;
};

// What identifies a finding in the page's URL. Only a hub's findings have ids.
std::string key_of(const Finding& finding);

// What a finding is called on the page: its id, or in a saved one its place in the report.
uint64_t number_of(const Verdict& verdict, size_t index);

// To four significant digits; null if unknown.
Json figure(std::optional<double> value);

Json overview(const PageSnapshot& snapshot, const Query& query);
Json fabric_scene(const PageSnapshot& snapshot, const Query& query);
Json heat_map(const PageSnapshot& snapshot, const Query& query);
Json link_history(const PageSnapshot& snapshot, const Query& query);
Json unobserved_links(const PageSnapshot& snapshot, const Query& query);
Json agent_list(const PageSnapshot& snapshot, const Query& query);
Json name_list(const PageSnapshot& snapshot, const Query& query);
Json search(const PageSnapshot& snapshot, const Query& query);

// The answer of the route with this name. Throws NotFound, or Error for a bad parameter.
Json ask(const PageSnapshot& snapshot, std::string_view route, const Query& query);

}  // namespace graylink::service

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// The rows of the ledger. Each kind lists its columns once, in each(), and its table, its JSON and
// its reader all follow from that. `t` is the Unix second at which a row's slot begins.
namespace graylink::wan {

constexpr std::string_view kOwnerPending = "owner pending";
constexpr std::string_view kOther = "other";
constexpr int64_t kYear2100 = 4'102'444'800;  // a later time is a mistake

// The owner of some bytes, and where they went. What is unknown is empty.
struct Labels {
  std::string user;
  std::string program;
  std::string workflow;
  std::string from_site;
  std::string to_site;
  std::string via;  // "tcp", "udp", "nfs", or a service's name
  std::string host;
  std::string server;
  std::string mount;
  std::string file;

  auto operator<=>(const Labels&) const = default;

  static void each(auto& it, auto&& visit) {
    visit("user", it.user);
    visit("program", it.program);
    visit("workflow", it.workflow);
    visit("from_site", it.from_site);
    visit("to_site", it.to_site);
    visit("via", it.via);
    visit("host", it.host);
    visit("server", it.server);
    visit("mount", it.mount);
    visit("file", it.file);
  }
};

// What one end saw. The row counts unless some recorder has made the claim that it yields to.
struct Usage {
  int64_t t = 0;
  Labels labels;
  std::string peer;       // the far end's address
  int64_t port = 0;       // of the end that accepted the connection
  int64_t outbound = 0;   // 1 if this end sent the bytes
  int64_t yields_to = 0;  // a Claim's id, or 0
  int64_t bytes = 0;
  double variance = 0;  // from sampling

  static void each(auto& it, auto&& visit) {
    visit("t", it.t);
    visit("bytes", it.bytes);
    visit("variance", it.variance);
    visit("yields_to", it.yields_to);
    Labels::each(it.labels, visit);
    visit("peer", it.peer);
    visit("port", it.port);
    visit("outbound", it.outbound);
  }
};

// A recorder's notice that it counts the bytes of an address, or of a service's port, in a slot.
// Also the store's note that it has taken a batch.
struct Claim {
  int64_t t = 0;
  int64_t id = 0;

  auto operator<=>(const Claim&) const = default;

  static void each(auto& it, auto&& visit) {
    visit("t", it.t);
    visit("id", it.id);
  }
};

// What the maker of a claim counted in one direction, in a slot that it recorded only in part. The
// rows that yield to the claim count beyond that.
struct Partial {
  int64_t t = 0;
  int64_t claim = 0;
  std::string from_site;
  std::string to_site;
  int64_t bytes = 0;

  static void each(auto& it, auto&& visit) {
    visit("t", it.t);
    visit("claim", it.claim);
    visit("from_site", it.from_site);
    visit("to_site", it.to_site);
    visit("bytes", it.bytes);
  }
};

// A line of a service's log. Its slot is the one in which it ended.
struct Transfer {
  int64_t t = 0;
  int64_t id = 0;  // the same whenever that line is read
  double began = 0;
  double ended = 0;
  Labels labels;
  int64_t bytes = 0;
  // From 1, among the lines of its file with the same content; 0 if the log gave an id. It goes in
  // a batch, and is no column.
  int64_t occurrence = 0;

  static void each(auto& it, auto&& visit) {
    visit("t", it.t);
    visit("id", it.id);
    visit("began", it.began);
    visit("ended", it.ended);
    Labels::each(it.labels, visit);
    visit("bytes", it.bytes);
  }
};

// TCP's resends and round trips from one address to another.
struct PathSample {
  int64_t t = 0;
  std::string from_site;
  std::string to_site;
  std::string src;
  std::string dst;
  int64_t segments = 0;
  int64_t resent = 0;
  double rtt_us = 0;
  double least_rtt_us = 0;

  static void each(auto& it, auto&& visit) {
    visit("t", it.t);
    visit("from_site", it.from_site);
    visit("to_site", it.to_site);
    visit("src", it.src);
    visit("dst", it.dst);
    visit("segments", it.segments);
    visit("resent", it.resent);
    visit("rtt_us", it.rtt_us);
    visit("least_rtt_us", it.least_rtt_us);
  }
};

// What the switches counted in one direction of a circuit, during `seconds` of a slot.
struct Octets {
  int64_t t = 0;
  std::string circuit;
  std::string from_site;
  double seconds = 0;
  double octets = 0;
  double bits_per_second = 0;  // that the ports can carry; 0 if unknown

  static void each(auto& it, auto&& visit) {
    visit("t", it.t);
    visit("circuit", it.circuit);
    visit("from_site", it.from_site);
    visit("seconds", it.seconds);
    visit("octets", it.octets);
    visit("bits_per_second", it.bits_per_second);
  }
};

// What a budget did, or would have done. Here `t` is the second itself.
struct Action {
  int64_t t = 0;
  std::string action;  // "throttle", "release" or "refrain"
  std::string circuit;
  std::string from_site;
  std::string to_site;
  std::string user;
  std::string workflow;
  std::string reason;
  std::string outcome;  // "done", "dry run", or "failed: WHY"

  static void each(auto& it, auto&& visit) {
    visit("t", it.t);
    visit("action", it.action);
    visit("circuit", it.circuit);
    visit("from_site", it.from_site);
    visit("to_site", it.to_site);
    visit("user", it.user);
    visit("workflow", it.workflow);
    visit("reason", it.reason);
    visit("outcome", it.outcome);
  }
};

// What a recorder ships for a slot. It counts once, however often it is sent.
struct Batch {
  static constexpr int64_t kVersion = 1;

  int64_t id = 0;
  int64_t t = 0;
  int64_t slot_s = 0;
  std::vector<Usage> usage;
  std::vector<Usage> pending;  // through a service's sockets, which its log should explain
  std::vector<Usage> nearby;   // within a site, or with no site: for `wan peers` alone
  std::vector<Claim> claims;
  std::vector<Partial> partials;
  std::vector<Transfer> transfers;
  std::vector<PathSample> paths;
  std::vector<Octets> octets;

  static void each_list(auto& it, auto&& visit) {
    visit("usage", it.usage);
    visit("pending", it.pending);
    visit("nearby", it.nearby);
    visit("claims", it.claims);
    visit("partials", it.partials);
    visit("transfers", it.transfers);
    visit("paths", it.paths);
    visit("octets", it.octets);
  }
};

// From 1 to 2^53 - 1, so that JSON holds it. It is the same on every host and in every release.
int64_t id_of(std::string_view text);

// Equal for two transfers that differ in no more than their ids and hosts, within one process.
int64_t fingerprint(const Transfer& transfer);

int64_t slot_of(double unix_seconds, int64_t slot_s);
double unix_now();

std::string to_json_text(const Batch& batch);
Batch read_batch(std::string_view json);

}  // namespace graylink::wan

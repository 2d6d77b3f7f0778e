#pragma once

#include <functional>
#include <map>

#include "counters/totals.hpp"

// Reads a switch's counters from a Prometheus server that holds them already.
namespace graylink::counters {

struct PrometheusSource {
  std::string url;
  std::string token;
  bool plain_token = false;  // it may go to an http URL beyond loopback
  std::string switch_label;  // empty to try the usual ones
  std::string switch_value;  // of that label; a domain or a port number may follow it
  std::string port_label;    // empty to try the usual ones
  std::vector<std::pair<std::string, std::string>> metrics;  // a site's patterns and their meanings
};

// Posts a form to a path below the source's URL, and returns the body of the answer or throws.
using PostForm = std::function<std::string(const std::string& path, const std::string& query)>;

// Throws Error for a source that can never be asked.
using ConnectPrometheus =
    std::function<PostForm(const PrometheusSource&, std::chrono::milliseconds timeout)>;

// Whether a site may map a metric to this name.
bool is_prometheus_meaning(std::string_view name);

class PrometheusReader {
 public:
  PrometheusReader(std::string name, PrometheusSource source, PostForm post);

  // Each port's newest samples, with the time at which Prometheus took them. Throws.
  std::vector<PortTotals> read();

 private:
  std::string query(const std::string& label) const;
  std::vector<PortTotals> ports_in(std::string_view answer);

  std::string name_;
  PrometheusSource source_;
  PostForm post_;
  std::map<std::string, uint32_t> numbers_;  // given to the ports as they appear
};

}  // namespace graylink::counters

#include "counters/rdma_netlink.hpp"

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include "base/netlink.hpp"
#include "base/os_error.hpp"

namespace graylink::counters {
namespace {

using netlink::Attributes;
using netlink::Request;
using Statistics = std::vector<std::pair<std::string, uint64_t>>;

Request request_for(rdma_nldev_command command, Request::Scope scope) {
  return {static_cast<uint16_t>(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command)), scope};
}

Statistics statistics_in(const Attributes& attributes) {
  Statistics statistics;
  for (const Attributes& entry : attributes.nest(RDMA_NLDEV_ATTR_STAT_HWCOUNTERS)
                                     .nests(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY)) {
    if (const auto value = entry.number<uint64_t>(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE)) {
      statistics.emplace_back(entry.text(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME), *value);
    }
  }
  return statistics;
}

QpSet qp_set_in(const Attributes& entry) {
  QpSet set{.id = entry.number<uint32_t>(RDMA_NLDEV_ATTR_STAT_COUNTER_ID).value_or(0),
            .pid = entry.number<uint32_t>(RDMA_NLDEV_ATTR_RES_PID),
            .program = entry.text(RDMA_NLDEV_ATTR_RES_KERN_NAME),
            .counters = statistics_in(entry)};
  for (const auto& qp : entry.nest(RDMA_NLDEV_ATTR_RES_QP).nests(RDMA_NLDEV_ATTR_RES_QP_ENTRY)) {
    if (const auto qpn = qp.number<uint32_t>(RDMA_NLDEV_ATTR_RES_LQPN)) set.qpns.push_back(*qpn);
  }
  return set;
}

// Asks about one port. Each request has a socket of its own, so none waits behind another.
class PortLink {
 public:
  explicit PortLink(const PortIdentity& port) : device_(port.device), number_(port.number) {}

  // Returns 0 or an errno.
  int ask(Request& request, const std::function<void(const Attributes&)>& visit) {
    try {
      netlink::Socket socket(NETLINK_RDMA);
      if (!index_) find_device(socket);
      if (!index_) return ENODEV;
      request.put_u32(RDMA_NLDEV_ATTR_DEV_INDEX, *index_);
      return socket.ask(request.put_u32(RDMA_NLDEV_ATTR_PORT_INDEX, number_), visit);
    } catch (const OsError& error) {
      return error.code();
    }
  }

 private:
  void find_device(netlink::Socket& socket) {
    Request request = request_for(RDMA_NLDEV_CMD_GET, Request::Scope::dump);
    const int code = socket.ask(request, [&](const Attributes& device) {
      if (device.text(RDMA_NLDEV_ATTR_DEV_NAME) != device_) return;
      index_ = device.number<uint32_t>(RDMA_NLDEV_ATTR_DEV_INDEX);
    });
    if (code != 0) index_.reset();
  }

  std::string device_;
  uint32_t number_;
  std::optional<uint32_t> index_;
};

class RdmaStatisticsReader final : public Reader {
 public:
  RdmaStatisticsReader(const PortIdentity& port, std::unique_ptr<Reader> fallback)
      : link_(port), fallback_(std::move(fallback)) {}

  bool read(Reading& reading) override {
    if (unanswered_) return fallback_->read(reading);
    Statistics statistics;
    Request request = request_for(RDMA_NLDEV_CMD_STAT_GET, Request::Scope::one);
    const int code =
        link_.ask(request, [&](const Attributes& reply) { statistics = statistics_in(reply); });
    unanswered_ = !layout_ && statistics.empty();
    if (unanswered_) return fallback_->read(reading);
    if (code != 0) throw OsError(code, "query the hardware counters", "read the kernel's log");

    // Optional counters come and go.
    if (!layout_ || !std::ranges::equal(statistics, layout_->counters, {},
                                        &Statistics::value_type::first, &Counter::name)) {
      std::vector<std::string> names(statistics.size());
      std::ranges::transform(statistics, names.begin(), &Statistics::value_type::first);
      layout_ = Layout::of(Source::hw_counters, names);
    }
    reading.layout = layout_;
    reading.values.resize(statistics.size());
    std::ranges::transform(statistics, reading.values.begin(), &Statistics::value_type::second);
    return true;
  }

 private:
  PortLink link_;
  std::unique_ptr<Reader> fallback_;
  std::shared_ptr<const Layout> layout_;
  bool unanswered_ = false;
};

class QpSetsReader final : public Reader {
 public:
  explicit QpSetsReader(const PortIdentity& port) : link_(port) {}

  bool read(Reading& reading) override {
    Request request = request_for(RDMA_NLDEV_CMD_STAT_GET, Request::Scope::dump);
    request.put_u32(RDMA_NLDEV_ATTR_STAT_RES, RDMA_NLDEV_ATTR_RES_QP);
    const int code = link_.ask(request, [&](const Attributes& reply) {
      for (const Attributes& entry :
           reply.nest(RDMA_NLDEV_ATTR_STAT_COUNTER).nests(RDMA_NLDEV_ATTR_STAT_COUNTER_ENTRY)) {
        reading.qp_sets.push_back(qp_set_in(entry));
      }
    });
    return code == 0;
  }

 private:
  PortLink link_;
};

}  // namespace

std::unique_ptr<Reader> rdma_statistics_reader(const PortIdentity& port,
                                               std::unique_ptr<Reader> fallback) {
  return std::make_unique<RdmaStatisticsReader>(port, std::move(fallback));
}

std::unique_ptr<Reader> qp_sets_reader(const PortIdentity& port) {
  return std::make_unique<QpSetsReader>(port);
}

}  // namespace graylink::counters

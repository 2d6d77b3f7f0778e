#include "verbs/trials.hpp"

#include <thread>

#include "verbs/datagram_port.hpp"

namespace graylink::verbs {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestTrial = 250ms;  // for one packet
constexpr auto kClockBase = 20ms;
constexpr double kClockTolerance = 0.1;
constexpr uint16_t kRefusalTries = 3;

// What `look` gives, as soon as that is anything.
auto await(auto look) {
  for (const Time end = Clock::now() + kLongestTrial; Clock::now() < end;) {
    if (auto found = look()) return found;
    std::this_thread::sleep_for(200us);
  }
  return look();
}

template <class Event>
std::optional<Event> await_event(DatagramPort& port) {
  return await([&]() -> std::optional<Event> {
    while (const auto event = port.poll()) {
      if (const auto* it = std::get_if<Event>(&*event)) return *it;
    }
    return std::nullopt;
  });
}

}  // namespace

std::optional<bool> clock_keeps_time(const PortInfo& port) {
  DatagramPort own(port);
  const std::optional<NicClock> clock = own.clock();
  if (!clock) return std::nullopt;
  const DatagramPort::Destination self = own.resolve(own.endpoint().address, 0, {});
  struct Stamp {
    Time before;
    std::optional<DatagramPort::Departure> left;
    Time after;
  };
  const auto stamp = [&] {
    const Time before = Clock::now();
    own.send(self, {}, kMessageBytes, 0);
    return Stamp{before, await_event<DatagramPort::Departure>(own), Clock::now()};
  };
  const Stamp first = stamp();
  std::this_thread::sleep_for(kClockBase);
  const Stamp second = stamp();
  if (!first.left || !second.left) return std::nullopt;
  const auto counted = clock->between(first.left->ticks, second.left->ticks);
  return counted >= (1 - kClockTolerance) * (second.before - first.after) &&
         counted <= (1 + kClockTolerance) * (second.after - first.before);
}

std::optional<bool> source_port_is_known(const PortInfo& port, const std::string& router,
                                         const PathTracer::OpenSocket& open_socket) {
  constexpr uint32_t kAnyQp = 2;
  constexpr uint8_t kFarEnough = 64;
  DatagramPort own(port);
  for (uint16_t slot = 0; slot < kRefusalTries; ++slot) {
    const auto socket = open_socket({.interface = port.interface,
                                     .src = port.ip,
                                     .dst = router,
                                     .sport = own.endpoint().port_slots.at(slot)});
    const auto is_refused = [&] { return await([&] { return socket->was_refused(); }); };
    const DatagramPort::Destination to = own.resolve({.ip = router, .qpn = kAnyQp}, slot, {});
    own.send(to, {}, kMessageBytes, 0);
    if (is_refused()) return true;
    // The router may refuse nothing, not even the socket's own.
    socket->send(kFarEnough);
    if (!is_refused()) return std::nullopt;
  }
  return false;
}

std::optional<uint8_t> class_on_arrival(const PortInfo& from, const PortInfo& to,
                                        ServiceClass service) {
  DatagramPort sender(from);
  DatagramPort receiver(to);
  const Peer& peer = receiver.endpoint().address;
  const DatagramPort::Destination way = sender.resolve(peer, 0, service);
  sender.send(way, {.key = peer.key}, kMessageBytes, 0);
  const auto arrival = await_event<DatagramPort::Arrival>(receiver);
  return arrival ? std::optional(arrival->tclass) : std::nullopt;
}

}  // namespace graylink::verbs

#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace graylink::verbs {

// The first bytes of every probe and reply, and all of a small one.
constexpr uint32_t kMessageBytes = 64;
using MessageBytes = std::array<uint8_t, kMessageBytes>;

// A train of full-size packets is 64 KiB at most, which is below the queue at which switches begin
// to mark packets or to send pause frames.
constexpr uint8_t kTrainPackets = 16;

// A selective acknowledgement of a flow's last 64 probes. It distinguishes a lost probe from a lost
// reply.
struct SelectiveAck {
  uint32_t newest = 0;
  uint64_t seen = 0;  // bit n stands for probe newest - n

  // Returns false if this probe had arrived already.
  bool add(uint32_t sequence);
  std::optional<bool> arrived(uint32_t sequence) const;

  bool operator==(const SelectiveAck&) const = default;
};

struct ProbeMessage {
  enum class Type : uint8_t {
    probe = 1,
    reply = 2,          // carries the responder's time, by its software clock
    stamped_reply = 3,  // a follow-up will carry it, by the NIC's clock
    follow_up = 4,
    train = 5,         // one packet of it
    return_train = 6,  // answers a whole train, and carries its spacing as `responder_ns`
  };
  static constexpr uint8_t kUnknownHops = 255;
  static constexpr uint32_t kUntimed = UINT32_MAX;  // as `responder_ns`

  Type type = Type::probe;
  uint64_t key = 0;  // the receiver's
  uint32_t flow = 0;
  uint32_t sequence = 0;
  uint8_t hops = kUnknownHops;  // the routers that the receiver's packets on this flow pass

  // Probes only: where and how to reply.
  uint64_t reply_key = 0;
  uint32_t reply_qpn = 0;
  uint16_t reply_slot = 0;
  uint8_t tclass = 0;
  uint8_t sl = 0;

  // Replies only.
  SelectiveAck sack;
  uint32_t responder_ns = 0;

  uint8_t position = 0;  // in a train

  MessageBytes encode() const;
  static std::optional<ProbeMessage> decode(const MessageBytes& bytes);

  bool operator==(const ProbeMessage&) const = default;
};

}  // namespace graylink::verbs

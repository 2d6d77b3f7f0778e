#include "verbs/probe_message.hpp"

namespace graylink::verbs {
namespace {

constexpr uint32_t kMagic = 0x474C'5001;  // "GLP" and the version of this layout

// The layout: these fields in order, each big-endian, then zeros.
template <class Message, class Visit>
void for_each_field(Message& m, Visit visit) {
  const auto each = [&](auto&... field) {
    static_assert(sizeof(kMagic) + (sizeof(field) + ...) <= kMessageBytes);
    (visit(field), ...);
  };
  each(m.type, m.hops, m.tclass, m.sl, m.key, m.flow, m.sequence, m.reply_key, m.reply_qpn,
       m.reply_slot, m.sack.newest, m.sack.seen, m.responder_ns, m.position);
}

}  // namespace

bool SelectiveAck::add(uint32_t sequence) {
  const auto ahead = static_cast<int32_t>(sequence - newest);
  if (ahead > 0 || seen == 0) {
    seen = (ahead > 0 && ahead < 64 ? seen << ahead : 0) | 1;
    newest = sequence;
    return true;
  }
  const std::optional<bool> before = arrived(sequence);
  if (before) seen |= uint64_t{1} << (newest - sequence);
  return !before.value_or(false);
}

std::optional<bool> SelectiveAck::arrived(uint32_t sequence) const {
  const uint32_t age = newest - sequence;
  return seen != 0 && age < 64 ? std::optional((seen >> age & 1) != 0) : std::nullopt;
}

MessageBytes ProbeMessage::encode() const {
  MessageBytes bytes{};
  size_t at = 0;
  const auto put = [&](auto field) {
    for (size_t i = sizeof(field); i-- > 0;) {
      bytes.at(at++) = static_cast<uint8_t>(static_cast<uint64_t>(field) >> (8 * i));
    }
  };
  put(kMagic);
  for_each_field(*this, put);
  return bytes;
}

std::optional<ProbeMessage> ProbeMessage::decode(const MessageBytes& bytes) {
  size_t at = 0;
  const auto get = [&]<class Field>(Field& field) {
    uint64_t value = 0;
    for (size_t i = 0; i < sizeof(field); ++i) value = value << 8 | bytes.at(at++);
    field = static_cast<Field>(value);
  };
  uint32_t magic = 0;
  ProbeMessage message;
  get(magic);
  for_each_field(message, get);
  const bool known =
      magic == kMagic && message.type >= Type::probe && message.type <= Type::return_train;
  return known ? std::optional(message) : std::nullopt;
}

}  // namespace graylink::verbs

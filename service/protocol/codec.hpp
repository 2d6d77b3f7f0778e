#pragma once

#include <cmath>
#include <concepts>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <google/protobuf/arena.h>
#include <google/protobuf/message_lite.h>

// A message or a stored value is one byte with its version, and then a protobuf message. Whatever
// reads one throws Error if it is damaged.
namespace graylink::service::codec {

std::string serialize(uint8_t version, const google::protobuf::MessageLite& message);

// The message must be on an arena, which is held to 128 MiB. `remedy` is for another version.
void parse(uint8_t version, std::string_view bytes, std::string_view remedy,
           google::protobuf::MessageLite& message);

// A message on an arena of its own, so that its parts need no allocation each.
template <class Message>
class Owned {
 public:
  Message& operator*() const { return *message_; }
  Message* operator->() const { return message_; }

 private:
  google::protobuf::Arena arena_;
  Message* message_ = google::protobuf::Arena::CreateMessage<Message>(&arena_);
};

void require(bool holds, std::string_view problem);

template <std::floating_point T>
T finite(T value) {
  require(std::isfinite(value), "a number is not finite");
  return value;
}

// Protobuf has no integers below 32 bits, and lets any value of an enum through.
template <class T>
T narrow(int64_t value, int64_t most = std::numeric_limits<T>::max()) {
  require(value >= 0 && value <= most, "a number is too large");
  return static_cast<T>(value);
}

template <class T>
std::optional<T> if_set(bool is_set, T value) {
  return is_set ? std::optional<T>(std::move(value)) : std::nullopt;
}

// Converts each item of a repeated field.
auto list_of(const auto& items, const auto& convert) {
  std::vector<decltype(convert(*items.begin()))> list;
  list.reserve(items.size());
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

}  // namespace graylink::service::codec

#pragma once

#include <bit>
#include <chrono>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/util/error.hpp"

// A compact binary form for plain structs. One function template, found in this namespace, lists a
// struct's fields for both directions:
//
//   void fields(auto& io, Is<Peer> auto& peer) { io(peer.ip, peer.qpn); }
//
// Whole numbers are LEB128, floats are little-endian IEEE 754, and a string, list or map starts
// with its length. An enum needs a `last_of` that gives its largest value.
namespace graylink::service::wire {

static_assert(std::endian::native == std::endian::little);

template <class T, class Plain>
concept Is = std::same_as<std::remove_const_t<T>, Plain>;

// Brings this namespace into the lookup of `last_of`.
struct Tag {};

class Writer {
 public:
  static constexpr bool kReads = false;

  void operator()(const auto&... values) { (put(values), ...); }
  std::string bytes() && { return std::move(bytes_); }

 private:
  template <class T>
  void put(const T& value) {
    if constexpr (std::is_floating_point_v<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof(value));
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      auto rest = static_cast<uint64_t>(value);
      for (; rest >= 0x80; rest >>= 7) bytes_ += static_cast<char>(rest | 0x80);
      bytes_ += static_cast<char>(rest);
    } else if constexpr (std::same_as<T, std::string>) {
      put(value.size());
      bytes_ += value;
    } else if constexpr (std::ranges::range<T>) {
      put(value.size());
      for (const auto& item : value) put(item);
    } else {
      fields(*this, value);
    }
  }

  template <class T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }

  template <class A, class B>
  void put(const std::pair<A, B>& pair) {
    (*this)(pair.first, pair.second);
  }

  std::string bytes_;
};

// Throws Error for anything that a Writer cannot have written, and for a float that is not finite.
class Reader {
 public:
  static constexpr bool kReads = true;

  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  void operator()(auto&... values) { (get(values), ...); }

  static void require(bool holds, std::string_view what) {
    if (!holds) throw Error("the data is damaged or is not graylink's: {}", what);
  }

 private:
  static constexpr size_t kMapNodeBytes = 32;

  std::string_view take(size_t count) {
    require(count <= rest_.size(), "it ends too soon");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  uint64_t whole(uint64_t most) {
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
      require(shift < 64, "a number is too long");
      const auto byte = static_cast<uint8_t>(take(1)[0]);
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) break;
    }
    require(value <= most, "a number is too large");
    return value;
  }

  // An item of one byte may take hundreds once it is read, so the message's size is no bound.
  uint64_t count_of_items(size_t item_bytes) {
    const uint64_t count = whole(rest_.size());
    require(count <= room_ / item_bytes, "its lists would take more than 128 MiB");
    room_ -= count * item_bytes;
    return count;
  }

  template <class T>
  void get(T& value) {
    if constexpr (std::is_floating_point_v<T>) {
      std::memcpy(&value, take(sizeof(value)).data(), sizeof(value));
      require(std::isfinite(value), "a number is not finite");
    } else if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(whole(static_cast<uint64_t>(last_of(Tag(), value))));
    } else if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(whole(std::numeric_limits<T>::max()));
    } else if constexpr (std::same_as<T, std::string>) {
      value = take(whole(UINT64_MAX));
    } else {
      fields(*this, value);
    }
  }

  template <class T>
  void get(std::optional<T>& value) {
    if (whole(1) == 1) get(value.emplace());
  }

  template <class T>
  void get(std::vector<T>& values) {
    const uint64_t count = count_of_items(sizeof(T));
    values.reserve(count);
    for (uint64_t i = 0; i < count; ++i) get(values.emplace_back());
  }

  template <class Key, class Value>
  void get(std::map<Key, Value>& values) {
    for (uint64_t left = count_of_items(kMapNodeBytes + sizeof(Key) + sizeof(Value)); left > 0;
         --left) {
      Key key{};
      get(key);
      get(values[key]);
    }
  }

  std::string_view rest_;
  size_t room_ = size_t{128} << 20;
};

// A message is its version and then its fields. Bytes after the last field are ignored, so that a
// later release can add fields at the end without a new version.
std::string encode(uint32_t version, const auto& message) {
  Writer writer;
  writer(version, message);
  return std::move(writer).bytes();
}

template <class Message>
Message decode(uint32_t version, std::string_view bytes, std::string_view remedy) {
  Reader reader(bytes);
  uint32_t found = 0;
  reader(found);
  if (found != version) throw Error("the format is version {}, not {}; {}", found, version, remedy);
  Message message{};
  reader(message);
  return message;
}

}  // namespace graylink::service::wire

#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

struct mnl_socket;  // NOLINT(readability-identifier-naming): libmnl's name
struct nlmsghdr;    // NOLINT(readability-identifier-naming): the kernel's

// Requests to the kernel, through libmnl.
namespace graylink::netlink {

// The attributes of a message or of a nest. They point into the reply.
class Attributes {
 public:
  explicit Attributes(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  // The payload of the first attribute of this type; empty if there is none.
  std::span<const uint8_t> bytes(uint16_t type) const;
  std::string text(uint16_t type) const;
  Attributes nest(uint16_t type) const { return Attributes(bytes(type)); }
  std::vector<Attributes> nests(uint16_t type) const;

  // A number, or the first of an array of them.
  template <class T>
  std::optional<T> number(uint16_t type) const {
    const std::span<const uint8_t> payload = bytes(type);
    if (payload.size() < sizeof(T)) return std::nullopt;
    T value;
    std::memcpy(&value, payload.data(), sizeof(T));
    return value;
  }

 private:
  std::span<const uint8_t> bytes_;
};

class Request {
 public:
  enum class Scope { one, dump };

  Request(uint16_t type, Scope scope);
  static Request generic(uint16_t family, uint8_t command, uint8_t version);

  Request& put_u8(uint16_t type, uint8_t value);
  Request& put_u32(uint16_t type, uint32_t value);
  Request& put_text(uint16_t type, const std::string& value);
  Request& put_nest(uint16_t type, const std::function<void()>& fill);

 private:
  friend class Socket;
  static constexpr size_t kMaxBytes = 256;

  nlmsghdr* header() { return reinterpret_cast<nlmsghdr*>(buffer_.data()); }

  std::vector<uint32_t> buffer_;
  size_t extra_header_ = 0;
};

class Socket {
 public:
  explicit Socket(int bus);  // throws OsError

  // Sends a request and visits each message of the reply. Returns 0 or an errno.
  [[nodiscard]] int ask(Request& request, const std::function<void(const Attributes&)>& visit);

  // The number of a generic netlink family, if the kernel has it.
  std::optional<uint16_t> family(const std::string& name);

 private:
  struct Close {
    void operator()(mnl_socket* socket) const;
  };

  std::unique_ptr<mnl_socket, Close> socket_;
  uint32_t sequence_ = 0;
};

}  // namespace graylink::netlink

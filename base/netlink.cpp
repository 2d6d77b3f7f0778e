#include "base/netlink.hpp"

#include <algorithm>
#include <array>
#include <exception>

#include <libmnl/libmnl.h>
#include <linux/genetlink.h>

#include "base/os_error.hpp"

namespace graylink::netlink {
namespace {

constexpr size_t kReplyBytes = 32768;  // the most that the kernel puts in one datagram of a dump

// Calls `visit` with the payload of each attribute of this type, for as long as it returns true.
template <class Visit>
void each(std::span<const uint8_t> bytes, uint16_t type, Visit visit) {
  const auto* attribute = reinterpret_cast<const nlattr*>(bytes.data());
  auto left = static_cast<int>(bytes.size());
  while (left > 0 && mnl_attr_ok(attribute, left)) {
    if (mnl_attr_get_type(attribute) == type &&
        !visit(std::span(static_cast<const uint8_t*>(mnl_attr_get_payload(attribute)),
                         mnl_attr_get_payload_len(attribute)))) {
      return;
    }
    left -= MNL_ALIGN(attribute->nla_len);
    attribute = mnl_attr_next(attribute);
  }
}

void require_room(bool fitted) {
  if (!fitted) throw OsError(EMSGSIZE, "build a netlink request", "use a shorter name");
}

struct Delivery {
  const std::function<void(const Attributes&)>& visit;
  size_t extra_header;
  std::exception_ptr failure;  // may not pass through libmnl's frames
};

int deliver(const nlmsghdr* message, void* context) {
  auto& delivery = *static_cast<Delivery*>(context);
  const std::span payload(static_cast<const uint8_t*>(mnl_nlmsg_get_payload(message)),
                          mnl_nlmsg_get_payload_len(message));
  try {
    delivery.visit(Attributes(payload.subspan(std::min(delivery.extra_header, payload.size()))));
  } catch (...) {
    delivery.failure = std::current_exception();
    return MNL_CB_STOP;
  }
  return MNL_CB_OK;
}

// A failed dump reports its error in the last message, which libmnl treats as a normal end.
int failure_of_dump(const void* reply, ssize_t size) {
  auto left = static_cast<int>(size);
  for (const auto* message = static_cast<const nlmsghdr*>(reply); mnl_nlmsg_ok(message, left);
       message = mnl_nlmsg_next(message, &left)) {
    if (message->nlmsg_type == NLMSG_DONE && mnl_nlmsg_get_payload_len(message) >= sizeof(int))
      return -std::min(*static_cast<const int*>(mnl_nlmsg_get_payload(message)), 0);
  }
  return 0;
}

}  // namespace

std::span<const uint8_t> Attributes::bytes(uint16_t type) const {
  std::span<const uint8_t> first;
  each(bytes_, type, [&](std::span<const uint8_t> payload) {
    first = payload;
    return false;
  });
  return first;
}

std::string Attributes::text(uint16_t type) const {
  const std::span<const uint8_t> payload = bytes(type);
  return {payload.begin(), std::ranges::find(payload, 0)};
}

std::vector<Attributes> Attributes::nests(uint16_t type) const {
  std::vector<Attributes> all;
  each(bytes_, type, [&](std::span<const uint8_t> payload) {
    all.emplace_back(payload);
    return true;
  });
  return all;
}

Request::Request(uint16_t type, Scope scope) : buffer_(kMaxBytes / sizeof(uint32_t)) {
  nlmsghdr* message = mnl_nlmsg_put_header(buffer_.data());
  message->nlmsg_type = type;
  message->nlmsg_flags = NLM_F_REQUEST | (scope == Scope::dump ? NLM_F_DUMP : NLM_F_ACK);
}

Request Request::generic(uint16_t family, uint8_t command, uint8_t version) {
  Request request(family, Scope::one);
  request.extra_header_ = sizeof(genlmsghdr);
  *static_cast<genlmsghdr*>(mnl_nlmsg_put_extra_header(request.header(), sizeof(genlmsghdr))) = {
      .cmd = command, .version = version};
  return request;
}

Request& Request::put_u8(uint16_t type, uint8_t value) {
  require_room(mnl_attr_put_u8_check(header(), kMaxBytes, type, value));
  return *this;
}

Request& Request::put_u32(uint16_t type, uint32_t value) {
  require_room(mnl_attr_put_u32_check(header(), kMaxBytes, type, value));
  return *this;
}

Request& Request::put_text(uint16_t type, const std::string& value) {
  require_room(mnl_attr_put_strz_check(header(), kMaxBytes, type, value.c_str()));
  return *this;
}

Request& Request::put_nest(uint16_t type, const std::function<void()>& fill) {
  nlattr* nest = mnl_attr_nest_start_check(header(), kMaxBytes, type);
  require_room(nest != nullptr);
  fill();
  mnl_attr_nest_end(header(), nest);
  return *this;
}

void Socket::Close::operator()(mnl_socket* socket) const {
  mnl_socket_close(socket);
}

Socket::Socket(int bus) : socket_(mnl_socket_open2(bus, SOCK_CLOEXEC)) {
  if (!socket_) throw OsError(errno, "open a netlink socket", "allow the AF_NETLINK family");
}

int Socket::ask(Request& request, const std::function<void(const Attributes&)>& visit) {
  nlmsghdr* message = request.header();
  message->nlmsg_seq = ++sequence_;
  if (mnl_socket_sendto(socket_.get(), message, message->nlmsg_len) < 0) return errno;

  const auto reply = std::make_unique_for_overwrite<std::array<uint32_t, kReplyBytes / 4>>();
  Delivery delivery{visit, request.extra_header_};
  int status = MNL_CB_OK;
  ssize_t size = 0;
  while (status == MNL_CB_OK) {
    size = mnl_socket_recvfrom(socket_.get(), reply.get(), kReplyBytes);
    if (size < 0) return errno;
    status = mnl_cb_run(reply.get(), size, sequence_, 0, deliver, &delivery);
  }
  if (delivery.failure) std::rethrow_exception(delivery.failure);
  return status == MNL_CB_ERROR ? errno : failure_of_dump(reply.get(), size);
}

std::optional<uint16_t> Socket::family(const std::string& name) {
  Request request = Request::generic(GENL_ID_CTRL, CTRL_CMD_GETFAMILY, 1);
  std::optional<uint16_t> number;
  const int code = ask(request.put_text(CTRL_ATTR_FAMILY_NAME, name), [&](const Attributes& reply) {
    number = reply.number<uint16_t>(CTRL_ATTR_FAMILY_ID);
  });
  return code == 0 ? number : std::nullopt;
}

}  // namespace graylink::netlink

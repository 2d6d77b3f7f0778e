#include "base/snmp.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <mutex>
#include <stdexcept>

#include <fmt/core.h>
#include <netdb.h>
#include <openssl/crypto.h>
#include <poll.h>

// clang-format off: net-snmp's headers need this order.
#include <net-snmp/net-snmp-config.h>
#include <net-snmp/net-snmp-includes.h>
#include <net-snmp/library/large_fd_set.h>
// clang-format on

namespace graylink::snmp {
namespace {

using Clock = std::chrono::steady_clock;
using Oid = std::vector<oid>;

constexpr size_t kShortestPassword = 8;
constexpr size_t kLongestSecret = 255;
constexpr size_t kColumnsPerRequest = 8;
constexpr size_t kValuesPerRequest = 48;  // about what fits in one frame

struct Protocol {
  std::string_view name;
  std::span<oid> identifier;
};

const auto kAuthProtocols = std::to_array<Protocol>({{"MD5", usmHMACMD5AuthProtocol},
                                                     {"SHA", usmHMACSHA1AuthProtocol},
                                                     {"SHA-224", usmHMAC128SHA224AuthProtocol},
                                                     {"SHA-256", usmHMAC192SHA256AuthProtocol},
                                                     {"SHA-384", usmHMAC256SHA384AuthProtocol},
                                                     {"SHA-512", usmHMAC384SHA512AuthProtocol}});
const auto kPrivacyProtocols = std::to_array<Protocol>({{"AES", usmAESPrivProtocol},
                                                        {"AES-128", usmAESPrivProtocol},
                                                        {"AES-192", usmAES192PrivProtocol},
                                                        {"AES-256", usmAES256PrivProtocol},
                                                        {"AES-192-C", usmAES192CiscoPrivProtocol},
                                                        {"AES-256-C", usmAES256CiscoPrivProtocol}});

// Ignores case and hyphens. Returns an empty OID for an unknown name.
std::span<oid> protocol_named(std::span<const Protocol> protocols, std::string name) {
  std::erase(name, '-');
  for (const Protocol& protocol : protocols) {
    std::string known(protocol.name);
    std::erase(known, '-');
    if (strcasecmp(known.c_str(), name.c_str()) == 0) return protocol.identifier;
  }
  return {};
}

struct Endpoint {
  std::string host;
  std::string port = "161";
};

std::optional<Endpoint> endpoint_of(const std::string& address) {
  Endpoint endpoint{address};
  const size_t colon = address.rfind(':');
  if (colon != std::string::npos && (address.find(':') == colon || address[colon - 1] == ']')) {
    endpoint = {address.substr(0, colon), address.substr(colon + 1)};
  }
  if (endpoint.host.starts_with('[') && endpoint.host.ends_with(']')) {
    endpoint.host = endpoint.host.substr(1, endpoint.host.size() - 2);
  }
  uint16_t port = 0;
  const char* end = endpoint.port.data() + endpoint.port.size();
  const bool valid = std::from_chars(endpoint.port.data(), end, port).ptr == end && port != 0 &&
                     !endpoint.host.empty() &&
                     endpoint.host.find_first_of(" \t/[]") == std::string::npos;
  return valid ? std::optional(endpoint) : std::nullopt;
}

// The address in net-snmp's syntax. It is resolved here, outside the library's lock, so that slow
// DNS does not block other polls.
std::string peer_of(const std::string& address) {
  const Endpoint endpoint = endpoint_of(address).value_or(Endpoint());
  const addrinfo hints{.ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  int code = getaddrinfo(endpoint.host.c_str(), nullptr, &hints, &found);
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  std::array<char, NI_MAXHOST> ip{};
  if (code == 0) {
    code = getnameinfo(found->ai_addr, found->ai_addrlen, ip.data(), ip.size(), nullptr, 0,
                       NI_NUMERICHOST);
  }
  if (code != 0) {
    throw std::runtime_error(
        fmt::format("cannot resolve {}: {}; give its address", endpoint.host, gai_strerror(code)));
  }
  return found->ai_family == AF_INET6 ? fmt::format("udp6:[{}]:{}", ip.data(), endpoint.port)
                                      : fmt::format("udp:{}:{}", ip.data(), endpoint.port);
}

// net-snmp keeps its users and clocks in globals, so one thread at a time may be inside it.
// init_snmp() is left out: it would load MIBs and configuration, and write under /var/lib.
std::unique_lock<std::mutex> enter_library() {
  static std::mutex& mutex = *[] {
    netsnmp_register_loghandler(NETSNMP_LOGHANDLER_NONE, LOG_DEBUG);
    netsnmp_session unused;
    snmp_sess_init(&unused);
    netsnmp_ds_set_string(NETSNMP_DS_LIBRARY_ID, NETSNMP_DS_LIB_APPTYPE, "graylink");
    init_snmpv3("graylink");
    snmp_call_callbacks(SNMP_CALLBACK_LIBRARY, SNMP_CALLBACK_POST_PREMIB_READ_CONFIG, nullptr);
    snmp_call_callbacks(SNMP_CALLBACK_LIBRARY, SNMP_CALLBACK_POST_READ_CONFIG, nullptr);
    // A poll may outlive main(), and must stay out of OpenSSL once its exit handlers run.
    static auto* const never_destroyed = new std::mutex;
    std::atexit([] { never_destroyed->lock(); });
    return never_destroyed;
  }();
  return std::unique_lock(mutex);
}

struct FreePdu {
  void operator()(netsnmp_pdu* pdu) const { snmp_free_pdu(pdu); }
};
using Pdu = std::unique_ptr<netsnmp_pdu, FreePdu>;

// An open session. It holds the library's lock, except while it waits.
class Session {
 public:
  explicit Session(netsnmp_session& settings)
      : lock_(enter_library()), handle_(snmp_sess_open(&settings)) {
    if (handle_ == nullptr) {
      throw std::runtime_error("cannot open a socket; check the route and the limit on open files");
    }
  }
  ~Session() {
    snmp_sess_close(handle_);
    OPENSSL_thread_stop();  // the program may exit before this thread has freed its own state
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // SNMPv3 engine discovery. The library's own would hold the lock while it waits for the agent.
  void discover_engine() {
    netsnmp_session& session = *snmp_sess_session(handle_);
    Pdu probe(snmp_pdu_create(SNMP_MSG_GET));
    probe->version = SNMP_VERSION_3;
    probe->securityName = strdup("");
    probe->securityLevel = SNMP_SEC_LEVEL_NOAUTH;
    probe->securityModel = SNMP_SEC_MODEL_USM;
    session.flags |= SNMP_FLAGS_DONT_PROBE;
    suspects_ = "its address and its access list";
    exchange(std::move(probe));
    suspects_ = "the privacy and its password";  // an agent drops what it cannot decrypt
    if (session.securityEngineIDLen == 0) {
      throw std::runtime_error("it tells no engine ID; check that it speaks SNMP v3");
    }
    if (usm_create_user_from_session(&session) != SNMPERR_SUCCESS) {
      throw std::runtime_error("net-snmp cannot make keys for it; choose another auth or privacy");
    }
  }

  // The response or report to a request.
  Pdu exchange(Pdu request) {
    waiting_ = true;
    if (snmp_sess_async_send(handle_, request.get(), on_event, this) == 0) {
      throw std::runtime_error(
          fmt::format("cannot send: {}; check the route to it",
                      snmp_api_errstring(snmp_sess_session(handle_)->s_snmp_errno)));
    }
    std::ignore = request.release();
    while (waiting_) wait();
    if (reply_) return std::move(reply_);
    throw std::runtime_error(fmt::format("it does not answer; check {}", suspects_));
  }

 private:
  static int on_event(int event, netsnmp_session* /*session*/, int /*id*/, netsnmp_pdu* pdu,
                      void* context) {
    auto& self = *static_cast<Session*>(context);
    const bool received = event == NETSNMP_CALLBACK_OP_RECEIVED_MESSAGE;
    // After it learns the agent's engine time from a report, the library resends the request.
    const bool resent = event == NETSNMP_CALLBACK_OP_RESEND ||
                        (received && pdu->command == SNMP_MSG_REPORT &&
                         snmpv3_get_report_type(pdu) == SNMPERR_NOT_IN_TIME_WINDOW);
    if (resent) return 1;
    if (received) self.reply_.reset(snmp_clone_pdu(pdu));
    self.waiting_ = false;
    return 1;
  }

  void wait() {
    constexpr int kTickMs = 50;
    pollfd socket{.fd = snmp_sess_transport(handle_)->sock, .events = POLLIN};
    lock_.unlock();
    const bool readable = poll(&socket, 1, kTickMs) > 0;
    lock_.lock();
    if (readable) {
      netsnmp_large_fd_set set;
      netsnmp_large_fd_set_init(&set, std::max(socket.fd + 1, FD_SETSIZE));
      NETSNMP_LARGE_FD_ZERO(&set);
      NETSNMP_LARGE_FD_SET(socket.fd, &set);
      snmp_sess_read2(handle_, &set);
      netsnmp_large_fd_set_cleanup(&set);
    }
    if (waiting_) snmp_sess_timeout(handle_);
  }

  std::unique_lock<std::mutex> lock_;
  void* handle_;
  const char* suspects_ = "its address, its access list and the community";  // causes of a timeout
  bool waiting_ = false;
  Pdu reply_;
};

Value value_of(const netsnmp_variable_list& variable) {
  switch (variable.type) {
    case ASN_OCTET_STR:
      return {.text = {reinterpret_cast<const char*>(variable.val.string), variable.val_len}};
    case ASN_COUNTER64:
      return {variable.val.counter64->high << 32 | variable.val.counter64->low};
    case ASN_COUNTER:
    case ASN_GAUGE:
    case ASN_TIMETICKS:
    case ASN_INTEGER:
      return {static_cast<uint32_t>(*variable.val.integer)};
    default:
      return {};
  }
}

// How far the walk of one column has come.
struct Cursor {
  Oid column;
  Oid last;
  Column* values = nullptr;
  size_t seen = 0;
  bool done = false;

  void take(const netsnmp_variable_list& variable) {
    const std::span name(variable.name, variable.name_length);
    done = done || variable.type == SNMP_ENDOFMIBVIEW || name.size() <= column.size() ||
           !std::ranges::equal(column, name.first(column.size()));
    if (done) return;
    if (!std::ranges::lexicographical_compare(last, name) || ++seen > Client::kMaxRows) {
      throw std::runtime_error(fmt::format(
          "a table of its goes in circles, or past {} rows; update its agent", Client::kMaxRows));
    }
    last.assign(name.begin(), name.end());
    const auto index = static_cast<uint32_t>(name[column.size()]);
    const Value value = value_of(variable);
    if (name.size() == column.size() + 1) {
      (*values)[index] = value;
    } else if (name.size() == column.size() + 2 && value.number) {
      std::optional<uint64_t>& sum = (*values)[index].number;
      sum = sum.value_or(0) + *value.number;
    }
  }
};

Oid oid_of(std::string_view dotted) {
  Oid parts;
  for (const char* at = dotted.begin(); at < dotted.end(); ++at) {
    at = std::from_chars(at, dotted.end(), parts.emplace_back()).ptr;
    if (at == dotted.end()) break;
  }
  return parts;
}

void require_success(netsnmp_pdu& reply) {
  if (reply.command == SNMP_MSG_REPORT) {
    throw std::runtime_error(fmt::format("it refuses us: {}; check the user and its passwords",
                                         snmp_api_errstring(snmpv3_get_report_type(&reply))));
  }
  if (reply.errstat != SNMP_ERR_NOERROR || reply.variables == nullptr) {
    throw std::runtime_error(fmt::format("it answers \"{}\"; check what this user may read",
                                         snmp_errstring(static_cast<int>(reply.errstat))));
  }
}

void walk_columns(Session& session, std::vector<Cursor> cursors) {
  const Clock::time_point deadline = Clock::now() + Client::kTimeLimit;
  size_t most_values = kValuesPerRequest;
  while (!cursors.empty()) {
    if (Clock::now() > deadline) throw std::runtime_error("it answers too slowly; check its load");
    const size_t width = std::min({cursors.size(), kColumnsPerRequest, most_values});
    Pdu request(snmp_pdu_create(SNMP_MSG_GETBULK));
    request->non_repeaters = 0;
    request->max_repetitions = static_cast<long>(most_values / width);
    for (const Cursor& cursor : std::span(cursors).first(width)) {
      snmp_add_null_var(request.get(), cursor.last.data(), cursor.last.size());
    }
    const Pdu reply = session.exchange(std::move(request));
    if (reply->errstat == SNMP_ERR_TOOBIG && most_values > 1) {
      most_values /= 2;
      continue;
    }
    require_success(*reply);
    size_t i = 0;
    for (auto* variable = reply->variables; variable != nullptr;
         variable = variable->next_variable) {
      cursors[i++ % width].take(*variable);
    }
    std::erase_if(cursors, [](const Cursor& cursor) { return cursor.done; });
  }
}

}  // namespace

std::string problem_with(const Target& target) {
  const auto too_short = [](const std::string& password) {
    return !password.empty() && password.size() < kShortestPassword;
  };
  if (!endpoint_of(target.address)) return "its address is not one; give HOST or HOST:PORT";
  if (target.user.empty() && target.community.empty()) {
    return "it has no credentials; give a community for v2c, or a user for v3";
  }
  if (std::max({target.community.size(), target.user.size(), target.context.size()}) >
      kLongestSecret) {
    return "its community, user or context is longer than 255 bytes; check them";
  }
  if (target.user.empty()) return "";
  if (protocol_named(kAuthProtocols, target.auth).empty()) {
    return "its auth is unknown; give MD5, SHA, SHA-224, SHA-256, SHA-384 or SHA-512";
  }
  if (protocol_named(kPrivacyProtocols, target.privacy).empty()) {
    return "its privacy is unknown; give AES, AES-192, AES-256, AES-192-C or AES-256-C";
  }
  if (too_short(target.auth_password) || too_short(target.privacy_password)) {
    return "a password is too short; SNMP v3 takes 8 characters or more";
  }
  if (target.auth_password.empty() && !target.privacy_password.empty()) {
    return "privacy needs authentication; give an auth_password too";
  }
  return "";
}

// net-snmp's settings point into the target. Keys are costly to derive, so they are kept.
struct Client::Settings {
  Target target;
  std::optional<netsnmp_session> session;

  netsnmp_session derive() {
    const auto lock = enter_library();
    netsnmp_session settings;
    snmp_sess_init(&settings);
    settings.timeout = std::chrono::microseconds(target.timeout).count();
    settings.retries = target.retries;
    if (target.user.empty()) {
      settings.version = SNMP_VERSION_2c;
      settings.community = reinterpret_cast<u_char*>(target.community.data());
      settings.community_len = target.community.size();
      return settings;
    }
    settings.version = SNMP_VERSION_3;
    settings.securityModel = SNMP_SEC_MODEL_USM;
    settings.securityName = target.user.data();
    settings.securityNameLen = target.user.size();
    settings.contextName = target.context.data();
    settings.contextNameLen = target.context.size();
    settings.securityLevel = SNMP_SEC_LEVEL_NOAUTH;

    const std::span<oid> auth = protocol_named(kAuthProtocols, target.auth);
    const auto derive_key = [&](const std::string& password, std::span<u_char> key) {
      size_t size = key.size();
      if (generate_Ku(auth.data(), static_cast<u_int>(auth.size()),
                      reinterpret_cast<const u_char*>(password.data()), password.size(), key.data(),
                      &size) != SNMPERR_SUCCESS) {
        throw std::runtime_error("OpenSSL refuses to derive a key; choose another auth");
      }
      return size;
    };
    if (target.auth_password.empty()) return settings;
    settings.securityLevel = SNMP_SEC_LEVEL_AUTHNOPRIV;
    settings.securityAuthProto = auth.data();
    settings.securityAuthProtoLen = auth.size();
    settings.securityAuthKeyLen = derive_key(target.auth_password, settings.securityAuthKey);

    if (target.privacy_password.empty()) return settings;
    const std::span<oid> privacy = protocol_named(kPrivacyProtocols, target.privacy);
    settings.securityLevel = SNMP_SEC_LEVEL_AUTHPRIV;
    settings.securityPrivProto = privacy.data();
    settings.securityPrivProtoLen = privacy.size();
    settings.securityPrivKeyLen = derive_key(target.privacy_password, settings.securityPrivKey);
    return settings;
  }
};

Client::Client(Target target) : settings_(new Settings{std::move(target)}) {}

Client::~Client() = default;

std::vector<Column> Client::walk(std::span<const std::string_view> oids) {
  if (const std::string problem = problem_with(settings_->target); !problem.empty()) {
    throw std::runtime_error(problem);
  }
  std::string peer = peer_of(settings_->target.address);
  if (!settings_->session) settings_->session = settings_->derive();
  netsnmp_session settings = *settings_->session;
  settings.peername = peer.data();

  std::vector<Column> columns(oids.size());
  std::vector<Cursor> cursors;
  cursors.reserve(oids.size());
  for (size_t i = 0; i < oids.size(); ++i) {
    cursors.push_back({oid_of(oids[i]), oid_of(oids[i]), &columns[i]});
  }
  Session session(settings);
  if (settings.version == SNMP_VERSION_3) session.discover_engine();
  walk_columns(session, std::move(cursors));
  return columns;
}

}  // namespace graylink::snmp

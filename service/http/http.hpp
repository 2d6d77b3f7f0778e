#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// As much HTTP as agents and hubs need. The server is Boost.Beast's, which is slow to compile,
// and the client is libcurl's.
namespace graylink::service {

struct HostPort {
  std::string host;
  uint16_t port = 0;

  std::string text() const;
};

// "HOST:PORT" or "[IPV6]:PORT". `source` names where the text came from, for errors.
HostPort parse_host_port(std::string_view text, std::string_view source);

// The same, or ":PORT" for every address. Port 0 is any free one.
HostPort parse_listen_address(std::string_view text, std::string_view source);

struct Url {
  bool tls = false;
  HostPort server;
  std::string path;   // empty, or it starts with a slash
  std::string query;  // still escaped, without the question mark
  std::string user;
  std::string password;

  std::string target() const;  // the path and the query, for a request
  std::string origin() const;  // for messages: the rest may hold a secret
};

// An http or https URL. A bare HOST:PORT is taken to be http.
Url parse_url(std::string_view text, std::string_view source);
std::string url_escaped(std::string_view text);
std::string url_unescaped(std::string_view text);

using HttpFields = std::vector<std::pair<std::string, std::string>>;

// The value of a header, whose name matches in any case; empty if there is none.
std::string_view header_in(const HttpFields& headers, std::string_view name);
HttpFields parse_query(std::string_view query);

struct HttpRequest {
  std::string method = "GET";  // a HEAD request is handled as GET
  std::string target;          // the path and the query, as they came
  std::string path;            // unescaped, without the query
  HttpFields query;            // unescaped
  HttpFields headers;
  std::string body;
  std::string peer;  // the client's address
  bool is_encrypted = false;

  std::string_view header(std::string_view name) const { return header_in(headers, name); }
  std::optional<std::string> parameter(std::string_view name) const;
};

struct HttpResponse {
  unsigned status = 200;
  std::string body;
  std::string content_type = "text/plain; charset=utf-8";
  HttpFields headers;

  std::string_view header(std::string_view name) const { return header_in(headers, name); }
};

// PEM files. A server needs the first two; a client trusts `authority`, or else the system's.
struct TlsFiles {
  std::string certificate;
  std::string key;
  std::string authority;
};

// Throws unless the files that are named can be used.
void check_tls(const TlsFiles& files);

// The token that a client's TLS identity stands for, or empty. See service/http/access.hpp.
using TokenLookup = std::function<std::string(std::string_view identity)>;

// Serves on one thread of its own.
class HttpServer {
 public:
  // Answers a request. It may be kept, and called once from any thread.
  using Reply = std::function<void(HttpResponse)>;
  // Runs on the server's thread, so it must not wait. Whatever it throws is a 400.
  using Handler = std::function<void(HttpRequest, Reply)>;
  // Sees a request before any of its body is stored, and returns the refusal if there is one.
  using Gate = std::function<std::optional<HttpResponse>(const HttpRequest&)>;

  static constexpr size_t kMaxBodyBytes = size_t{16} << 20;
  static constexpr size_t kMaxHeaderBytes = size_t{16} << 10;

  struct Options {
    HostPort address;
    TlsFiles tls;
    Gate gate;
    TokenLookup tokens;  // if given, a client may also use TLS that is keyed by its token
    size_t max_connections = 70'000;
    size_t max_held_bytes = size_t{256} << 20;  // of the bodies of all unanswered requests
    std::chrono::milliseconds timeout{30'000};  // to send a request, or to read an answer
  };

  HttpServer(Options options, Handler handler);
  ~HttpServer();

  uint16_t port() const;

  // Whether listening on this host would be on loopback only. Throws if it has no address.
  static bool is_loopback(const std::string& host);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// The server could not be reached or did not answer, which trying again may mend.
class ConnectionError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// There is no safe way to show the server the token, so trying again will not help.
class TokenRefused : public ConnectionError {
 public:
  using ConnectionError::ConnectionError;
};

// Keeps one connection open, and opens another when that fails. It follows no redirect, and uses
// no proxy.
class HttpClient {
 public:
  // What becomes of a token on its way to an http URL beyond loopback.
  enum class PlainToken { keys_tls, is_refused, is_sent };

  struct Options {
    std::string token;  // sent as a bearer token; a user in the URL is sent as Basic
    TlsFiles tls;       // the certificate and key are the client's own, if the server asks
    std::chrono::milliseconds timeout{5000};  // for a whole exchange, finding the address included
    PlainToken plain_token = PlainToken::keys_tls;  // which only graylink's own servers take
  };

  // Only the URL's scheme, server and user matter here.
  HttpClient(const Url& url, Options options);
  ~HttpClient();

  // Each throws ConnectionError, or returns whatever the server answered.
  HttpResponse send(std::string_view method, std::string_view target, std::string_view body,
                    const HttpFields& headers = {});
  HttpResponse get(std::string_view target, const HttpFields& headers = {}) {
    return send("GET", target, {}, headers);
  }
  HttpResponse post(std::string_view target, std::string_view body,
                    const HttpFields& headers = {}) {
    return send("POST", target, body, headers);
  }

  // Makes the exchange in progress, and every later one, fail at once. For any thread.
  void cancel();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace graylink::service

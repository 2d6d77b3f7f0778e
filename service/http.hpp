#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

// As much HTTP as agents and hubs need. It hides Boost.Beast, which is slow to compile.
namespace graylink::service {

struct HostPort {
  std::string host;
  uint16_t port = 0;

  std::string text() const;
};

struct HttpResponse {
  unsigned status = 200;
  std::string body;
};

// Serves POST requests on one thread of its own.
class HttpServer {
 public:
  using Handler = std::function<HttpResponse(std::string_view path, const std::string& body)>;

  static constexpr size_t kMaxBodyBytes = size_t{16} << 20;
  static constexpr std::chrono::seconds kRequestTimeout{30};

  // With a token, every request must bear it. Without one, only loopback may be listened on.
  // A host that is a name means every address, since others may know it by another than ours.
  HttpServer(const HostPort& address, std::string token, Handler handler);
  ~HttpServer();

  uint16_t port() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// The server could not be reached or did not answer, which trying again may mend.
class ConnectionError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Keeps one connection open, and opens another when that fails.
class HttpClient {
 public:
  static constexpr std::chrono::seconds kTimeout{5};

  HttpClient(HostPort server, std::string token);
  ~HttpClient();

  HttpResponse post(std::string_view path, std::string body);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace graylink::service

#include "service/http.hpp"

#include <thread>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http.hpp>
#include <sys/resource.h>

#include "core/error.hpp"

namespace graylink::service {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using asio::ip::tcp;
using Request = http::request<http::string_body>;
using Response = http::response<http::string_body>;
// One type for every completion handler keeps the templates that are instantiated few.
using Done = std::function<void(beast::error_code, size_t)>;

// Takes as long for a near miss as for a wild guess.
bool same_secret(std::string_view given, std::string_view secret) {
  size_t difference = given.size() ^ secret.size();
  for (size_t i = 0; i < given.size(); ++i) difference |= given[i] ^ secret[i % secret.size()];
  return difference == 0;
}

asio::ip::address listening_address(asio::io_context& io, const HostPort& where, bool has_token) {
  beast::error_code error;
  asio::ip::address address = asio::ip::make_address(where.host, error);
  if (error) {
    const auto found = tcp::resolver(io).resolve(where.host, "", error);
    if (error || found.empty()) {
      throw Error("cannot resolve {}: {}; give rank 0's name or address", where.host,
                  error.message());
    }
    address = found.begin()->endpoint().address();
    if (has_token && where.host != "localhost") {
      return address.is_v6() ? asio::ip::address(asio::ip::address_v6::any())
                             : asio::ip::address_v4::any();
    }
  }
  if (!has_token && !address.is_loopback()) {
    throw Error(
        "listening on {} is beyond loopback and needs a token; give every rank the same "
        "one, as in: export GRAYLINK_TOKEN=$(openssl rand -hex 16)",
        where.text());
  }
  return address;
}

// Each agent holds a connection, and the usual soft limit is 1,024.
void allow_many_connections() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, const std::string& token, const HttpServer::Handler& handler)
      : stream_(std::move(socket)), token_(token), handler_(handler) {}

  void read_header() {
    parser_ = std::make_unique<http::request_parser<http::string_body>>();
    parser_->body_limit(HttpServer::kMaxBodyBytes);
    stream_.expires_after(HttpServer::kRequestTimeout);
    http::async_read_header(stream_, buffer_, *parser_, then(&Connection::read_body));
  }

 private:
  Done then(void (Connection::*next)()) {
    return [self = shared_from_this(), next](beast::error_code error, size_t) {
      if (!error) {
        (*self.*next)();
      } else if (error == http::error::body_limit) {
        self->respond({413, fmt::format("the body is larger than {} MiB; send less at a time",
                                        HttpServer::kMaxBodyBytes >> 20)},
                      false);
      }
    };
  }

  // A stranger is refused before any of the body is stored.
  void read_body() {
    const std::string given(parser_->get()[http::field::authorization]);
    if (!token_.empty() && !same_secret(given, "Bearer " + token_)) {
      respond({401, "the token is missing or wrong; give every rank the same GRAYLINK_TOKEN"},
              false);
    } else if (parser_->get().method() != http::verb::post) {
      respond({405, "only POST is served here"}, false);
    } else {
      http::async_read(stream_, buffer_, *parser_, then(&Connection::handle));
    }
  }

  void handle() {
    const Request& request = parser_->get();
    try {
      respond(handler_(std::string(request.target()), request.body()), request.keep_alive());
    } catch (const std::exception& error) {
      respond({400, error.what()}, request.keep_alive());
    }
  }

  void respond(HttpResponse answer, bool keep_alive) {
    response_ = Response(static_cast<http::status>(answer.status), 11, std::move(answer.body));
    response_.set(http::field::content_type,
                  answer.status == 200 ? "application/json" : "text/plain");
    response_.keep_alive(keep_alive);
    response_.prepare_payload();
    http::async_write(stream_, response_,
                      then(keep_alive ? &Connection::read_header : &Connection::linger));
  }

  // Closing with bytes unread would reset the connection, and the client would miss the refusal.
  void linger() {
    beast::error_code ignored;
    std::ignore = stream_.socket().shutdown(tcp::socket::shutdown_send, ignored);
    buffer_.clear();
    stream_.async_read_some(buffer_.prepare(4096), then(&Connection::linger));
  }

  beast::tcp_stream stream_;
  const std::string& token_;
  const HttpServer::Handler& handler_;
  beast::flat_buffer buffer_;
  std::unique_ptr<http::request_parser<http::string_body>> parser_;
  Response response_;
};

}  // namespace

std::string HostPort::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

class HttpServer::Impl {
 public:
  Impl(const HostPort& where, std::string token, Handler handler)
      : token_(std::move(token)), handler_(std::move(handler)) {
    const tcp::endpoint endpoint(listening_address(io_, where, !token_.empty()), where.port);
    try {
      acceptor_ = tcp::acceptor(io_, endpoint);
    } catch (const boost::system::system_error& error) {
      throw Error(
          "cannot listen on {}: {}; give --rendezvous an address of this host and a free port",
          where.text(), error.code().message());
    }
    port_ = acceptor_.local_endpoint().port();
    allow_many_connections();
    accept();
    thread_ = std::jthread([this](const std::stop_token& stop) {
      const std::stop_callback halt(stop, [this] { io_.stop(); });
      io_.run();
    });
  }

  uint16_t port() const { return port_; }

 private:
  void accept() {
    acceptor_.async_accept([this](beast::error_code error, tcp::socket socket) {
      if (!error) std::make_shared<Connection>(std::move(socket), token_, handler_)->read_header();
      // When descriptors run out, accepting again at once would spin.
      pause_.expires_after(std::chrono::milliseconds(error ? 100 : 0));
      pause_.async_wait(
          std::function<void(beast::error_code)>([this](beast::error_code) { accept(); }));
    });
  }

  std::string token_;
  Handler handler_;
  asio::io_context io_{1};
  tcp::acceptor acceptor_{io_};
  asio::steady_timer pause_{io_};
  uint16_t port_ = 0;
  std::jthread thread_;
};

HttpServer::HttpServer(const HostPort& address, std::string token, Handler handler)
    : impl_(std::make_unique<Impl>(address, std::move(token), std::move(handler))) {}

HttpServer::~HttpServer() = default;

uint16_t HttpServer::port() const {
  return impl_->port();
}

class HttpClient::Impl {
 public:
  Impl(HostPort server, std::string token) : server_(std::move(server)), token_(std::move(token)) {}

  HttpResponse post(std::string_view path, std::string body) {
    Request request(http::verb::post, std::string(path), 11, std::move(body));
    request.set(http::field::host, server_.text());
    request.set(http::field::content_type, "application/json");
    if (!token_.empty()) request.set(http::field::authorization, "Bearer " + token_);
    request.prepare_payload();

    stream_.expires_after(kTimeout);
    if (!stream_.socket().is_open()) connect();
    wait_for([&](const Done& done) { http::async_write(stream_, request, done); });
    http::response_parser<http::string_body> parser;
    parser.body_limit(HttpServer::kMaxBodyBytes);
    wait_for([&](const Done& done) { http::async_read(stream_, buffer_, parser, done); });
    if (!parser.keep_alive()) stream_.close();
    return {parser.get().result_int(), std::move(parser.get().body())};
  }

 private:
  void connect() {
    buffer_.clear();
    beast::error_code error;
    const auto found =
        tcp::resolver(io_).resolve(server_.host, std::to_string(server_.port), error);
    if (error) throw ConnectionError(error.message());
    wait_for([&](const Done& done) {
      stream_.async_connect(
          found, [done](beast::error_code result, const tcp::endpoint&) { done(result, 0); });
    });
    // Connecting again and again to a free local port ends in a socket connected to itself, which
    // would keep the server from listening there.
    if (stream_.socket().local_endpoint(error) == stream_.socket().remote_endpoint(error)) {
      std::ignore = stream_.socket().set_option(tcp::socket::linger(true, 0), error);
      stream_.close();
      throw ConnectionError("Connection refused");
    }
  }

  // Beast's timeouts apply only to asynchronous operations.
  void wait_for(const std::function<void(const Done&)>& start) {
    beast::error_code result;
    start([&](beast::error_code error, size_t) { result = error; });
    io_.restart();
    io_.run();
    if (!result) return;
    stream_.close();
    throw ConnectionError(result.message());
  }

  HostPort server_;
  std::string token_;
  asio::io_context io_{1};
  beast::tcp_stream stream_{io_};
  beast::flat_buffer buffer_;
};

HttpClient::HttpClient(HostPort server, std::string token)
    : impl_(std::make_unique<Impl>(std::move(server), std::move(token))) {}

HttpClient::~HttpClient() = default;

HttpResponse HttpClient::post(std::string_view path, std::string body) {
  return impl_->post(path, std::move(body));
}

}  // namespace graylink::service

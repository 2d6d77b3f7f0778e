#include <atomic>
#include <future>
#include <thread>

#include <absl/strings/escaping.h>
#include <boost/asio/ssl/error.hpp>
#include <fmt/core.h>

#include "service/http/stream.hpp"

namespace graylink::service {

using namespace http;
using namespace std::chrono_literals;

class HttpClient::Impl {
 public:
  Impl(const Url& url, Options options)
      : server_(url.server),
        timeout_(options.timeout),
        tls_(url.tls ? client_tls(options.tls) : nullptr) {
    if (!options.token.empty()) {
      if (!url.tls) plain_token_ = options.plain_token;
      if (plain_token_ == PlainToken::keys_tls) keyed_tls_ = keyed_client_tls(options.token);
      authorization_ = "Bearer " + std::move(options.token);
    } else if (!url.user.empty() || !url.password.empty()) {
      authorization_ = "Basic " + absl::Base64Escape(url.user + ":" + url.password);
    }
  }

  HttpResponse exchange(std::string_view method, std::string_view target, std::string_view body,
                        HttpFields headers) {
    const auto unless_given = [&](const char* name, const std::string& value) {
      if (!value.empty() && header_in(headers, name).empty()) headers.emplace_back(name, value);
    };
    unless_given("Host", server_.text());
    unless_given("User-Agent", "graylink");
    unless_given("Authorization", authorization_);
    if (method == "POST") unless_given("Content-Length", std::to_string(body.size()));
    std::string head = fmt::format("{} {} HTTP/1.1\r\n", method, target);
    finish_head(head, headers);

    deadline_ = Clock::now() + timeout_;
    try {
      if (!is_reusable()) connect();
      require(wait_for([&](const Done& done) { stream_->write(head, body, done); }));
      HttpResponse response = read_response();
      while (response.status / 100 == 1 && stream_) response = read_response();
      return response;
    } catch (const ConnectionError&) {
      stream_.reset();
      throw;
    }
  }

  void cancel() {
    cancelled_ = true;
    io_.stop();
  }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr size_t kMaxAnswerBytes = size_t{256} << 20;

  static void require(const ErrorCode& error) {
    if (error == asio::error::eof) throw ConnectionError("The server closed the connection");
    if (error) throw ConnectionError(error.message());
  }

  // Between exchanges a server has nothing to say, unless it is that it has closed the connection.
  bool is_reusable() {
    char byte = 0;
    return stream_ && buffer_.size() == 0 &&
           recv(stream_->socket().native_handle(), &byte, 1, MSG_PEEK | MSG_DONTWAIT) < 0 &&
           errno == EAGAIN;
  }

  // getaddrinfo cannot be interrupted, so it has a thread that can be left behind.
  std::vector<tcp::endpoint> resolve() {
    ErrorCode error;
    const asio::ip::address address = asio::ip::make_address(server_.host, error);
    if (!error) return {{address, server_.port}};
    if (!lookup_.valid()) {
      std::packaged_task task([server = server_] {
        asio::io_context io;
        ErrorCode failure;
        const auto found =
            tcp::resolver(io).resolve(server.host, std::to_string(server.port), failure);
        require(failure);
        return std::vector<tcp::endpoint>(found.begin(), found.end());
      });
      lookup_ = task.get_future();
      std::thread(std::move(task)).detach();
    }
    while (lookup_.wait_for(20ms) != std::future_status::ready) {
      if (cancelled_ || Clock::now() >= deadline_) throw ConnectionError("Name lookup timed out");
    }
    return lookup_.get();
  }

  void connect() {
    buffer_.clear();
    ErrorCode error = asio::error::host_not_found;
    bool is_keyed = false;
    for (const tcp::endpoint& endpoint : resolve()) {
      const bool is_exposed = !endpoint.address().is_loopback();
      if (is_exposed && plain_token_ == PlainToken::is_refused) {
        throw TokenRefused("The token would cross the network in the clear, so it was not sent");
      }
      is_keyed = is_exposed && keyed_tls_;
      stream_ = std::make_unique<Stream>(tcp::socket(io_), (is_keyed ? keyed_tls_ : tls_).get());
      error = wait_for([&](const Done& done) {
        stream_->socket().async_connect(endpoint, [done](ErrorCode result) { done(result, 0); });
      });
      if (!error) break;
    }
    require(error);
    tcp::socket& socket = stream_->socket();
    // Connecting again and again to a free local port ends in a socket connected to itself, which
    // would keep the server from listening there.
    if (socket.local_endpoint(error) == socket.remote_endpoint(error)) {
      std::ignore = socket.set_option(tcp::socket::linger(true, 0), error);
      require(asio::error::connection_refused);
    }
    std::ignore = socket.set_option(tcp::no_delay(true), error);
    error = wait_for([&](const Done& done) { stream_->greet_server(server_.host, done); });
    if (is_keyed && error.category() == asio::error::get_ssl_category()) {
      throw TokenRefused(
          "It refuses TLS keyed by this token, so the token is wrong, or the server is a proxy or "
          "an older graylink");
    }
    if (const std::string problem = stream_->certificate_problem(); !problem.empty()) {
      throw ConnectionError("Its certificate is not trusted: " + problem);
    }
    require(error);
  }

  HttpResponse read_response() {
    beast::http::response_parser<beast::http::string_body> parser;
    parser.body_limit(kMaxAnswerBytes);
    parser.header_limit(4 * HttpServer::kMaxHeaderBytes);
    parser.eager(true);
    while (require(feed(parser, buffer_)), !parser.is_done()) {
      ErrorCode error =
          wait_for([&](const Done& done) { stream_->read_some(buffer_.prepare(16'384), done); });
      buffer_.commit(last_read_);
      if (error && error != asio::error::timed_out && parser.is_header_done()) {
        parser.put_eof(error);  // a body of no stated length ends with its connection
      }
      require(error);
    }
    if (!parser.keep_alive()) stream_.reset();
    auto& message = parser.get();
    return {message.result_int(), std::move(message.body()),
            std::string(message[beast::http::field::content_type]), fields_of(message)};
  }

  ErrorCode wait_for(const std::function<void(const Done&)>& start) {
    std::optional<ErrorCode> result;
    start([&](ErrorCode error, size_t bytes) {
      result = error;
      last_read_ = bytes;
    });
    io_.restart();
    if (!cancelled_) io_.run_until(deadline_);
    if (result) return *result;
    stream_->close();
    while (!result) {
      io_.restart();
      io_.run();
    }
    return asio::error::timed_out;
  }

  HostPort server_;
  std::chrono::milliseconds timeout_;
  std::string authorization_;
  std::shared_ptr<Tls> tls_;
  std::shared_ptr<Tls> keyed_tls_;
  PlainToken plain_token_ = PlainToken::is_sent;
  std::future<std::vector<tcp::endpoint>> lookup_;
  asio::io_context io_{1};
  std::unique_ptr<Stream> stream_;
  beast::flat_buffer buffer_;
  size_t last_read_ = 0;
  Clock::time_point deadline_;
  std::atomic<bool> cancelled_ = false;
};

HttpClient::HttpClient(const Url& url, Options options)
    : impl_(std::make_unique<Impl>(url, std::move(options))) {}

HttpClient::~HttpClient() = default;

HttpResponse HttpClient::send(std::string_view method, std::string_view target,
                              std::string_view body, const HttpFields& headers) {
  return impl_->exchange(method, target, body, headers);
}

void HttpClient::cancel() {
  impl_->cancel();
}

}  // namespace graylink::service

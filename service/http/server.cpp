#include <mutex>
#include <thread>
#include <unordered_map>

#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <sys/resource.h>

#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "service/http/stream.hpp"

namespace graylink::service {
namespace http {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr size_t kSmallRead = 4096;
constexpr size_t kLargeRead = 65'536;
constexpr size_t kLargeAnswer = size_t{256} << 10;
constexpr auto kTimeToIntroduce = 1s;  // that a client gets while others wait for its place

asio::ip::address address_of(const std::string& host) {
  if (host.empty()) return asio::ip::address_v6::any();
  ErrorCode error;
  asio::ip::address address = asio::ip::make_address(host, error);
  if (!error) return address;
  if (host == "localhost") return asio::ip::address_v4::loopback();
  asio::io_context io;
  const auto found = tcp::resolver(io).resolve(host, "", error);
  if (error || found.empty()) {
    throw Error("cannot resolve {}: {}; give a name or an address of this host", host,
                error.message());
  }
  return found.begin()->endpoint().address();
}

// Each agent holds a connection, and the usual soft limit is 1,024. Some descriptors are kept
// back, so that a crowd of clients cannot keep the store from opening its files.
size_t allow_connections(size_t wanted) {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return wanted;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  return std::min<size_t>(wanted, files.rlim_max - std::min<rlim_t>(files.rlim_max / 2, 256));
}

class Connection;

// What a server's connections share. Only the server's thread touches it.
struct Site {
  HttpServer::Options options;
  HttpServer::Handler handler;
  std::function<HttpServer::Reply(uint64_t connection)> reply_to;
  std::unordered_map<uint64_t, std::shared_ptr<Connection>> connections;
  size_t held_bytes = 0;
  size_t unsent_bytes = 0;  // of large answers
};

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Site& site, uint64_t id, tcp::socket socket, Tls* tls)
      : site_(site), id_(id), stream_(std::move(socket), tls) {
    ErrorCode ignored;
    peer_ = name_key(stream_.socket().remote_endpoint(ignored).address().to_string());
    std::ignore = stream_.socket().set_option(tcp::no_delay(true), ignored);
  }

  void start() {
    deadline_ = Clock::now() + site_.options.timeout;
    stream_.handshake(then(&Connection::next_request));
  }

  bool is_overdue(Clock::time_point now) const { return now > deadline_; }

  // Whether it has had its time, and has yet to send a request that the gate lets in.
  bool is_stranger(Clock::time_point now) const { return now > stranger_from_; }

  void close() {
    hold(0);
    owe(0);
    stream_.close();
    site_.connections.erase(id_);
  }

  void respond(HttpResponse response) {
    hold(0);
    if (response.body.size() >= kLargeAnswer && site_.unsent_bytes > site_.options.max_held_bytes) {
      response = busy("too many answers are waiting to be read; ask again later\n");
    }
    response_ = std::move(response);
    owe(response_.body.size() >= kLargeAnswer ? response_.body.size() : 0);
    const auto status = beast::http::int_to_status(response_.status);
    head_ = fmt::format("HTTP/1.1 {} {}\r\nContent-Length: {}\r\nConnection: {}\r\n",
                        response_.status, std::string_view(beast::http::obsolete_reason(status)),
                        response_.body.size(), keep_alive_ ? "keep-alive" : "close");
    response_.headers.emplace_back("Content-Type", response_.content_type);
    finish_head(head_, response_.headers);
    deadline_ = Clock::now() + site_.options.timeout;
    stream_.write(head_, head_only_ ? std::string_view() : response_.body,
                  then(&Connection::on_written));
  }

 private:
  using Parser = beast::http::request_parser<beast::http::string_body>;

  Done then(void (Connection::*next)()) {
    return [self = shared_from_this(), next](ErrorCode error, size_t bytes) {
      self->last_read_ = bytes;
      if (error) {
        self->close();
      } else if (self->stream_.socket().is_open()) {
        (*self.*next)();
      }
    };
  }

  void hold(size_t bytes) { site_.held_bytes += bytes - std::exchange(held_, bytes); }

  void owe(size_t bytes) { site_.unsent_bytes += bytes - std::exchange(unsent_, bytes); }

  static HttpResponse busy(std::string why) {
    return {.status = 503, .body = std::move(why), .headers = {{"Retry-After", "1"}}};
  }

  void on_written() {
    std::exchange(response_, {});
    owe(0);
    if (keep_alive_) {
      next_request();
    } else {
      linger();
    }
  }

  void next_request() {
    if (buffer_.capacity() > 2 * kSmallRead) buffer_.shrink_to_fit();
    parser_ = std::make_unique<Parser>();
    parser_->body_limit(HttpServer::kMaxBodyBytes);
    parser_->header_limit(HttpServer::kMaxHeaderBytes);
    admitted_ = head_only_ = false;
    header_bytes_ = 0;
    deadline_ = Clock::now() + site_.options.timeout;
    parse();
  }

  void read() {
    const size_t most = admitted_ ? kLargeRead : kSmallRead;
    stream_.read_some(buffer_.prepare(most), then(&Connection::on_read));
  }

  void on_read() {
    buffer_.commit(last_read_);
    parse();
  }

  // Beast's own limit misses a header that comes a field at a time, and the lines between chunks.
  ErrorCode feed_parser() {
    const size_t before = buffer_.size();
    const ErrorCode error = feed(*parser_, buffer_);
    if (!admitted_) header_bytes_ += before - buffer_.size();
    const bool is_waiting = admitted_ ? !parser_->is_done() : !parser_->is_header_done();
    const size_t framing = (admitted_ ? 0 : header_bytes_) + (is_waiting ? buffer_.size() : 0);
    if (!error && framing > HttpServer::kMaxHeaderBytes) return beast::http::error::header_limit;
    return error;
  }

  void parse() {
    ErrorCode error = feed_parser();
    if (!error && !admitted_ && parser_->is_header_done()) {
      if (!admit()) return;
      error = feed_parser();
    }
    hold(parser_->get().body().size());
    if (error) {
      refuse(refusal_for(error));
    } else if (held_ > 0 && site_.held_bytes > site_.options.max_held_bytes) {
      refuse(busy("too many bodies are waiting to be handled; send this one again later\n"));
    } else if (parser_->is_done()) {
      handle();
    } else {
      read();
    }
  }

  static HttpResponse refusal_for(const ErrorCode& error) {
    if (error == beast::http::error::body_limit) {
      return {413, fmt::format("the body is larger than {} MiB; send less at a time\n",
                               HttpServer::kMaxBodyBytes >> 20)};
    }
    if (error == beast::http::error::header_limit) {
      return {431, fmt::format("the header is larger than {} KiB; send fewer fields\n",
                               HttpServer::kMaxHeaderBytes >> 10)};
    }
    return {400, fmt::format("this is not an HTTP/1 request: {}\n", error.message())};
  }

  // Looks at a request's header. Returns whether to go straight on to its body.
  bool admit() {
    const auto& message = parser_->get();
    const std::string_view target = message.target();
    const size_t mark = std::min(target.find('?'), target.size());
    head_only_ = message.method() == beast::http::verb::head;
    keep_alive_ = parser_->keep_alive();
    request_ = {.method = head_only_ ? "GET" : std::string(message.method_string()),
                .target = std::string(target),
                .path = url_unescaped(target.substr(0, mark)),
                .query = parse_query(target.substr(std::min(mark + 1, target.size()))),
                .headers = fields_of(message),
                .peer = peer_,
                .is_encrypted = stream_.is_encrypted()};
    if (auto refusal = site_.options.gate ? site_.options.gate(request_) : std::nullopt) {
      keep_alive_ = keep_alive_ && parser_->is_done();
      respond(std::move(*refusal));
      return false;
    }
    // A gate lets anyone get some things, which must not let anyone fill the room for bodies.
    if (request_.method == "GET" && !parser_->is_done()) {
      refuse({400, "a GET has no body; leave it out\n"});
      return false;
    }
    admitted_ = true;
    stranger_from_ = Clock::time_point::max();
    if (!equal_ignoring_case(request_.header("Expect"), "100-continue")) return true;
    stream_.write("HTTP/1.1 100 Continue\r\n\r\n", {}, then(&Connection::parse));
    return false;
  }

  void handle() {
    request_.body = std::move(parser_->get().body());
    deadline_ = Clock::now() + 2 * site_.options.timeout;
    const HttpServer::Reply reply = site_.reply_to(id_);
    try {
      site_.handler(std::move(request_), reply);
    } catch (const std::exception& error) {
      reply({400, fmt::format("{}\n", error.what())});
    }
  }

  void refuse(HttpResponse refusal) {
    keep_alive_ = false;
    parser_.reset();
    respond(std::move(refusal));
  }

  // Closing with bytes unread would reset the connection, and the client would miss the answer.
  void linger() {
    ErrorCode ignored;
    std::ignore = stream_.socket().shutdown(tcp::socket::shutdown_send, ignored);
    buffer_.clear();
    stream_.read_some(buffer_.prepare(kSmallRead), then(&Connection::linger));
  }

  Site& site_;
  uint64_t id_;
  Stream stream_;
  std::string peer_;
  Clock::time_point deadline_;
  Clock::time_point stranger_from_ = Clock::now() + kTimeToIntroduce;
  beast::flat_buffer buffer_;
  size_t last_read_ = 0;
  size_t header_bytes_ = 0;
  size_t held_ = 0;
  size_t unsent_ = 0;
  std::unique_ptr<Parser> parser_;
  bool admitted_ = false;
  bool head_only_ = false;
  bool keep_alive_ = false;
  HttpRequest request_;
  HttpResponse response_;
  std::string head_;
};

// Carries answers to the server's thread. It outlives the server, as a Reply may.
struct ReplyQueue {
  std::mutex mutex;
  std::vector<std::pair<uint64_t, HttpResponse>> answers;
  std::function<void()> wake;
};

class Server {
 public:
  Server(HttpServer::Options options, HttpServer::Handler handler)
      : tls_(server_tls(options.tls, options.tokens)),
        site_{std::move(options), std::move(handler)} {
    listen(site_.options.address);
    site_.options.max_connections = allow_connections(site_.options.max_connections);
    replies_->wake = [this] { asio::post(io_, [this] { deliver(); }); };
    site_.reply_to = [replies = replies_](uint64_t connection) {
      return [replies, connection](HttpResponse response) {
        const std::scoped_lock lock(replies->mutex);
        if (!replies->wake) return;
        if (replies->answers.empty()) replies->wake();
        replies->answers.emplace_back(connection, std::move(response));
      };
    };
    accept();
    sweep();
    thread_ = std::jthread([this](const std::stop_token& stop) {
      const std::stop_callback halt(stop, [this] { io_.stop(); });
      io_.run();
      deliver();  // what has been answered is written if the socket has room, as is usual
      const std::scoped_lock lock(replies_->mutex);
      replies_->wake = nullptr;
    });
  }

  uint16_t port() const { return port_; }

 private:
  void listen(const HostPort& where) {
    tcp::endpoint endpoint(address_of(where.host), where.port);
    try {
      if (ErrorCode no_ipv6; where.host.empty() && acceptor_.open(tcp::v6(), no_ipv6)) {
        endpoint.address(asio::ip::address_v4::any());
      }
      if (!acceptor_.is_open()) acceptor_.open(endpoint.protocol());
      if (endpoint.address().is_v6()) acceptor_.set_option(asio::ip::v6_only(false));
      acceptor_.set_option(tcp::acceptor::reuse_address(true));
      acceptor_.bind(endpoint);
      acceptor_.listen(65'535);
    } catch (const boost::system::system_error& error) {
      throw Error("cannot listen on {}: {}; give an address of this host and a free port",
                  where.text(), error.code().message());
    }
    port_ = acceptor_.local_endpoint().port();
  }

  // At the limit, idle unauthenticated clients are closed. Others wait in the kernel's queue.
  void accept() {
    if (site_.connections.size() >= site_.options.max_connections) {
      close_each(&Connection::is_stranger);
      after(pause_, 100ms, &Server::accept);
      return;
    }
    acceptor_.async_accept([this](ErrorCode error, tcp::socket socket) {
      if (!error) {
        const auto connection =
            std::make_shared<Connection>(site_, ++last_id_, std::move(socket), tls_.get());
        site_.connections.emplace(last_id_, connection);
        connection->start();
      }
      // When descriptors run out, accepting again at once would spin.
      after(pause_, error ? 100ms : 0ms, &Server::accept);
    });
  }

  void close_each(bool (Connection::*is_due)(Clock::time_point) const) {
    const Clock::time_point now = Clock::now();
    std::vector<std::shared_ptr<Connection>> due;
    for (const auto& [id, connection] : site_.connections) {
      if ((*connection.*is_due)(now)) due.push_back(connection);
    }
    for (const auto& connection : due) connection->close();
  }

  // One timer for all is cheaper than setting one for each request.
  void sweep() {
    close_each(&Connection::is_overdue);
    after(sweeper_, site_.options.timeout / 8, &Server::sweep);
  }

  void after(asio::steady_timer& timer, std::chrono::milliseconds time, void (Server::*next)()) {
    timer.expires_after(time);
    timer.async_wait(std::function<void(ErrorCode)>([this, next](ErrorCode) { (this->*next)(); }));
  }

  void deliver() {
    std::unique_lock lock(replies_->mutex);
    auto answers = std::exchange(replies_->answers, {});
    lock.unlock();
    for (auto& [id, response] : answers) {
      const auto open = site_.connections.find(id);
      if (open != site_.connections.end()) open->second->respond(std::move(response));
    }
  }

  std::shared_ptr<Tls> tls_;
  asio::io_context io_{1};
  Site site_;
  std::shared_ptr<ReplyQueue> replies_ = std::make_shared<ReplyQueue>();
  tcp::acceptor acceptor_{io_};
  asio::steady_timer pause_{io_};
  asio::steady_timer sweeper_{io_};
  uint64_t last_id_ = 0;
  uint16_t port_ = 0;
  std::jthread thread_;
};

}  // namespace
}  // namespace http

class HttpServer::Impl {
 public:
  http::Server server;
};

HttpServer::HttpServer(Options options, Handler handler)
    : impl_(new Impl{{std::move(options), std::move(handler)}}) {}

HttpServer::~HttpServer() = default;

uint16_t HttpServer::port() const {
  return impl_->server.port();
}

bool HttpServer::is_loopback(const std::string& host) {
  return http::address_of(host).is_loopback();
}

}  // namespace graylink::service

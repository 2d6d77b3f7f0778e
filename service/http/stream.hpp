#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <boost/asio/buffer.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "service/http/http.hpp"

// The server's connections.
namespace graylink::service::http {

namespace asio = boost::asio;
namespace beast = boost::beast;
using asio::ip::tcp;
using ErrorCode = boost::system::error_code;

// One type for every completion handler keeps the templates that are instantiated few.
using Done = std::function<void(ErrorCode, size_t)>;

// Certificates, and the settings that every connection made with them shares. TLS 1.2 or later.
class Tls;
// Null if there is neither a certificate nor a token.
std::shared_ptr<Tls> server_tls(const TlsFiles& files, TokenLookup tokens = {});

// A connection, with TLS or without.
class Stream {
 public:
  Stream(tcp::socket socket, Tls* tls);
  ~Stream();

  tcp::socket& socket() { return socket_; }

  bool is_encrypted() const { return secure_ != nullptr; }

  // A server with no certificate takes plain HTTP too, and tells by the client's first byte.
  void handshake(const Done& done);

  void read_some(asio::mutable_buffer space, const Done& done);
  void write(std::string_view head, std::string_view body, const Done& done);
  void close();

 private:
  struct Secure;

  tcp::socket socket_;
  Tls* tls_;
  uint8_t first_byte_ = 0;
  std::unique_ptr<Secure> secure_;
};

// Gives the parser what it will take of the buffer: up to the end of the header or the message.
template <class Parser>
ErrorCode feed(Parser& parser, beast::flat_buffer& buffer) {
  const bool had_header = parser.is_header_done();
  ErrorCode error;
  while (!error && buffer.size() > 0 && !parser.is_done() &&
         parser.is_header_done() == had_header) {
    buffer.consume(parser.put(buffer.data(), error));
  }
  return error == beast::http::error::need_more ? ErrorCode() : error;
}

template <class Message>
HttpFields fields_of(const Message& message) {
  HttpFields fields;
  fields.reserve(8);
  for (const auto& field : message) fields.emplace_back(field.name_string(), field.value());
  return fields;
}

// Appends headers and the blank line that ends them. A line break in one is left out.
void finish_head(std::string& head, const HttpFields& headers);

}  // namespace graylink::service::http

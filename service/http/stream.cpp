#include "service/http/stream.hpp"

#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/write.hpp>

#include "core/util/error.hpp"
#include "service/http/psk.hpp"

namespace graylink::service::http {

class Tls {
 public:
  explicit Tls(const TlsFiles& files) {
    SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
    // Without this OpenSSL would ask a terminal that a service does not have.
    SSL_CTX_set_default_passwd_cb(context.native_handle(),
                                  [](char*, int, int, void*) { return 0; });
    if (files.certificate.empty() != files.key.empty()) {
      throw Error("TLS needs both a certificate and its key; give the two files");
    }
    if (files.certificate.empty()) return;
    ErrorCode error;
    if (context.use_certificate_chain_file(files.certificate, error)) {
      throw Error("{}: {}; give a readable PEM certificate", files.certificate, error.message());
    }
    if (context.use_private_key_file(files.key, asio::ssl::context::pem, error) ||
        SSL_CTX_check_private_key(context.native_handle()) != 1) {
      throw Error("{}: {}; give the certificate's own PEM key, with no passphrase", files.key,
                  error ? error.message() : "it is another certificate's");
    }
  }

  void accept_keys(TokenLookup lookup) {
    tokens_ = std::move(lookup);
    accept_token_keys(context.native_handle(), tokens_);
  }

  bool has_certificate() { return SSL_CTX_get0_certificate(context.native_handle()) != nullptr; }

  asio::ssl::context context{asio::ssl::context::tls};

 private:
  TokenLookup tokens_;
};

std::shared_ptr<Tls> server_tls(const TlsFiles& files, TokenLookup tokens) {
  if (files.certificate.empty() && files.key.empty() && !tokens) return nullptr;
  auto tls = std::make_shared<Tls>(files);
  if (tokens) tls->accept_keys(std::move(tokens));
  return tls;
}

struct Stream::Secure : asio::ssl::stream<tcp::socket&> {
  using stream::stream;
};

Stream::Stream(tcp::socket socket, Tls* tls) : socket_(std::move(socket)), tls_(tls) {}

Stream::~Stream() = default;

void Stream::handshake(const Done& done) {
  if (tls_ == nullptr) {
    done({}, 0);
    return;
  }
  const Done on_first_byte = [this, done](ErrorCode error, size_t /*bytes*/) {
    constexpr uint8_t kTlsHandshake = 22;
    if (error || (first_byte_ != kTlsHandshake && !tls_->has_certificate())) {
      done(error, 0);
      return;
    }
    secure_ = std::make_unique<Secure>(socket_, tls_->context);
    secure_->async_handshake(Secure::server, asio::const_buffer(), done);
  };
  socket_.async_receive(asio::buffer(&first_byte_, 1), tcp::socket::message_peek, on_first_byte);
}

void Stream::read_some(asio::mutable_buffer space, const Done& done) {
  if (secure_) {
    secure_->async_read_some(space, done);
  } else {
    socket_.async_read_some(space, done);
  }
}

void Stream::write(std::string_view head, std::string_view body, const Done& done) {
  const std::array parts{asio::const_buffer(head.data(), head.size()),
                         asio::const_buffer(body.data(), body.size())};
  if (secure_) {
    asio::async_write(*secure_, parts, done);
  } else {
    asio::async_write(socket_, parts, done);
  }
}

void Stream::close() {
  ErrorCode ignored;
  std::ignore = socket_.close(ignored);
}

void finish_head(std::string& head, const HttpFields& headers) {
  const auto is_inline = [](char c) { return c != '\r' && c != '\n'; };
  for (const auto& [name, value] : headers) {
    std::ranges::copy_if(std::string(name).append(": ").append(value), std::back_inserter(head),
                         is_inline);
    head += "\r\n";
  }
  head += "\r\n";
}

}  // namespace graylink::service::http

void graylink::service::check_tls(const TlsFiles& files) {
  http::Tls tls(files);
  http::ErrorCode error;
  if (!files.authority.empty() && tls.context.load_verify_file(files.authority, error))
    throw Error("{}: {}; give a readable PEM certificate", files.authority, error.message());
}

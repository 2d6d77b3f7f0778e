#include "service/http/stream.hpp"

#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/write.hpp>

#include "core/util/error.hpp"
#include "service/http/access.hpp"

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
    SSL_CTX* own = context.native_handle();
    SSL_CTX_set_ex_data(own, own_index(), this);
    // A key is tied to its hash, so the server must choose a suite with that one.
    SSL_CTX_set_ciphersuites(own, kKeyedSuites);
    SSL_CTX_set_num_tickets(own, 0);
    SSL_CTX_set_psk_find_session_callback(own, [](SSL* ssl, const unsigned char* identity,
                                                  size_t bytes, SSL_SESSION** session) {
      const std::string token = of(ssl).tokens_({reinterpret_cast<const char*>(identity), bytes});
      *session = token.empty() ? nullptr : session_keyed_by(token, ssl);
      return 1;
    });
  }

  // It trusts no authority, so a server that answers with a certificate is refused.
  void offer_key(std::string token) {
    token_ = std::move(token);
    identity_ = tls_identity(token_);
    SSL_CTX* own = context.native_handle();
    SSL_CTX_set_ex_data(own, own_index(), this);
    SSL_CTX_set_min_proto_version(own, TLS1_3_VERSION);
    SSL_CTX_set_ciphersuites(own, kKeyedSuites);
    context.set_verify_mode(asio::ssl::verify_peer);
    SSL_CTX_set_psk_use_session_callback(
        own, [](SSL* ssl, const EVP_MD* /*hash*/, const unsigned char** identity, size_t* bytes,
                SSL_SESSION** session) {
          const Tls& tls = of(ssl);
          *identity = reinterpret_cast<const unsigned char*>(tls.identity_.data());
          *bytes = tls.identity_.size();
          *session = session_keyed_by(tls.token_, ssl);
          return *session != nullptr ? 1 : 0;
        });
  }

  bool has_certificate() { return SSL_CTX_get0_certificate(context.native_handle()) != nullptr; }

  asio::ssl::context context{asio::ssl::context::tls};

 private:
  static constexpr const char* kKeyedSuites = "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256";

  static int own_index() {
    static const int kIndex = SSL_CTX_get_ex_new_index(0, nullptr, nullptr, nullptr, nullptr);
    return kIndex;
  }

  static const Tls& of(const SSL* ssl) {
    return *static_cast<Tls*>(SSL_CTX_get_ex_data(SSL_get_SSL_CTX(ssl), own_index()));
  }

  static SSL_SESSION* session_keyed_by(std::string_view token, SSL* ssl) {
    constexpr std::array<unsigned char, 2> kAes128GcmSha256{0x13, 0x01};
    const std::string key = tls_key(token);
    SSL_SESSION* session = SSL_SESSION_new();
    if (session == nullptr) return nullptr;
    SSL_SESSION_set1_master_key(session, reinterpret_cast<const unsigned char*>(key.data()),
                                key.size());
    SSL_SESSION_set_cipher(session, SSL_CIPHER_find(ssl, kAes128GcmSha256.data()));
    SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION);
    return session;
  }

  TokenLookup tokens_;  // a server's
  std::string token_;   // a client's
  std::string identity_;
};

std::shared_ptr<Tls> server_tls(const TlsFiles& files, TokenLookup tokens) {
  if (files.certificate.empty() && files.key.empty() && !tokens) return nullptr;
  auto tls = std::make_shared<Tls>(files);
  if (tokens) tls->accept_keys(std::move(tokens));
  return tls;
}

std::shared_ptr<Tls> keyed_client_tls(std::string token) {
  auto tls = std::make_shared<Tls>(TlsFiles{});
  tls->offer_key(std::move(token));
  return tls;
}

std::shared_ptr<Tls> client_tls(const TlsFiles& files) {
  auto tls = std::make_shared<Tls>(files);
  tls->context.set_verify_mode(asio::ssl::verify_peer);
  if (files.authority.empty()) {
    tls->context.set_default_verify_paths();
  } else if (ErrorCode error; tls->context.load_verify_file(files.authority, error)) {
    throw Error("{}: {}; give a readable PEM certificate", files.authority, error.message());
  }
  return tls;
}

struct Stream::Secure : asio::ssl::stream<tcp::socket&> {
  using stream::stream;
};

Stream::Stream(tcp::socket socket, Tls* tls) : socket_(std::move(socket)), tls_(tls) {}

Stream::~Stream() = default;

void Stream::greet_client(const Done& done) {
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

void Stream::greet_server(const std::string& host, const Done& done) {
  if (tls_ == nullptr) {
    done({}, 0);
    return;
  }
  secure_ = std::make_unique<Secure>(socket_, tls_->context);
  SSL* session = secure_->native_handle();
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host.c_str()) != 1) {
    SSL_set1_host(session, host.c_str());
    SSL_set_tlsext_host_name(session, host.c_str());
  }
  secure_->async_handshake(Secure::client, asio::const_buffer(), done);
}

std::string Stream::certificate_problem() const {
  const long result = secure_ ? SSL_get_verify_result(secure_->native_handle()) : X509_V_OK;
  return result == X509_V_OK ? "" : X509_verify_cert_error_string(result);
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
  http::server_tls(files);
  if (!files.authority.empty()) http::client_tls(files);
}

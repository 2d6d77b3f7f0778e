#include "service/http/stream.hpp"

#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/write.hpp>

#include "core/error.hpp"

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

  asio::ssl::context context{asio::ssl::context::tls};
};

std::shared_ptr<Tls> server_tls(const TlsFiles& files) {
  return files.certificate.empty() && files.key.empty() ? nullptr : std::make_shared<Tls>(files);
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

Stream::Stream(tcp::socket socket, Tls* tls) : socket_(std::move(socket)) {
  if (tls != nullptr) secure_ = std::make_unique<Secure>(socket_, tls->context);
}

Stream::~Stream() = default;

void Stream::greet_client(const Done& done) {
  if (!secure_) {
    done({}, 0);
    return;
  }
  secure_->async_handshake(Secure::server, asio::const_buffer(), done);
}

void Stream::greet_server(const std::string& host, const Done& done) {
  if (!secure_) {
    done({}, 0);
    return;
  }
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

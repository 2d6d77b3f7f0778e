#include "service/http/psk.hpp"

#include <array>

#include <openssl/ssl.h>

#include "service/http/access.hpp"

namespace graylink::service::http {
namespace {

int keys_index() {
  static const int kIndex = SSL_CTX_get_ex_new_index(0, nullptr, nullptr, nullptr, nullptr);
  return kIndex;
}

void use_keys(SSL_CTX* context, const void* keys) {
  SSL_CTX_set_ex_data(context, keys_index(), const_cast<void*>(keys));
  // A key is tied to its hash, so the server must choose a suite with that one.
  SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256");
}

template <class Keys>
const Keys& keys_of(const SSL* ssl) {
  return *static_cast<const Keys*>(SSL_CTX_get_ex_data(SSL_get_SSL_CTX(ssl), keys_index()));
}

SSL_SESSION* session_keyed_by(std::string_view token, SSL* ssl) {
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

}  // namespace

void accept_token_keys(SSL_CTX* context, const TokenLookup& tokens) {
  use_keys(context, &tokens);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_psk_find_session_callback(
      context, [](SSL* ssl, const unsigned char* identity, size_t bytes, SSL_SESSION** session) {
        const std::string token =
            keys_of<TokenLookup>(ssl)({reinterpret_cast<const char*>(identity), bytes});
        *session = token.empty() ? nullptr : session_keyed_by(token, ssl);
        return 1;
      });
}

void offer_token_key(SSL_CTX* context, const TokenKey& key) {
  use_keys(context, &key);
  SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_cert_verify_callback(context, [](X509_STORE_CTX*, void*) { return 0; }, nullptr);
  SSL_CTX_set_psk_use_session_callback(
      context, [](SSL* ssl, const EVP_MD* /*hash*/, const unsigned char** identity, size_t* bytes,
                  SSL_SESSION** session) {
        const auto& own = keys_of<TokenKey>(ssl);
        *identity = reinterpret_cast<const unsigned char*>(own.identity.data());
        *bytes = own.identity.size();
        *session = session_keyed_by(own.token, ssl);
        return *session != nullptr ? 1 : 0;
      });
}

}  // namespace graylink::service::http

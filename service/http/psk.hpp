#pragma once

#include <string>

#include <openssl/types.h>

#include "service/http/http.hpp"

// TLS 1.3 with a pre-shared key that is made from a token, so that each end proves that it has the
// token. The second argument of each function must outlive the context's handshakes.
namespace graylink::service::http {

void accept_token_keys(SSL_CTX* context, const TokenLookup& tokens);

struct TokenKey {
  std::string token;
  std::string identity;
};

// A server that answers with a certificate in place of the key is refused.
void offer_token_key(SSL_CTX* context, const TokenKey& key);

}  // namespace graylink::service::http

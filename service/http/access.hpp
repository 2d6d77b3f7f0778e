#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "service/http/http.hpp"

// Tokens: reading them, and telling whether a request bears one.
namespace graylink::service {

// A token without the white space or byte-order mark around it. `source` is for errors.
std::string clean_token(std::string_view text, std::string_view source);

// The token in this file, or in GRAYLINK_TOKEN if no file is named. Empty if there is none.
std::string read_token(const std::string& path);

// The request's bearer token, or the password of Basic, which is what a browser can ask for.
std::string token_of(const HttpRequest& request);

// It takes as long for a near miss as for a wild guess. The empty token matches nothing.
bool is_same_token(std::string_view given, std::string_view token);

inline bool bears(const HttpRequest& request, std::string_view token) {
  return is_same_token(token_of(request), token);
}

// A token that lets one host report as itself. The hub makes it again from its own token and the
// host's name, which the token carries, and so keeps no list.
std::string host_token(std::string_view hub_token, std::string_view host);

// The host that a token of that form names, whether or not it is genuine; else empty.
std::string host_named_by(std::string_view token);

// TLS that is keyed by a token: the name under which a client offers the key, and the key. Neither
// tells the token.
std::string tls_identity(std::string_view token);
std::string tls_key(std::string_view token);

// Finds these tokens by their identities, and with `hub_token` those of hosts too.
TokenLookup lookup_among(std::vector<std::string> tokens, std::string hub_token = "");

}  // namespace graylink::service

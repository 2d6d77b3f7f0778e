#pragma once

#include <string>
#include <string_view>

#include "service/http.hpp"

// Tokens: reading them, and telling whether a request bears one.
namespace graylink::service {

// A token without the white space or byte-order mark around it. `source` is for errors.
std::string clean_token(std::string_view text, std::string_view source);

// The token in this file, or in GRAYLINK_TOKEN if no file is named. Empty if there is none.
std::string read_token(const std::string& path);

// Whether the request has this token, as a bearer token or as the password of Basic, which is what
// a browser can ask for. No request bears the empty token.
bool bears(const HttpRequest& request, std::string_view token);

}  // namespace graylink::service

#include "service/export/otlp.hpp"
#include "service/http/http.hpp"

namespace graylink::service {

// Exports are far apart, so each request has a connection of its own and sees renewed certificates.
OtlpPost otlp_over_http() {
  return [](const OtlpRequest& request) -> OtlpReply {
    const Url url = parse_url(request.url, "the OTLP endpoint");
    HttpClient client(url, {.tls = {.certificate = request.client_certificate_file,
                                    .key = request.client_key_file,
                                    .authority = request.certificate_file},
                            .timeout = request.timeout});
    const std::stop_callback abandon(request.stop, [&] { client.cancel(); });
    HttpResponse response = client.post(url.target(), request.body, request.headers);
    return {response.status, std::string(response.header("Retry-After")), std::move(response.body)};
  };
}

}  // namespace graylink::service

#include "service/http/prometheus_client.hpp"

#include "core/util/error.hpp"
#include "core/util/text.hpp"
#include "service/http/http.hpp"

namespace graylink::service {

counters::PostForm connect_prometheus(const counters::PrometheusSource& source,
                                      std::chrono::milliseconds timeout) {
  Url url = parse_url(source.url, "prometheus");
  if (url.path.ends_with('/')) url.path.pop_back();
  // A connection lasts for one query, so that thousands of switches hold no descriptors.
  using enum HttpClient::PlainToken;
  const HttpClient::Options options{.token = source.token,
                                    .timeout = timeout,
                                    .plain_token = source.plain_token ? is_sent : is_refused};
  return [url, options](const std::string& path, const std::string& query) {
    HttpClient client(url, options);
    try {
      HttpResponse answer = client.post(url.path + path, "query=" + url_escaped(query),
                                        {{"Content-Type", "application/x-www-form-urlencoded"}});
      if (answer.status == 200) return std::move(answer.body);
      throw Error("{} answered {}, {}; check the URL and the token", url.origin(), answer.status,
                  quote(answer.body));
    } catch (const TokenRefused& error) {
      throw Error("{}: {}; give an https URL, or set `plain_token: true`", url.origin(),
                  error.what());
    } catch (const ConnectionError& error) {
      throw Error("{}: {}; check that Prometheus is running there", url.origin(), error.what());
    }
  };
}

}  // namespace graylink::service

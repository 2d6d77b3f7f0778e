#include "service/http/http.hpp"

#include <future>
#include <thread>

#include <arpa/inet.h>
#include <gmock/gmock.h>

#include "base/fd.hpp"
#include "service/http/access.hpp"
#include "tests/support/expect_error.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

void echo(const HttpRequest& request, const HttpServer::Reply& reply) {
  reply({200, request.method + request.path + request.parameter("q").value_or("") + request.body});
}

Url url_of(const HttpServer& server) {
  return {.server = {"127.0.0.1", server.port()}};
}

Fd sending(const HttpServer& server, std::string_view bytes) {
  Fd fd(socket(AF_INET, SOCK_STREAM, 0));
  const sockaddr_in address{AF_INET, htons(server.port()), {htonl(INADDR_LOOPBACK)}};
  EXPECT_EQ(connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)), 0);
  EXPECT_EQ(write(fd.get(), bytes.data(), bytes.size()), bytes.size());
  return fd;
}

// Sends bytes as they are, and returns all that comes back until the server closes.
std::string converse(const HttpServer& server, std::string_view bytes) {
  const Fd fd = sending(server, bytes);
  std::string answer;
  for (char c = 0; read(fd.get(), &c, 1) == 1;) answer += c;
  return answer;
}

TEST(Url, IsTakenApartAndNeverRepeatsASecret) {
  const Url url = parse_url("HTTPS://me:p%40ss@[::1]/a/b?x=1#part", "--db");
  EXPECT_EQ(url.origin() + url.target(), "https://[::1]:443/a/b?x=1");
  EXPECT_EQ(url.user + " " + url.password, "me p@ss");
  EXPECT_EQ(parse_url("hub:9477\r\n", "--hub").origin(), "http://hub:9477");
  EXPECT_EQ(url_unescaped(url_escaped("a b/é%") + "%4"), "a b/é%%4");
  for (const char* bad :
       {"", "ftp://u:secret@h", "http://u:secret@h:0", "http://u:secret@/", "a b"}) {
    const std::string error = error_of([&] { parse_url(bad, "--db"); });
    EXPECT_THAT(error, HasSubstr("--db")) << bad;
    EXPECT_THAT(error, Not(HasSubstr("secret")));
  }
}

TEST(Http, TheGateSeesTheTokenAndTheBodyIsBounded) {
  const auto gate = [](const HttpRequest& request) {
    return bears(request, "secret") ? std::nullopt : std::optional(HttpResponse{401});
  };
  const HttpServer server({.address = {"127.0.0.1", 0}, .gate = gate}, echo);
  const auto post = [&](const std::string& token, const std::string& body) {
    return HttpClient(url_of(server), {.token = token}).post("/a%20b?q=c+d", body);
  };
  EXPECT_EQ(post("secret", "!").body, "POST/a bc d!");
  for (const char* wrong : {"", "secre", "secreT", "secretBearer secret"})
    EXPECT_EQ(post(wrong, "x").status, 401);
  EXPECT_EQ(post("secret", std::string(HttpServer::kMaxBodyBytes + 1, 'x')).status, 413);
  Url as_a_browser = url_of(server);
  as_a_browser.password = "secret";
  EXPECT_EQ(HttpClient(as_a_browser, {}).get("/").body, "GET/");
}

TEST(Http, NoProxyFromTheEnvironmentSeesARequest) {
  const HttpServer server({.address = {"127.0.0.1", 0}}, echo);
  const HttpServer proxy({.address = {"127.0.0.1", 0}},
                         [](const HttpRequest&, const HttpServer::Reply& reply) { reply({502}); });
  setenv("http_proxy", url_of(proxy).origin().c_str(), 1);
  setenv("no_proxy", "example.com", 1);
  EXPECT_EQ(HttpClient(url_of(server), {.token = "secret"}).get("/").status, 200);
  unsetenv("http_proxy");
}

TEST(Http, SpeaksAsClientsExpectAndDropsSlowOnes) {
  const HttpServer server({.address = {"127.0.0.1", 0}, .max_held_bytes = 100, .timeout = 300ms},
                          echo);
  const std::string both = converse(server,
                                    "HEAD /first HTTP/1.1\r\n\r\n"
                                    "POST /second HTTP/1.1\r\nExpect: 100-continue\r\n"
                                    "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n");
  EXPECT_THAT(both, HasSubstr("\r\n\r\nHTTP/1.1 100 Continue"));
  EXPECT_THAT(both, testing::EndsWith("\r\n\r\nPOST/secondhi"));
  EXPECT_EQ(converse(server, "GET / HT"), "");
  EXPECT_THAT(converse(server, "hello\r\n\r\n"), StartsWith("HTTP/1.1 400"));
  HttpClient client(url_of(server), {});
  EXPECT_EQ(client.post("/", std::string(101, 'x')).status, 503);
  EXPECT_EQ(client.post("/", std::string(100, 'x')).status, 200);
  // After two timeouts the client's idle connection has surely been closed.
  EXPECT_EQ(converse(server, "") + converse(server, ""), "");
  EXPECT_EQ(client.get("/").status, 200);
}

TEST(Http, AnswersThatNobodyReadsAreBounded) {
  const HttpServer server({.address = {"127.0.0.1", 0}, .max_held_bytes = 100},
                          [](const HttpRequest& request, const HttpServer::Reply& reply) {
                            reply({200, std::string(request.path == "/large" ? 16 << 20 : 9, 'x')});
                          });
  HttpClient client(url_of(server), {.timeout = 1min});
  for (int i = 0; i < 2; ++i) EXPECT_EQ(client.get("/large").status, 200);
  {
    const Fd deaf = sending(server, "GET /large HTTP/1.1\r\n\r\n");
    char first = 0;
    ASSERT_EQ(read(deaf.get(), &first, 1), 1);
    EXPECT_EQ(client.get("/large").status, 503);
    EXPECT_EQ(client.get("/small").status, 200);
  }
  int tries = 1000;
  while (client.get("/large").status != 200 && --tries > 0) std::this_thread::sleep_for(10ms);
  EXPECT_GT(tries, 0);
}

TEST(Http, AnAnswerMayComeLateAndAClientMayGiveUp) {
  std::promise<HttpServer::Reply> kept;
  const HttpServer server({.address = {"127.0.0.1", 0}},
                          [&](const HttpRequest& request, const HttpServer::Reply& reply) {
                            if (request.path == "/late") kept.set_value(reply);
                          });
  const std::jthread answerer([&] { kept.get_future().get()({200, "at last"}); });
  HttpClient client(url_of(server), {.timeout = 1min});
  EXPECT_EQ(client.get("/late").body, "at last");
  EXPECT_THROW(HttpClient(url_of(server), {.timeout = 50ms}).get("/never"), ConnectionError);
  const std::jthread canceller([&] { client.cancel(); });
  EXPECT_THROW(client.get("/never"), ConnectionError);
}

}  // namespace
}  // namespace graylink::service

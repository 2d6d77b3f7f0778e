// The HTTP client, on libcurl.
#include <atomic>
#include <system_error>

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <curl/curl.h>
#include <netinet/in.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include "service/http/access.hpp"
#include "service/http/http.hpp"
#include "service/http/psk.hpp"

namespace graylink::service {
namespace {

using PlainToken = HttpClient::PlainToken;

constexpr size_t kMaxAnswerBytes = size_t{256} << 20;

bool is_on_loopback(const curl_sockaddr& address) {
  const void* raw = &address.addr;
  if (address.family == AF_INET6)
    return IN6_IS_ADDR_LOOPBACK(&static_cast<const sockaddr_in6*>(raw)->sin6_addr);
  return ntohl(static_cast<const sockaddr_in*>(raw)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

// One request and its answer.
struct Transfer {
  explicit Transfer(CURLM* pool) : multi(pool) {}
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() {
    curl_multi_remove_handle(multi, easy);
    curl_easy_cleanup(easy);
    curl_slist_free_all(headers);
  }

  // An option that is not applied might be one that protects the token.
  void set(CURLoption option, auto value) const {
    if (const CURLcode code = curl_easy_setopt(easy, option, value); code != CURLE_OK)
      throw ConnectionError(curl_easy_strerror(code));
  }

  // Only here is the address known that a name stands for.
  static curl_socket_t open_socket(Transfer* self, curlsocktype /*use*/, curl_sockaddr* to) {
    if (self->loopback_only && !is_on_loopback(*to)) {
      self->was_beyond_loopback = true;
      return CURL_SOCKET_BAD;
    }
    const int fd = socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
    if (fd < 0) return CURL_SOCKET_BAD;
    // A socket that drew the server's own port would connect to itself, and keep the server from
    // listening there. Both families have the port in the same place.
    sockaddr_in6 own{.sin6_family = static_cast<sa_family_t>(to->family)};
    auto* name = reinterpret_cast<sockaddr*>(&own);
    socklen_t size = sizeof(own);
    if (bind(fd, name, size) == 0 && getsockname(fd, name, &size) == 0 &&
        own.sin6_port != reinterpret_cast<sockaddr_in*>(&to->addr)->sin_port) {
      return fd;
    }
    close(fd);
    return CURL_SOCKET_BAD;
  }

  static size_t receive(char* bytes, size_t /*one*/, size_t count, Transfer* self) {
    if (self->body.size() + count > kMaxAnswerBytes) return 0;
    self->body.append(bytes, count);
    return count;
  }

  HttpResponse response() {
    long status = 0;
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    HttpResponse answer{static_cast<unsigned>(status), std::move(body)};
    for (curl_header* it = nullptr; (it = curl_easy_nextheader(easy, CURLH_HEADER, -1, it));)
      answer.headers.emplace_back(it->name, it->value);
    answer.content_type = answer.header("Content-Type");
    return answer;
  }

  // The same failure has the same words each time, so that callers can log it once.
  std::string problem(CURLcode code) const {
    if (code == CURLE_OPERATION_TIMEDOUT) return "Connection timed out";
    if (code == CURLE_WRITE_ERROR) return "The answer is larger than 256 MiB";
    if (code == CURLE_PEER_FAILED_VERIFICATION)
      return std::string("Its certificate is not trusted: ") + detail.data();
    long number = 0;
    curl_easy_getinfo(easy, CURLINFO_OS_ERRNO, &number);
    return number != 0 ? std::generic_category().message(static_cast<int>(number))
                       : curl_easy_strerror(code);
  }

  // As opposed to a connection that broke during the handshake.
  bool tls_was_refused(CURLcode code) const {
    const std::string_view text = detail.data();
    return code == CURLE_PEER_FAILED_VERIFICATION ||
           (code == CURLE_SSL_CONNECT_ERROR && text.find("SSL routines") != std::string::npos &&
            text.find("unexpected eof") == std::string::npos);
  }

  CURLM* multi;
  CURL* easy = curl_easy_init();
  curl_slist* headers = nullptr;
  bool loopback_only = false;
  bool was_beyond_loopback = false;
  std::string body;
  std::array<char, CURL_ERROR_SIZE> detail{};
};

}  // namespace

class HttpClient::Impl {
 public:
  Impl(const Url& url, Options options) : url_(url), options_(std::move(options)) {
    if (url.tls) check_tls(options_.tls);
    if (url.tls || options_.token.empty()) options_.plain_token = PlainToken::is_sent;
    if (!options_.token.empty()) {
      key_ = {options_.token, tls_identity(options_.token)};
      authorization_ = "Bearer " + options_.token;
    } else if (!url.user.empty() || !url.password.empty()) {
      authorization_ = "Basic " + absl::Base64Escape(url.user + ":" + url.password);
    }
  }

  HttpResponse exchange(std::string_view method, std::string_view target, std::string_view body,
                        const HttpFields& headers) {
    const Clock::time_point deadline = Clock::now() + options_.timeout;
    // The token goes in the clear only to loopback. Any other address takes a second pass, in TLS.
    for (bool is_keyed = std::exchange(was_keyed_, false);; is_keyed = true) {
      Transfer transfer(multi_.get());
      set_connection(transfer, is_keyed, deadline);
      set_request(transfer, method, target, body, headers);
      const CURLcode code = perform(transfer);
      if (code == CURLE_OK) {
        was_keyed_ = is_keyed;
        return transfer.response();
      }
      if (is_keyed && transfer.tls_was_refused(code)) {
        throw TokenRefused(
            "It refuses TLS keyed by this token, so the token is wrong, or the server is a proxy "
            "or an older graylink");
      }
      if (code != CURLE_COULDNT_CONNECT || !transfer.was_beyond_loopback)
        throw ConnectionError(transfer.problem(code));
      if (options_.plain_token == PlainToken::is_refused)
        throw TokenRefused("The token would cross the network in the clear, so it was not sent");
    }
  }

  void cancel() {
    cancelled_ = true;
    curl_multi_wakeup(multi_.get());
  }

 private:
  using Clock = std::chrono::steady_clock;

  static CURLM* new_pool() {
    static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
    CURLM* multi = kStarted == CURLE_OK ? curl_multi_init() : nullptr;
    if (multi == nullptr) throw ConnectionError("libcurl cannot start");
    return multi;
  }

  void set_connection(Transfer& transfer, bool is_keyed, Clock::time_point deadline) const {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    transfer.set(CURLOPT_URL, Url{url_.tls || is_keyed, url_.server}.origin().c_str());
    transfer.set(CURLOPT_PROXY, "");  // whatever the environment says
    transfer.set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    transfer.set(CURLOPT_TIMEOUT_MS, std::max<long>(left.count(), 1));
    transfer.set(CURLOPT_QUICK_EXIT, 1L);  // a name lookup that hangs is not waited for
    transfer.set(CURLOPT_DNS_CACHE_TIMEOUT, 0L);
    transfer.set(CURLOPT_NOSIGNAL, 1L);
    transfer.set(CURLOPT_ERRORBUFFER, transfer.detail.data());
    transfer.set(CURLOPT_OPENSOCKETFUNCTION, &Transfer::open_socket);
    transfer.set(CURLOPT_OPENSOCKETDATA, &transfer);
    transfer.loopback_only = !is_keyed && options_.plain_token != PlainToken::is_sent;

    const auto file = [&](const std::string& path) {
      return path.empty() || is_keyed ? nullptr : path.c_str();
    };
    transfer.set(CURLOPT_SSLVERSION, long{CURL_SSLVERSION_TLSv1_2});
    transfer.set(CURLOPT_SSLCERT, file(options_.tls.certificate));
    transfer.set(CURLOPT_SSLKEY, file(options_.tls.key));
    transfer.set(CURLOPT_CAINFO, file(options_.tls.authority));
    transfer.set(CURLOPT_CAPATH, file(""));
    transfer.set(CURLOPT_SSL_SESSIONID_CACHE, 0L);
    // Keyed TLS has no certificate for libcurl to check.
    transfer.set(CURLOPT_SSL_VERIFYPEER, is_keyed ? 0L : 1L);
    transfer.set(CURLOPT_SSL_VERIFYHOST, is_keyed ? 0L : 2L);
    transfer.set(CURLOPT_SSL_CTX_FUNCTION, &set_up_tls);
    transfer.set(CURLOPT_SSL_CTX_DATA, this);
  }

  static CURLcode set_up_tls(CURL* /*easy*/, void* context, void* client) {
    const Impl& self = *static_cast<const Impl*>(client);
    if (!self.url_.tls) {
      http::offer_token_key(static_cast<SSL_CTX*>(context), self.key_);
    } else if (self.options_.tls.authority.empty()) {
      SSL_CTX_set_default_verify_paths(static_cast<SSL_CTX*>(context));  // SSL_CERT_FILE counts
      // The packages' OpenSSL looks where Debian keeps them, and this is Red Hat's place.
      constexpr const char* kRedHatBundle = "/etc/pki/tls/certs/ca-bundle.crt";
      if (std::getenv("SSL_CERT_FILE") == nullptr && access(kRedHatBundle, R_OK) == 0)
        SSL_CTX_load_verify_file(static_cast<SSL_CTX*>(context), kRedHatBundle);
    }
    return CURLE_OK;
  }

  void set_request(Transfer& transfer, std::string_view method, std::string_view target,
                   std::string_view body, HttpFields headers) const {
    // A header with no value keeps libcurl from adding its own.
    for (const auto& [name, value] : HttpFields{{"User-Agent", "graylink"},
                                                {"Authorization", authorization_},
                                                {"Accept", ""},
                                                {"Content-Type", ""},
                                                {"Expect", ""}}) {
      if (header_in(headers, name).empty()) headers.emplace_back(name, value);
    }
    for (const auto& [name, value] : headers) {
      const std::string line = absl::StrReplaceAll(name + ": " + value, {{"\r", ""}, {"\n", ""}});
      transfer.headers = curl_slist_append(transfer.headers, line.c_str());
    }
    transfer.set(CURLOPT_HTTPHEADER, transfer.headers);
    transfer.set(CURLOPT_CUSTOMREQUEST, std::string(method).c_str());
    transfer.set(CURLOPT_REQUEST_TARGET, std::string(target).c_str());
    if (method == "POST" || !body.empty()) {
      transfer.set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
      transfer.set(CURLOPT_POSTFIELDS, body.empty() ? "" : body.data());
    }
    transfer.set(CURLOPT_WRITEFUNCTION, &Transfer::receive);
    transfer.set(CURLOPT_WRITEDATA, &transfer);
  }

  CURLcode perform(const Transfer& transfer) {
    int count = 0;
    CURLMcode state = curl_multi_add_handle(multi_.get(), transfer.easy);
    while (state == CURLM_OK && !cancelled_) {
      state = curl_multi_perform(multi_.get(), &count);
      if (const CURLMsg* done = curl_multi_info_read(multi_.get(), &count))
        return done->data.result;
      if (state == CURLM_OK) state = curl_multi_poll(multi_.get(), nullptr, 0, 1000, nullptr);
    }
    throw ConnectionError(cancelled_ ? "The request was cancelled" : curl_multi_strerror(state));
  }

  Url url_;
  Options options_;
  std::string authorization_;
  http::TokenKey key_;
  bool was_keyed_ = false;  // the connection that is open
  std::atomic<bool> cancelled_ = false;
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{new_pool(), curl_multi_cleanup};
};

HttpClient::HttpClient(const Url& url, Options options)
    : impl_(std::make_unique<Impl>(url, std::move(options))) {}

HttpClient::~HttpClient() = default;

HttpResponse HttpClient::send(std::string_view method, std::string_view target,
                              std::string_view body, const HttpFields& headers) {
  return impl_->exchange(method, target, body, headers);
}

void HttpClient::cancel() {
  impl_->cancel();
}

}  // namespace graylink::service

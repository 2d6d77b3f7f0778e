#include <mutex>

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "core/util/error.hpp"
#include "service/export/otlp_channel.hpp"
#include "tests/page/fabrics.hpp"
#include "tests/support/expect_error.hpp"

namespace graylink::service {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

size_t series_in(const Families& families, std::string_view name) {
  const auto found = std::ranges::find(families, name, &prometheus::MetricFamily::name);
  return found == families.end() ? 0 : found->metric.size();
}

TEST(HubMetrics, LinkCountersAddUpAndFollowTheirLinks) {
  HubMetrics metrics;
  const auto view = view_of(second_of(clos({}), 1, {.packets = 100, .lost = 1}));
  metrics.update(view);
  metrics.update(view);
  metrics.update(view_of(second_of(clos({.spines = 3}), 2, {.packets = 10})));
  const std::string text = prometheus_text(metrics.collect());
  EXPECT_THAT(text,
              HasSubstr(R"(link_packets_total{from="leaf3",to="spine2",from_port="swp4"} 110)"));
  EXPECT_THAT(text,
              HasSubstr(R"(link_packets_total{from="leaf3",to="spine3",from_port="swp5"} 10)"));
  EXPECT_THAT(text, HasSubstr(R"(lost_packets_total{from="spine1",to="leaf1",to_port="swp3"} 1)"));
  EXPECT_THAT(text, Not(HasSubstr("added_delay")));  // nothing was timed
}

TEST(HubMetrics, PastTheLimitOnlySuspectsGetSeries) {
  const auto fabric = clos({});
  Verdict verdict = second_of(fabric, 1);
  verdict.findings = {slow_link(*fabric, "gpu6/nic0", "leaf3")};
  verdict.findings.push_back(verdict.findings[0]);
  HubMetrics metrics(12);
  metrics.update(view_of(verdict));
  const Families families = metrics.collect();
  EXPECT_EQ(series_in(families, "graylink_link_packets_total"), 14);
  EXPECT_EQ(series_in(families, "graylink_finding_info"), 1);
  const std::string text = prometheus_text(families);
  EXPECT_THAT(text, HasSubstr("\ngraylink_links_omitted 10\n"));
  EXPECT_THAT(text, HasSubstr(R"(link_observed{from="leaf3",to="gpu6/nic0")"));
  EXPECT_THAT(text, Not(HasSubstr("gpu5")));
}

TEST(AgentMetrics, AnUnreadableValueIsAbsentAndAFailedSourceSaysSo) {
  using counters::Source;
  const counters::Reading read{
      .source = Source::counters,
      .layout = counters::Layout::of(Source::counters, {"port_rcv_data", "symbol_error"}),
      .values = {1000, std::nullopt}};
  const counters::Reading failed{.source = Source::hw_counters, .problem = "EINVAL"};
  const std::string text = prometheus_text(agent_metrics(
      {.probes = {{.device = "a\"\n\xff", .sent = 5}},
       .sweep = {.ports = {{.id = {.device = "mlx5_0"}, .readings = {read, failed}}}}}));
  EXPECT_THAT(text, HasSubstr(R"(graylink_port_rx_bytes_total{device="mlx5_0",port="1"} 4000)"));
  EXPECT_THAT(text, HasSubstr(R"(source="counters",name="port_rcv_data"} 1000)"));
  EXPECT_THAT(text, HasSubstr(R"(success{device="mlx5_0",port="1",collector="hw_counters"} 0)"));
  EXPECT_THAT(text, HasSubstr(R"(graylink_probes_total{device="a\"\\x0a\\xff",port="1"} 5)"));
  for (const char* absent : {"symbol", "rtt", "port_up", "hub_up"}) {
    EXPECT_THAT(text, Not(HasSubstr(absent)));
  }
}

using Variables = std::map<std::string, std::string>;

EnvironmentLookup lookup(Variables variables) {
  return [variables = std::move(variables)](const char* name) {
    return variables.contains(name) ? variables.at(name) : "";
  };
}

OtlpSettings settings_of(Variables variables) {
  variables.emplace("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4318");
  return read_otlp_settings(lookup(std::move(variables)), "graylink-hub", "here");
}

TEST(OtlpSettings, ASignalsOwnVariablesWin) {
  const OtlpSettings settings = settings_of({
      {"OTEL_EXPORTER_OTLP_ENDPOINT", " HTTPS://localhost/base/\r"},
      {"OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", "http://127.0.0.1:9"},
      {"OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20YQ==, b = c+d,"},
      {"OTEL_EXPORTER_OTLP_LOGS_PROTOCOL", "HTTP/JSON"},
      {"OTEL_EXPORTER_OTLP_METRICS_TIMEOUT", "250"},
      {"OTEL_METRIC_EXPORT_INTERVAL", "5s"},
      {"OTEL_RESOURCE_ATTRIBUTES", "service.name=a,site=x%2Cy"},
      {"OTEL_SERVICE_NAME", "b"},
  });
  const OtlpTarget metrics = settings.metrics.value_or(OtlpTarget());
  const OtlpTarget logs = settings.logs.value_or(OtlpTarget());
  EXPECT_EQ(metrics.request.url, "https://localhost/base/v1/metrics");
  EXPECT_EQ(logs.request.url, "http://127.0.0.1:9/");
  EXPECT_THAT(metrics.request.headers,
              testing::IsSupersetOf({Pair("Authorization", "Basic YQ=="), Pair("b", "c+d"),
                                     Pair("Content-Type", "application/x-protobuf")}));
  EXPECT_THAT(logs.request.headers, Contains(Pair("Content-Type", "application/json")));
  EXPECT_EQ(metrics.request.timeout, 250ms);
  EXPECT_EQ(logs.request.timeout, 10s);
  EXPECT_EQ(settings.metric_interval, 60s);
  EXPECT_THAT(settings.resource,
              testing::IsSupersetOf({Pair("service.name", "b"), Pair("site", "x,y")}));
}

TEST(OtlpSettings, ABadValueIsAsIfItWereUnset) {
  const OtlpTarget logs = settings_of({{"OTEL_LOGS_EXPORTER", "otpl"},
                                       {"OTEL_EXPORTER_OTLP_LOGS_PROTOCOL", "json"},
                                       {"OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"},
                                       {"OTEL_EXPORTER_OTLP_LOGS_TIMEOUT", "-1"},
                                       {"OTEL_EXPORTER_OTLP_TIMEOUT", "250"},
                                       {"OTEL_EXPORTER_OTLP_LOGS_COMPRESSION", "zstd"},
                                       {"OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"}})
                              .logs.value_or(OtlpTarget());
  EXPECT_EQ(logs.encoding, OtlpEncoding::json);
  EXPECT_EQ(logs.request.timeout, 250ms);
  EXPECT_TRUE(logs.gzip);
}

TEST(OtlpSettings, MakeAWellFormedRequest) {
  const OtlpRequest request =
      settings_of({{"OTEL_EXPORTER_OTLP_ENDPOINT", "http://localhost:/base?tenant=a/b"},
                   {"OTEL_EXPORTER_OTLP_HEADERS", "user-agent=mine,content-type=text/html"}})
          .logs.value_or(OtlpTarget())
          .request;
  EXPECT_EQ(request.url, "http://localhost/base/v1/logs?tenant=a/b");
  EXPECT_THAT(request.headers,
              testing::ElementsAre(Pair("user-agent", "mine"),
                                   Pair("Content-Type", "application/x-protobuf")));
}

TEST(OtlpSettings, ExportIsOffUnlessItIsAskedFor) {
  EXPECT_FALSE(settings_of({{"OTEL_EXPORTER_OTLP_ENDPOINT", ""}}).metrics);
  EXPECT_FALSE(settings_of({{"OTEL_SDK_DISABLED", "TRUE"}}).logs);
  const OtlpSettings logs_only = settings_of({{"OTEL_METRICS_EXPORTER", "none"}});
  EXPECT_TRUE(logs_only.logs && !logs_only.metrics);
}

TEST(OtlpSettings, RefusesWhatCannotWork) {
  const auto refusal = [](const char* name, const char* value) {
    return error_of([&] { settings_of({{name, value}}); });
  };
  EXPECT_THAT(refusal("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), HasSubstr("does not offer grpc"));
  EXPECT_THAT(refusal("OTEL_EXPORTER_OTLP_ENDPOINT", "localhost:4318"),
              HasSubstr("not an HTTP URL"));
  for (const char* url : {"http://me:secret@localhost:99999", "htp://me:secret@localhost"}) {
    EXPECT_THAT(refusal("OTEL_EXPORTER_OTLP_ENDPOINT", url),
                testing::AllOf(HasSubstr("OTLP_ENDPOINT"), Not(HasSubstr("secret"))));
  }
  EXPECT_THAT(refusal("OTEL_EXPORTER_OTLP_HEADERS", "a=100%"), HasSubstr("item 1 is not"));
  EXPECT_THAT(refusal("OTEL_EXPORTER_OTLP_HEADERS", "a=b,secret"), HasSubstr("item 2 is not"));
  EXPECT_THAT(refusal("OTEL_EXPORTER_OTLP_HEADERS", "a=b%0D%0Ac"), HasSubstr("does not allow"));
}

TEST(Otlp, ReadsRetryAfterInBothForms) {
  EXPECT_EQ(retry_after("120", 0), 120s);
  EXPECT_EQ(retry_after("Thu, 01 Jan 1970 00:01:40 GMT", 70), 30s);
  EXPECT_EQ(retry_after("99999999999", 0), 1h);
  EXPECT_EQ(retry_after("soon", 0), std::nullopt);
}

TEST(Otlp, ReadsAPartialSuccessAndSurvivesAnyOtherReply) {
  for (const OtlpResponse& response :
       {read_response(OtlpEncoding::protobuf, true, "\x0a\x08\x08\xac\x02\x12\x03old"),
        read_response(OtlpEncoding::json, true,
                      R"({"partialSuccess":{"rejectedDataPoints":"300","errorMessage":"old"}})")}) {
    EXPECT_EQ(response.rejected, 300);
    EXPECT_EQ(response.message, "old");
  }
  EXPECT_TRUE(rc::check([](const std::string& body, bool accepted) {
    RC_ASSERT(read_response(OtlpEncoding::protobuf, accepted, body).message.size() <= body.size());
    RC_ASSERT(read_response(OtlpEncoding::json, accepted, body).rejected == 0U);
  }));
}

TEST(Otlp, ManySeriesGoInSeveralRequests) {
  const Families families{
      {.name = "a", .metric = std::vector<prometheus::ClientMetric>(kPointsPerRequest + 1)}};
  const auto payloads = metrics_payloads(OtlpEncoding::protobuf, {}, families, 0, 1);
  ASSERT_EQ(payloads.size(), 2);
  EXPECT_EQ(payloads[1].items, 1);
}

// A receiver that gives these replies in turn. Status 0 is a connection that fails.
class OtlpChannelTest : public testing::Test {
 protected:
  void deliver(std::vector<OtlpReply> script, steady_clock::duration patience) {
    replies = std::move(script);
    tries.clear();
    channel.deliver({"body", 5}, steady_clock::now() + patience, stop.get_token());
  }

  std::vector<OtlpReply> replies;
  std::vector<steady_clock::time_point> tries;
  std::stop_source stop;
  OtlpChannel channel{"logs", {}, [this](const OtlpRequest&) {
                        tries.push_back(steady_clock::now());
                        if (replies.at(tries.size() - 1).status == 0) throw Error("refused");
                        return replies[tries.size() - 1];
                      }};
};

TEST_F(OtlpChannelTest, RetriesAfterTheTimeThatWasAskedFor) {
  deliver({{0}, {429, "2"}, {200}}, 1min);
  ASSERT_EQ(tries.size(), 3);
  EXPECT_GE(tries[1] - tries[0], 250ms);
  EXPECT_GE(tries[2] - tries[1], 2s);
  EXPECT_EQ(channel.counts().accepted, 5);
}

TEST_F(OtlpChannelTest, NeverRetriesARefusalOrAPartialSuccess) {
  for (const OtlpReply& reply :
       {OtlpReply{400}, OtlpReply{500}, OtlpReply{200, "", "\x0a\x02\x08\x02"}}) {
    deliver({reply}, 1min);
    EXPECT_EQ(tries.size(), 1);
  }
  EXPECT_EQ(channel.counts().rejected, 5 + 5 + 2);
  EXPECT_EQ(channel.counts().accepted, 3);
}

TEST_F(OtlpChannelTest, ThrottlingOutlastsTheRequestAndTheProcess) {
  deliver({{503, "600"}}, 1min);
  deliver({}, 1min);
  stop.request_stop();
  deliver({}, 1h);
  EXPECT_THAT(tries, testing::IsEmpty());
  EXPECT_EQ(channel.counts().dropped, 15);
}

TEST(OtlpExporter, EachChangeOfAFindingIsOneEventAndStoppingSendsTheRest) {
  const auto fabric = clos({});
  std::mutex mutex;
  std::map<std::string, std::string> received;
  {
    OtlpExporter exporter(
        "graylink-hub", "here", [] { return agent_metrics({}); },
        [&](const OtlpRequest& request) {
          const std::scoped_lock lock(mutex);
          received[request.url] += request.body;
          return OtlpReply{200};
        },
        lookup({{"OTEL_EXPORTER_OTLP_ENDPOINT", "http://localhost"},
                {"OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"}}));
    Verdict verdict{.findings = {slow_link(*fabric, "leaf1", "spine1")}, .fabric = fabric};
    for (const Cause cause : {Cause::added_delay, Cause::added_delay, Cause::congestion}) {
      verdict.findings[0].cause = cause;
      exporter.update(*view_of(verdict));
    }
    exporter.update({});
    exporter.update({});
  }
  std::string events;
  const std::string& logs = received["http://localhost/v1/logs"];
  constexpr std::string_view kKey = R"("eventName":"graylink.finding.)";
  for (size_t at = 0; (at = logs.find(kKey, at)) != std::string::npos;) {
    at += kKey.size();
    events += logs.substr(at, logs.find('"', at) - at) + " ";
  }
  EXPECT_EQ(events, "opened changed closed ");
  EXPECT_THAT(received["http://localhost/v1/metrics"], HasSubstr("graylink_build_info"));
}

}  // namespace
}  // namespace graylink::service

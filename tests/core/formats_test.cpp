#include <sstream>

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "core/diagnose.hpp"
#include "core/records/record_json.hpp"
#include "core/topology/merge/files.hpp"
#include "core/topology/topology_json.hpp"
#include "core/util/text.hpp"
#include "tests/support/expect_error.hpp"

namespace graylink {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

const std::string kTopology =
    R"({"hosts": [{"name": "gpu1", "nics": [{"name": "gpu1/nic0", "ip": "10.1.1.2"}]},
  {"name": "gpu2", "nics": [{"name": "gpu2/nic0", "guid": "0x2C90300A1B2C3"}]}],
 "switches": [{"name": "leaf1", "addresses": ["10.1.1.1/24"]}],
 "links": [{"a": "gpu1/nic0", "b": "leaf1", "b_port": "swp1"}, {"a": "LEAF1", "b": "gpu2/nic0"}]}
)";

const std::string kRecords =
    R"({"src": "10.1.1.2", "dst": "gpu2/nic0", "sport": 1, "sent": 1000, "lost": 3, "path": ["leaf1"]}
{"kind": "probe", "src": "gpu1/nic0", "dst": "gpu2/nic0", "sent": 9, "lost": 0, "rtt_us": [8.1, 7.9], "path": [null], "return_path": [{"switch": "leaf1", "port": "swp1"}]}
)";

std::vector<Record> records_in(const std::string& text) {
  std::stringbuf input(text);
  LineReader lines(input, "f.jsonl");
  std::vector<Record> records;
  read_records(lines, [&](const Record& record) { records.push_back(record); });
  return records;
}

std::string rewritten(const std::string& text) {
  std::string out;
  for (const Record& record : records_in(text)) out += to_line(record);
  return out;
}

Topology topology_in(const std::string& text) {
  std::stringbuf input(text);
  LineReader lines(input, "t.json");
  return read_topology(Document::read(lines), {});
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

// The same file as people really save it.
std::vector<std::string> saved_other_ways(const std::string& text) {
  std::string little = "\xFF\xFE";
  std::string big = "\xFE\xFF";
  for (const char c : text) {
    little += {c, '\0'};
    big += {'\0', c};
  }
  return {replaced(text, "\n", "\r\n"),
          replaced(text, "\n", "\r"),
          replaced(text, "\n", "\n\n \n"),
          "\xEF\xBB\xBF" + text,
          text.substr(0, text.size() - 1),
          "Run of Monday\n[me@gpu1 ~]$ cat file\n" + text + "[me@gpu1 ~]$ ",
          replaced(replaced(text, "\"src\"", "\"SRC\""), "\"name\"", "\"Name\""),
          replaced(text, "1000", "\"1000.0\""),
          "```json\n" + text + "```\n",
          little,
          big};
}

TEST(Files, GiveTheSameHoweverTheyWereSaved) {
  for (const std::string& text : saved_other_ways(kRecords))
    EXPECT_EQ(rewritten(text), rewritten(kRecords));
  const std::string expected = to_line(TopologyRecord{topology_in(kTopology)});
  for (const std::string& text : saved_other_ways(kTopology)) {
    EXPECT_EQ(to_line(TopologyRecord{topology_in(text)}), expected);
    EXPECT_TRUE(looks_like_topology(text));
  }
  EXPECT_EQ(rewritten(expected), expected);
  EXPECT_FALSE(looks_like_topology(expected));
}

TEST(Records, ReadEveryField) {
  const auto probe = std::get<Observation>(records_in(kRecords).at(1));
  EXPECT_EQ(probe.kind, Observation::Kind::probe);
  EXPECT_THAT(probe.rtt_us, ElementsAre(8.1, 7.9));
  EXPECT_EQ(probe.path, Path{Hop{}});
  EXPECT_EQ(probe.return_path, (Path{{"leaf1", "swp1"}}));
  EXPECT_EQ(std::get<UnknownRecord>(records_in(R"({"kind": "later", "src": 5})").at(0)).kind,
            "later");
}

TEST(Records, ErrorsNameThePlaceAndTheRemedy) {
  const auto error = [](const std::string& line) {
    return error_of([&] { records_in(kRecords + line + "\n"); });
  };
  EXPECT_EQ(error(R"({"src": "a"})"), R"(f.jsonl:3: the record has no "dst"; add it)");
  EXPECT_EQ(error(R"({"src": "a", "dst": "b", "sport": 70000})"),
            "f.jsonl:3: sport is 70000; give a whole number from 0 to 65535");
  EXPECT_THAT(error(R"({"src": "a", "dst": "b", "sent": 1, "lost": 2})"),
              HasSubstr("cannot be more than"));
  EXPECT_THAT(error(R"({"src": "a", "dst": "b", "rtt_us": [1, "fast"]})"),
              HasSubstr("rtt_us[1] is \"fast\""));
  EXPECT_THAT(error(R"({"src": "a", "dst": "b", "SRC": "c"})"), HasSubstr("src is given twice"));
  EXPECT_THAT(error(R"({"src": "a", oops})"), StartsWith("f.jsonl:3:14: bad JSON near"));
  EXPECT_THAT(error("not json"), StartsWith("f.jsonl:3:"));
  EXPECT_THAT(error("{\"a\":" + std::string(99'999, '[') + std::string(99'999, ']') + "}"),
              HasSubstr("nests deeper than 32"));
  EXPECT_THAT(error(R"({"kind": "recording", "version": 2})"), HasSubstr("upgrade graylink"));
  EXPECT_THAT(error_of([] { records_in("\nsrc,dst\na,b\n"); }),
              StartsWith("f.jsonl:2: this is not"));
}

TEST(Records, OnlyARecordingMayBeCutOff) {
  const std::string cut = kRecords.substr(0, kRecords.size() - 20);
  EXPECT_EQ(records_in(to_line(RecordingHeader{}) + cut).size(), 2);
  EXPECT_THAT(error_of([&] { records_in(cut); }), StartsWith("f.jsonl:2:"));
}

TEST(TopologyFile, ErrorsNameThePlaceAndTheRemedy) {
  const auto error = [](const std::string& from, const std::string& to) {
    return error_of([&] { topology_in("title\n" + replaced(kTopology, from, to)); });
  };
  EXPECT_THAT(error("LEAF1", "leaf9"), StartsWith(R"(t.json: links[1].a is "leaf9"; name a NIC)"));
  EXPECT_THAT(error("10.1.1.2", "10.1.1"), HasSubstr("hosts[0].nics[0].ip is"));
  EXPECT_THAT(error("gpu2/nic0", "gpu1/nic0"), HasSubstr("something else has that name"));
  EXPECT_THAT(error("/24\"]", "/24\",]"), StartsWith("t.json:4: bad JSON near"));
  EXPECT_THAT(error_of([] { topology_in("{}"); }), HasSubstr("name a topology file"));
}

TEST(TopologyFile, MergingWithItselfAddsNothing) {
  Topology topology = topology_in(kTopology);
  topology.merge(topology_in(kTopology));
  EXPECT_EQ(topology.nodes().size(), 3);
  EXPECT_EQ(topology.link_count(), 4);
  EXPECT_EQ(topology.node(1).guid, "0002c90300a1b2c3");
}

RC_GTEST_PROP(Records, SurviveWritingAndReading,
              (uint16_t port, uint32_t lost, const std::vector<int16_t>& times)) {
  const std::string name =
      "<" + *rc::gen::container<std::string>(rc::gen::inRange<char>(1, 127)) + ">";
  Observation o{.kind = Observation::Kind::probe,
                .t = lost / 7.0,
                .src = name,
                .dst = "é",
                .sport = port,
                .size = lost,
                .sent = lost + uint64_t{1},
                .lost = lost,
                .lost_return = lost / 2,
                .lost_in_runs = lost / 3,
                .clock = Observation::Clock::hardware,
                .path = Path{{}, {name}, {"s", name}}};
  for (const int16_t time : times) o.rtt_us.push_back(time / 3.0);
  RC_ASSERT(std::get<Observation>(records_in(to_line(o)).at(0)) == o);
}

std::string damaged(std::string text) {
  for (int edits = *rc::gen::inRange(1, 4); edits > 0; --edits) {
    const size_t at = *rc::gen::resize(100, rc::gen::inRange<size_t>(0, text.size()));
    text.replace(at, *rc::gen::inRange<size_t>(0, 3),
                 *rc::gen::element<std::string>("", "\"", "{", "]", "-", "9e9", "\n", "\xFF",
                                                "null", "0", "\x1b"));
  }
  return text;
}

RC_GTEST_PROP(Files, DamageGivesAVerdictOrAnErrorThatNamesTheFile, (bool in_topology)) {
  const std::string records = in_topology ? kRecords : damaged(kRecords);
  const std::string topology = in_topology ? damaged(kTopology) : kTopology;
  const std::string error = error_of([&] {
    Evidence evidence;
    for (const Record& record : records_in(records)) evidence.add(record);
    to_json_text(diagnose(evidence, topology_in(topology)));
  });
  RC_ASSERT(error == "no error" || error.starts_with(in_topology ? "t.json:" : "f.jsonl:"));
  RC_ASSERT(printable(error) == error);
}

RC_GTEST_PROP(LineReader, FindsEveryLineAcrossItsChunks, (const std::vector<uint16_t>& lengths)) {
  std::string text;
  for (const uint16_t length : lengths) text += std::string(length % 3000, 'x') + "\r\n";
  std::stringbuf input(text);
  LineReader lines(input, "f");
  for (const uint16_t length : lengths) RC_ASSERT(lines.next().value().size() == length % 3000U);
  RC_ASSERT(!lines.next());
}

RC_GTEST_PROP(Text, PrintableLeavesNoControlAndIsStable, (const std::string& text)) {
  const std::string shown = printable(text);
  RC_ASSERT(std::ranges::none_of(shown, [](unsigned char c) { return c < 0x20 || c == 0x7F; }));
  RC_ASSERT(printable(shown) == shown);
}

TEST(Text, ReadsAsPeopleWriteIt) {
  EXPECT_EQ(printable("é→\x1b[2J\xC2\x9B"), "é→\\x1b[2J\\xc2\\x9b");
  EXPECT_TRUE(natural_less("leaf2", "leaf10"));
  EXPECT_FALSE(natural_less("leaf10", "leaf2"));
  EXPECT_EQ(name_key(" 2001:DB8:0::1 "), "2001:db8::1");
  EXPECT_EQ(format_microseconds(2040), "2.0 ms");
  EXPECT_EQ(format_microseconds(8.14), "8.1 µs");
  EXPECT_EQ(format_percent(0.00052), "0.052%");
  EXPECT_EQ(count_of(1'234'567, "switch"), "1,234,567 switches");
  EXPECT_EQ(list_some({"a", "b", "c", "d"}, 2), "a, b and 2 more");
}

}  // namespace
}  // namespace graylink

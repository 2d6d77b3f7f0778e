// How addresses, files and processes get their names.
#include "wan/names.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "core/util/error.hpp"
#include "tests/wan/sites.hpp"
#include "wan/log_follower.hpp"

namespace graylink::wan {
namespace {

RC_GTEST_PROP(Parsers, RefuseOrReadAnyText, (const std::string& text)) {
  const Sites sites = parse_sites(kSites, "sites.yaml");
  LogLines lines(sites, sites.services[0]);
  lines.read("from,to,end,bytes,user", 0);
  try {
    const auto transfer = lines.read("nyc,chicago,60,5," + text, 0);
    RC_ASSERT(transfer && transfer->bytes == 5);
    parse_sites(kSites + text, "sites.yaml");
  } catch (const Error& error) {
    RC_ASSERT(std::string_view(error.what()).find(';') != std::string_view::npos);
  }
}

TEST(Sites, TheLongestPrefixWins) {
  const Sites sites = parse_sites(kSites, "sites.yaml");
  EXPECT_EQ(sites.site_of(ip("10.2.9.1")), "lab");
  EXPECT_EQ(sites.site_of(ip("::ffff:10.2.8.1")), "nyc");
  EXPECT_EQ(sites.site_called("[fd00:2::1]:443"), "nyc");
  EXPECT_EQ(sites.site_of(ip("10.3.0.1")), "");
}

TEST(Names, AFileIsInTheMountOfItsOwnFolder) {
  const char* table =
      "30 1 0:51 / /home rw - nfs4 filer:/home rw\n"
      "31 1 0:51 / /mnt/my\\040data rw - nfs4 filer:/data rw\n";
  EXPECT_EQ(mount_point_in(table, 51, "filer:/data/a"), "/mnt/my data");
  EXPECT_EQ(mount_point_in(table, 52, "filer:/data/a"), "");
}

TEST(Names, ASitesOwnRulesNameTheWorkflowFirstAndInTheirOrder) {
  const std::string own = R"(
workflows: {variables: [PIPELINE, STAGE], cgroups: ["pipelines.slice/run-*.scope"]})";
  const JobRules rules = parse_sites(kSites + own, "sites.yaml").jobs;

  // The notes that the kernel sends of a process. Its cgroup comes from the leaf upwards.
  const auto workflow_of = [&](std::string environment, std::string cgroup) {
    Names names(rules);
    for (auto [kind, text] : {std::pair{kWanEnvironmentNote, std::move(environment)},
                              {kWanProcessNote, "cp " + std::move(cgroup)}}) {
      std::ranges::replace(text, ' ', '\0');
      const WanNote note{.id = 7, .kind = kind};
      names.learn(std::string(reinterpret_cast<const char*>(&note), offsetof(WanNote, text)) +
                  text);
    }
    return names.flow_of({.process = 7}).workflow;
  };
  const char* ruled = "run-nightly.scope pipelines.slice";
  EXPECT_EQ(workflow_of("GRAYLINK_WORKFLOW=own STAGE=align PIPELINE=genomes", ruled), "genomes");
  EXPECT_EQ(workflow_of("PIPELINE= MY_PIPELINE=no STAGE=align", ruled), "align");
  EXPECT_EQ(workflow_of("GRAYLINK_WORKFLOW=own", ruled), "nightly");
  EXPECT_EQ(workflow_of("GRAYLINK_WORKFLOW=own", "run-nightly.scope user.slice"), "own");
}

}  // namespace
}  // namespace graylink::wan

// Sites files, services' logs, the ledger's batches and questions, and what /proc says of a job.
#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "core/util/json_reader.hpp"
#include "service/wan/answers.hpp"
#include "tests/fuzz/target.hpp"
#include "wan/log_follower.hpp"
#include "wan/names.hpp"

namespace graylink::fuzz {
namespace {

using namespace wan;

const Sites& two_sites() {
  static const Sites sites = parse_sites(R"(
sites: {chicago: [10.1.0.0/16], nyc: [10.2.0.0/16, "fd00:2::/32"]}
circuits: {east: {between: [chicago, nyc], capacity: 1gbit}}
services: {xfer: {programs: [xferd], columns: {user: owner.name}}}
)",
                                         "sites.yaml");
  return sites;
}

bool run_sites(std::string_view input) {
  Sites sites;
  if (!is_read([&] { sites = parse_sites(std::string(input), kInputName); })) return false;
  for (const auto& [prefix, site] : sites.prefixes) {
    require(Address::parse(prefix.first.text()) == prefix.first, "an address reads back the same");
    require(!sites.site_of(prefix.first).empty(), "a network is in a site", site);
  }
  for (const auto& [ends, links] : sites.layout.routes) {
    require(links.front().from_site == ends.first && links.back().to_site == ends.second,
            "a route joins its sites");
  }
  return true;
}

void require_reads_back(const Batch& batch) {
  const std::string text = to_json_text(batch);
  try {
    require(to_json_text(read_batch(text)) == text, "a batch reads back the same", text);
  } catch (const Error& error) {
    require(false, "a batch reads back", text + error.what());
  }
}

// One line that the hub refused would cost the whole of its batch.
bool run_service_log(std::string_view input) {
  const MemoryFile file(input);
  Service service = two_sites().services.front();
  service.log = file.path();
  Batch batch{.id = 1, .slot_s = two_sites().layout.slot_s};
  LogFollower(two_sites(), service).read(batch.transfers, 1000, true);
  require_reads_back(batch);
  return !batch.transfers.empty();
}

struct ScratchFolder {
  ScratchFolder() { require(mkdtemp(path.data()) != nullptr, "/dev/shm takes a folder"); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::string path = "/dev/shm/graylink-fuzz.XXXXXX";
};

// A query, and then a batch.
bool run_ledger(std::string_view input) {
  const std::vector<std::string_view> parts = parts_of(input);
  Batch batch;
  if (!is_read([&] { batch = read_batch(parts.back()); }, "")) return false;
  require_reads_back(batch);
  const ScratchFolder folder;
  Ledger ledger({.place = folder.path + "/ledger.db"}, two_sites().layout);
  if (!is_read([&] { ledger.add(std::span(&batch, 1)); }, "; ")) return false;
  const service::HttpFields query = service::parse_query(parts.front());
  bool is_answered = true;
  for (const char* question : {"top", "series", "coverage", "peers", "budget", "circuits"}) {
    std::string text;
    if (!is_read([&] { text = answer(ledger, question, query, 720); }, "; ")) {
      is_answered = false;
      continue;
    }
    require(JsonParser().parse(text).is_object(), "an answer is JSON", text);
  }
  return is_answered;
}

// A process's mounts, its cgroups, and its environment.
bool run_process(std::string_view input) {
  std::vector<std::string_view> parts = parts_of(input);
  parts.resize(3);
  const std::string mount = mount_point_in(parts[0], 52, "filer:/export/a");
  require(mount.size() <= parts[0].size(), "a mount point comes from the table");
  std::string environment(parts[2]);
  std::ranges::replace(environment, '\n', '\0');
  const JobIdentity job = job_of(environment, parts[1]);
  require(job.slurm_id.empty() || !job.workflow.empty(), "a Slurm job is of a workflow");
  const JobRules rules{{"PIPELINE"}, {"pipelines.slice/*.scope"}};
  require(job_of(environment, parts[1], rules).slurm_id == job.slurm_id,
          "a site's rules change only the workflow");
  return !mount.empty();
}

}  // namespace

std::vector<Target> wan_targets() {
  return {{"sites", run_sites},
          {"service_log", run_service_log},
          {"ledger", run_ledger},
          {"process", run_process}};
}

}  // namespace graylink::fuzz

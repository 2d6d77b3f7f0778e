#include "cli/commands/wan_record.hpp"

#include <mutex>
#include <thread>

#include <absl/strings/numbers.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/child.hpp"
#include "base/environment.hpp"
#include "base/fd.hpp"
#include "base/log.hpp"
#include "base/signals.hpp"
#include "base/sleep.hpp"
#include "cli/options/service_options.hpp"
#include "core/util/error.hpp"
#include "service/http/gzip.hpp"
#include "service/wan/circuits.hpp"
#include "service/wan/ledger.hpp"
#include "service/wan/outbox.hpp"
#include "wan/circuit_poller.hpp"
#include "wan/recorder.hpp"

namespace graylink::cli {
namespace {

constexpr uint64_t kSpoolBytes = uint64_t{256} << 20;

// Under sudo, a new ledger belongs to the user who asked for it, so that they can read it.
void create_for_user(const std::string& place) {
  uid_t user = 0;
  if (geteuid() != 0 || !absl::SimpleAtoi(environment("SUDO_UID"), &user) ||
      place.find("://") != std::string::npos || place == ":memory:") {
    return;
  }
  const Fd file(open(place.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (file && fchown(file.get(), user, -1) != 0) log::warn("only root can read {}", place);
}

// Writes batches from any thread, and holds on to them while the store is down.
class LedgerWriter {
 public:
  LedgerWriter(const service::StoreSettings& store, const wan::Layout& layout)
      : ledger_(store, layout) {}

  bool is_backed_up() const { return outbox_.is_backed_up(); }

  void write(const wan::Batch& batch) {
    outbox_.add(batch);
    flush();
  }

  void write(std::vector<wan::Octets> octets) {
    if (octets.empty()) return;
    wan::Batch batch{wan::fresh_id(), octets.back().t, ledger_.layout().slot_s};
    batch.octets = std::move(octets);
    write(batch);
  }

  // Throws if the rest cannot be written.
  void finish() {
    flush();
    if (!outbox_.is_empty()) throw Error("some rows were not written: {}", failure_);
    const std::scoped_lock lock(mutex_);
    while (roll_up({0, 0})) {
    }
  }

 private:
  void flush() {
    const std::scoped_lock lock(mutex_);
    const auto write = [&](const std::string& body) {
      try {
        ledger_.add(std::array{wan::read_batch(service::gunzip(body, SIZE_MAX).value_or(""))});
      } catch (const std::runtime_error& error) {
        if (std::exchange(failure_, error.what()).empty())
          log::warn("holding on to new rows: {}", failure_);
        return wan::Outbox::Outcome::deferred;
      }
      failure_.clear();
      return wan::Outbox::Outcome::taken;
    };
    while (outbox_.send_oldest(write)) {
    }
    roll_up(ledger_.open_slots());
  }

  // Answers are exact without it, only slower.
  bool roll_up(wan::Range kept_open) {
    try {
      return failure_.empty() && ledger_.roll_up(kept_open);
    } catch (const std::runtime_error& error) {
      log::warn("cannot sum up the ledger: {}", error.what());
      return false;
    }
  }

  wan::Outbox outbox_{"", kSpoolBytes};
  std::mutex mutex_;  // guards the rest
  wan::Ledger ledger_;
  std::string failure_;
};

class WanRecord final : public Command {
 public:
  Usage usage() override {
    return {
        .name = "wan record",
        .summary = "Record whose bytes this host moves between sites",
        .options =
            {{"--sites", "FILE", "The sites, in YAML", &sites_, true},
             {"--db", "FILE|URL", "An SQLite file or a ClickHouse server", &store_.place, true},
             {"--duration", "TIME", "How long to record (default: until interrupted)", &duration_},
             {"--name", "HOST", "This host's name (default: its hostname)", &host_},
             {"--[no-]hooks", "", "Hook TCP, UDP and NFS (default: on)", &hooks_},
             {"--[no-]switches", "", "Poll the circuits' switches (default: on)", &switches_},
             {"--tls.ca-file", "FILE", "Trust this PEM authority for ClickHouse",
              &store_.authority},
             {"CMD", "", "Record the whole host for as long as this runs", &command_}},
        .footer = R"(Examples:
  graylink wan record --sites sites.yaml --db wan.db -- rsync -a data/ nyc:data/
  graylink wan record --sites sites.yaml --db wan.db --no-hooks --duration 1s   # only read logs)"};
  }

  int run() override {
    wan::Sites sites = wan::read_sites(sites_);
    if (!switches_) sites.switches.clear();
    if (sites.switches.empty()) {
      for (wan::Circuit& circuit : sites.layout.circuits) circuit.ports.clear();
    }
    const std::stop_token stop = stop_on_signal();
    wan::CircuitPoller poller(sites, wan::read_switches(sites));
    wan::Recorder recorder(sites, name_or_hostname(host_), hooks_);
    create_for_user(store_.place);
    store_.writer = "wan record on " + name_or_hostname(host_);
    LedgerWriter writer(store_, sites.layout);
    poller.poll();

    std::stop_source over;
    std::string failure;
    int status = kExitOk;
    {
      const std::jthread polling([&](const std::stop_token& done) {
        poller.run(done, [&](std::vector<wan::Octets> octets) { writer.write(std::move(octets)); });
        writer.write(poller.poll(true));
      });
      const std::jthread recording([&](const std::stop_token& done) {
        try {
          recorder.run(
              done, [&](const wan::Batch& batch) { writer.write(batch); },
              [&] { return writer.is_backed_up(); });
        } catch (const std::runtime_error& error) {
          failure = error.what();
          over.request_stop();
        }
      });
      log::info("recording the bytes between {} sites", sites.layout.sites.size());
      const std::stop_callback pass_on(stop, [&] { over.request_stop(); });
      if (command_.empty()) {
        sleep_for(duration_, over.get_token());
      } else {
        status = Child(command_).wait(stop).value_or(kExitBadInput);
      }
    }
    writer.finish();
    if (!failure.empty()) throw Error("{}", failure);
    return status;
  }

 private:
  std::string sites_;
  service::StoreSettings store_;
  std::chrono::milliseconds duration_ = std::chrono::years(100);
  std::string host_;
  bool hooks_ = true;
  bool switches_ = true;
  std::vector<std::string> command_;
};

}  // namespace

std::unique_ptr<Command> make_wan_record() {
  return std::make_unique<WanRecord>();
}

}  // namespace graylink::cli

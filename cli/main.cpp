#include <cstdio>
#include <exception>

#include <openssl/crypto.h>

#include "base/log.hpp"
#include "base/os_error.hpp"
#include "cli/options/parser.hpp"

int main(int argc, char** argv) {
  using namespace graylink;
  // Threads that wait on a switch or a driver are left running at exit, and may be using OpenSSL.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  try {
    std::vector<std::unique_ptr<cli::Command>> commands;
    commands.push_back(cli::make_agent());
    commands.push_back(cli::make_check());
    commands.push_back(cli::make_collect());
    commands.push_back(cli::make_counters());
    commands.push_back(cli::make_diagnose());
    commands.push_back(cli::make_doctor());
    commands.push_back(cli::make_drains());
    commands.push_back(cli::make_drops());
    commands.push_back(cli::make_flows());
    commands.push_back(cli::make_history());
    commands.push_back(cli::make_hub());
    commands.push_back(cli::make_sample());
    commands.push_back(cli::make_silence());
    commands.push_back(cli::make_simulate());
    commands.push_back(cli::make_status());
    commands.push_back(cli::make_token());
    commands.push_back(cli::make_topology());
    commands.push_back(cli::make_trace());
    for (auto& command : cli::make_wan_commands()) commands.push_back(std::move(command));
    const int status = cli::dispatch(commands, argc, argv);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      throw OsError(errno, "write to standard output", "free some space or send it elsewhere");
    }
    return status;
  } catch (const std::exception& error) {
    log::write(log::Level::error, error.what());
    return cli::kExitBadInput;
  }
}

#include "cli/inputs/duplicates.hpp"

#include <algorithm>
#include <filesystem>
#include <numeric>

#include <unistd.h>

#include "base/input_file.hpp"
#include "base/log.hpp"
#include "core/topology/merge/files.hpp"
#include "counters/dump_reader.hpp"
#include "postmortem/readers/flight_recorder.hpp"

namespace graylink::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kHeadBytes = 4096;

struct Input {
  size_t index = 0;
  std::string path;
  std::string head;
  // A dump or an LLDP listing may take its host from its file name, so identical files can describe
  // two hosts. Such files count as duplicates only if this name is the same too.
  std::string name;
};

enum class Order { less, begins, equal, continues, greater };

Order compare(std::string_view a, std::string_view b) {
  if (a == b) return Order::equal;
  if (b.starts_with(a)) return Order::begins;
  if (a.starts_with(b)) return Order::continues;
  return a < b ? Order::less : Order::greater;
}

Order compare(const Input& a, const Input& b) {
  if (a.name != b.name) return a.name < b.name ? Order::less : Order::greater;
  Order order = compare(a.head, b.head);
  if (order != Order::equal || a.head.size() < kHeadBytes) return order;
  InputFile first(a.path);
  InputFile second(b.path);
  const auto next = [](InputFile& file) {
    std::string chunk(InputFile::kBufferBytes, '\0');
    chunk.resize(file.sgetn(chunk.data(), std::ssize(chunk)));
    return chunk;
  };
  for (bool more = true; more && order == Order::equal;) {
    const std::string chunk = next(first);
    order = compare(chunk, next(second));
    more = !chunk.empty();
  }
  return order;
}

std::string name_of(const std::string& host, fs::path path) {
  if (path.extension() == ".gz") path.replace_extension();
  return host + '=' + fs::absolute(path).lexically_normal().string();
}

}  // namespace

std::pair<std::string, std::string> split_host(const std::string& argument) {
  const size_t sign = argument.find('=');
  if (sign == std::string::npos || sign > argument.find('/') ||
      access(argument.c_str(), F_OK) == 0) {
    return {"", argument};
  }
  return {argument.substr(0, sign), argument.substr(sign + 1)};
}

std::vector<std::string> without_duplicates(const std::vector<std::string>& arguments) {
  std::vector<Input> inputs;
  for (size_t i = 0; i < arguments.size() && arguments.size() > 1; ++i) {
    const auto [host, path] = split_host(arguments[i]);
    // A pipe can be read only once.
    if (std::error_code ignored; path == "-" || !fs::is_regular_file(path, ignored)) continue;
    InputFile file(path);
    const std::string_view head = file.peek(InputFile::kBufferBytes);
    const bool is_text = head.find('\0') == std::string_view::npos;
    const bool goes_by_name = postmortem::looks_like_flight_record(head) ||
                              counters::looks_like_dump(head) ||
                              (is_text && looks_like_topology(head));
    if (head.empty()) continue;
    inputs.push_back({i, path, std::string(head.substr(0, kHeadBytes)),
                      goes_by_name ? name_of(host, path) : ""});
  }
  // Sorts by content, so a file directly precedes one that it is a prefix of. Among identical
  // files, the first argument comes last.
  std::ranges::sort(inputs, [](const Input& a, const Input& b) {
    const Order order = compare(a, b);
    return order == Order::equal ? a.index > b.index : order < Order::equal;
  });
  std::vector<bool> is_repeat(arguments.size());
  for (size_t i = 0; i + 1 < inputs.size(); ++i) {
    const Order order = compare(inputs[i], inputs[i + 1]);
    if (order != Order::equal && order != Order::begins) continue;
    is_repeat[inputs[i].index] = true;
    log::warn("leaving out {}, since {} holds all of it", inputs[i].path, inputs[i + 1].path);
  }
  std::vector<std::string> kept;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!is_repeat[i]) kept.push_back(arguments[i]);
  }
  return kept;
}

}  // namespace graylink::cli

#include "xdp/capture_file.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <exception>
#include <memory>

// libpcap and Linux both define `struct bpf_insn`, and no filter is used here.
#define PCAP_DONT_INCLUDE_PCAP_BPF_H
#include <pcap/dlt.h>
#include <pcap/pcap.h>
#include <stdio_ext.h>

#include "core/util/error.hpp"
#include "xdp/pcapng.hpp"

namespace graylink::xdp {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kPcapngMagic = "\x0a\x0d\x0d\x0a";
// For microseconds, nanoseconds and Kuznetzov's variant. A file may have either byte order.
constexpr std::array kPcapMagics{"\xa1\xb2\xc3\xd4"sv, "\xa1\xb2\x3c\x4d"sv, "\xa1\xb2\xcd\x34"sv};

// Presents a streambuf as the FILE that libpcap reads. An exception must not pass through C, so
// it waits here.
class StdioBridge {
 public:
  explicit StdioBridge(std::streambuf& input) : input_(input) {}

  FILE* open() {
    FILE* file = fopencookie(this, "r", {.read = read});
    if (file == nullptr) throw std::bad_alloc();
    __fsetlocking(file, FSETLOCKING_BYCALLER);
    return file;
  }

  // After libpcap has failed: whether that was for want of bytes.
  bool ran_out() const {
    if (failure_) std::rethrow_exception(failure_);
    return at_end_;
  }

 private:
  static ssize_t read(void* cookie, char* buffer, size_t size) {
    auto& self = *static_cast<StdioBridge*>(cookie);
    try {
      const ssize_t got = self.input_.sgetn(buffer, static_cast<std::streamsize>(size));
      self.at_end_ = got == 0;
      return got;
    } catch (...) {
      self.failure_ = std::current_exception();
      return -1;
    }
  }

  std::streambuf& input_;
  std::exception_ptr failure_;
  bool at_end_ = false;
};

Ending read_pcap(std::streambuf& input, const std::string& name, FrameVisitor visit) {
  StdioBridge bridge(input);
  FILE* file = bridge.open();
  std::array<char, PCAP_ERRBUF_SIZE> problem{};
  const std::unique_ptr<pcap_t, decltype(&pcap_close)> pcap(
      pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, problem.data()),
      pcap_close);
  if (!pcap) {
    std::fclose(file);
    if (bridge.ran_out()) return Ending::cut_off;
    throw Error("{}: the header is damaged ({}); copy the file again", name, problem.data());
  }

  const auto link_type = static_cast<uint32_t>(pcap_datalink(pcap.get()));
  for (uint64_t number = 1;; ++number) {
    pcap_pkthdr* header = nullptr;
    const uint8_t* bytes = nullptr;
    const int status = pcap_next_ex(pcap.get(), &header, &bytes);
    if (status == PCAP_ERROR_BREAK) return Ending::whole;
    if (status != 1) {
      if (bridge.ran_out()) return Ending::cut_off;
      throw damaged_packet(name, number, pcap_geterr(pcap.get()));
    }
    const int64_t seconds = static_cast<uint32_t>(header->ts.tv_sec);
    visit({.bytes = {bytes, header->caplen},
           .length = std::max(header->len, header->caplen),
           .link_type = link_type,
           .time_ns = seconds * 1'000'000'000 + header->ts.tv_usec});
  }
}

}  // namespace

bool looks_like_capture(std::string_view start) {
  const std::string_view magic = start.substr(0, 4);
  // Text may start with the same line ends as pcapng, but has no NUL in the length that follows.
  if (magic == kPcapngMagic) return start.substr(4, 4).find('\0') != std::string_view::npos;
  return std::ranges::any_of(kPcapMagics, [&](std::string_view known) {
    return magic == known || magic == std::string(known.rbegin(), known.rend());
  });
}

Ending read_frames(std::streambuf& input, const std::string& name, FrameVisitor visit) {
  return input.sgetc() == kPcapngMagic.front() ? read_pcapng(input, name, visit)
                                               : read_pcap(input, name, visit);
}

}  // namespace graylink::xdp

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/util/line_reader.hpp"
#include "verbs/tracer/bpf/shared.h"
#include "verbs/tracer/explanation.hpp"

// A run's whole sequence of calls, as JSON lines. docs/trace.md describes them.
namespace graylink::tracer {

struct RecordedCall {
  double t = 0;  // when it began, in Unix seconds
  double took_us = 0;
  uint32_t pid = 0;
  uint32_t tid = 0;
  std::string program;
  std::string device;
  std::string verb;
  std::string arguments;  // those that two runs of one program should share
  std::optional<uint32_t> handle;
  std::string error;
  std::string function;
  std::string syndrome;
  std::optional<uint32_t> qpn;       // of a QP that it created
  std::optional<uint32_t> peer_qpn;  // that it connected one to
  std::string peer;

  // "modify_qp(state=RTS mask=0x12e01) = EINVAL in rxe_modify_qp"
  std::string text() const;
  bool operator==(const RecordedCall&) const = default;
};

// Its device and function are left to the caller.
RecordedCall recorded_call(const CallEvent& event, Epoch epoch);

struct RecordingStart {
  static constexpr uint32_t kVersion = 1;

  std::string host;
  std::string kernel;
  std::string firmware;  // "mlx5_0 28.39.1002, mlx5_1 28.39.1002"
};

// Each gives one line, with its newline.
std::string line_of(const RecordingStart& start);
std::string line_of(const RecordedCall& call);
std::string line_of(const DriverRecord& event);
std::string last_line(uint64_t lost_calls);

struct RecordingFacts {
  std::string name;
  RecordingStart start;
  uint64_t lost_calls = 0;
  bool is_whole = false;  // it has its last line
};

// Throws an Error that names the line. A title above the recording is passed over.
RecordingFacts read_recording(LineReader& lines,
                              const std::function<void(const RecordedCall&)>& on_call,
                              const std::function<void(const DriverRecord&)>& on_event);

// Writes it in Chrome's trace format, which Perfetto opens.
RecordingFacts export_recording(LineReader& lines,
                                const std::function<void(std::string_view)>& write);

}  // namespace graylink::tracer

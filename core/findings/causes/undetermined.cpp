// The evidence does not say, so the advice names what would.
#include "core/findings/causes/causes.hpp"

namespace graylink::causes {
namespace {

Advice undetermined_advice(const Finding& finding) {
  Advice advice{.link = {"Read the CRC and FEC error counters at {receiver}. If they rise, clean "
                         "or replace the optics and the cable.",
                         "If they do not, read the discard counters at {sender}."},
                .network_switch =
                    "Read the logs and the drop and queue counters of {name}, and drain it if the "
                    "fabric can spare it.",
                .host =
                    "Look at the CPU load and limits, interrupts, PCIe link and kernel log of "
                    "{name}; its cable is not the cause."};
  if (finding.suspect.kind == Suspect::Kind::nic)
    advice.host =
        "Look at the CPU load and limits, interrupts, PCIe link and kernel log of the host of "
        "{name}; its cable is not the cause.";
  if (finding.symptom == Symptom::down)
    advice.link = {"Read the link-down reason at {both}, and check the cable."};
  return advice;
}

}  // namespace

constinit const Profile undetermined{.advice = undetermined_advice};

}  // namespace graylink::causes

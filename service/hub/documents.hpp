#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "service/export/views.hpp"
#include "service/hub/drains.hpp"
#include "service/hub/silences.hpp"
#include "service/repair/actuator.hpp"

// The JSON of the hub's API, which docs/hub.md describes.
namespace graylink::service {

// The verdict as `diagnose --json` has it, with what only a hub knows. `host` narrows it.
std::string verdict_json(const HubView& view, const std::optional<std::string>& host);

// Adds its age to a live verdict's JSON, and makes the status of a stale one `unknown`.
constexpr double kStaleSeconds = 10;
std::string with_age(std::string_view verdict, double age_s, uint64_t pending_batches);

// A shorter form to store, from which past_verdict_json() makes the same.
std::string verdict_to_store(const HubView& view);
std::string past_verdict_json(std::string_view stored, const std::optional<std::string>& host,
                              const Topology& fabric);

std::string finding_json(const Finding& finding, const HubView& view);
// For one finding, or for several with the same symptom and outcome.
std::string webhook_json(std::span<const Finding* const> findings, const HubView& view);
std::string agents_json(const HubView& view);
std::string prolog_json(const std::string& host, const Drains::Candidate* candidate);
std::string drains_json(std::span<const Drains::Place> places, const Actuator& actuator,
                        double now);

std::string silences_json(std::span<const SilenceView> silences);
Silence read_silence(std::string_view body, double now);

}  // namespace graylink::service

// What the round trips of some flows tell, beyond the delay that a search fits.
#pragma once

#include <span>

#include "core/inference/delay_model.hpp"
#include "core/util/statistics.hpp"

namespace graylink {

// The median of a time that is only known where `weight` is not zero.
double typical(const Window& window, std::span<const uint32_t> flows, float Tally::* time,
               float Tally::* weight);

// That of the noisier clock, if they have both.
const NoiseProfile& noise_of(const Window& window, std::span<const uint32_t> flows);

// Whether they wait far longer than other flows.
bool wait_in_a_queue(const Window& window, std::span<const uint32_t> flows);

// Whether they lose nothing and wait longer than other flows, be it only now and then. That is too
// little to single out a link, but it tells a queue from damage on one that is already suspected.
bool only_wait(const Window& window, std::span<const uint32_t> flows);

// Whether they are too few to go by while more are coming. Flows that have just begun or ended were
// all timed at about one moment, and software stamps take whatever slowed the hosts then for the
// fabric's delay. By any stamps, so few cannot tell a slow link from a queue.
bool are_undersampled(const Window& window, std::span<const uint32_t> flows, bool grows_with_size);

// Whether software stamps timed them far less than other flows, as when their agent stopped early.
bool were_cut_short(const Window& window, std::span<const uint32_t> flows);

// Among few samples, one size may slip past a queue where the other does not. On a slow link
// their medians differ too.
bool medians_differ_by_size(const Window& window, const inference::DelayModel& model,
                            std::span<const uint32_t> flows, double expected_us);

// By how much the late packets of these flows are late.
Spread lateness_of(const Window& window, std::span<const uint32_t> flows);

// Whether that is far more than the late packets of the whole fabric are.
bool is_later_than_usual(const Window& window, double us);

}  // namespace graylink

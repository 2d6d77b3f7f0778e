#pragma once

#include <array>
#include <cstddef>

// Every number that was chosen and that bears on a verdict. Limits on work, memory and the length
// of a report stand beside the code that they limit.
//
// A name ends in its unit; a share or a ratio has none, and log odds are natural logarithms. Each
// group names where its numbers come from: "Rows" are those of bench/accuracy that they were tuned
// on, with seeds below 1000. A number that follows from a standard or a derivation says so.
namespace graylink {

// How the round trips of one kind of clock err.
struct NoiseProfile {
  bool includes_host_time;    // so a late packet may be a busy CPU's doing, and not a queue's
  double low_quantile;        // that stands for the fastest round trip
  double calm_quantile;       // of the flows' spreads, that stands for a flow with no queue
  double few_samples_bias;    // the fastest of n round trips is late by this many spreads over n
  double size_correlation;    // between the errors of a flow's small and large packets
  double min_fault_ratio;     // the smallest delay fault, over the round trip beyond...
  double min_fault_from_us;   // ...this much
  double min_queue_ratio;     // the smallest queue, over the round trip
  double min_round_trips;     // of each flow, before a live delay finding opens
  double ample_round_trips;   // and the most that it waits for, where other flows have many
  double min_sending_ratio;   // the smallest excess in sending a probe, over the fastest round trip
  double max_slow_controls;   // the share of control flows that may be half as slow meanwhile
  double max_odd_flows;       // the share that a healthy fabric may have slow for no known reason
  double baseline_ratio;      // a healthy fabric measures this much apart from day to day...
  double baseline_margin_us;  // ...or this much, if that is more
};

struct Parameters {
  // Rows: exact/*, for hardware stamps.
  NoiseProfile hardware_clock{.includes_host_time = false,
                              .low_quantile = 0.1,
                              .calm_quantile = 0.1,
                              .few_samples_bias = 0,
                              .size_correlation = 0.7,
                              .min_fault_ratio = 0.1,
                              .min_fault_from_us = 20,
                              .min_queue_ratio = 0.75,
                              .min_round_trips = 0,
                              .ample_round_trips = 0,
                              .min_sending_ratio = 0,
                              .max_slow_controls = 1,
                              .max_odd_flows = 0.01,
                              .baseline_ratio = 1.2,
                              .baseline_margin_us = 0.5};

  // Rows: exact/software-clock, and the Soft-RoCE soak. These stamps err late only, and by much.
  NoiseProfile software_clock{.includes_host_time = true,
                              .low_quantile = 0.01,
                              .calm_quantile = 0.5,
                              .few_samples_bias = 2,
                              .size_correlation = 0.3,
                              .min_fault_ratio = 0.5,
                              .min_fault_from_us = 0,
                              .min_queue_ratio = 4,
                              .min_round_trips = 5,
                              .ample_round_trips = 20,
                              .min_sending_ratio = 0.15,
                              .max_slow_controls = 0.1,
                              .max_odd_flows = 0.25,
                              .baseline_ratio = 2,
                              .baseline_margin_us = 0};

  // Rows: exact/*, half/*, stale/*.
  struct Prior {
    double faulty_links = 2;       // expected in a fabric
    size_t widespread_links = 16;  // where more are found, that many are expected
    double max_link = 0.01;
    double node_over_link = 0.2;
    double nic_over_link = 0.03;  // a NIC differs from its cable only by its probes to itself
    double max_with_counters = 0.3;
    float stale_path = 0.02F;  // a flow misses a link between switches that its path names
    float stale_nic_path = 0.002F;
  } prior;

  // Rows: exact/*, innocent/*.
  struct Delay {
    double min_fault_us = 1.25;
    double min_queue_us = 2.5;
    double fault_over_scale = 2;  // the smallest fault, over the spread among peers
    double queue_over_usual = 5;
    double min_scale_ratio = 0.015;  // the spread among peers, over their round trip
    double fault_jitter = 0.1;       // a fault's own delay varies by this share
    double queue_jitter = 0.25;
    double job_spread_share = 0.25;  // of a job's own queueing, that its fastest transfers keep
    double usual_outliers = 0.01;    // the share of flows
    double min_outliers = 1e-4;
    double max_outliers = 0.05;
    double fast_outliers = 0.01;  // the share of those that are too fast
    double min_late_us = 1.5;     // above the low quantile, for a packet to count as late
    double min_late_ratio = 0.1;
    float queued_share = 0.35F;  // of the round trips on a healthy, busy fabric
    double cluster_gap_ratio =
        0.25;  // between the healthy flows and the rest, where those are most
    size_t min_peers = 3;
    float min_samples_for_queue = 8;
  } delay;

  // Rows: exact/*, passive/*, innocent/background-loss.
  struct Loss {
    double concentration = 8;  // flows over one lossy link see rates that differ by 1/sqrt(this)
    double min_fault = 2e-4;
    // The prior of a fault's size is log-uniform, with this share between these rates.
    struct Gray {
      double from = 2e-3;
      double to = 0.03;
      double share = 0.8;
    } gray;
    double fault_over_background = 6;
    double min_background = 1e-7;
    double max_healthy_background = 1e-3;
    double log_prior_everywhere = -12;  // of a higher background: about that of two faults
    double usual_outliers = 1e-3;
    double min_outliers = 1e-4;
    double max_outliers = 0.02;
    double min_late_share = 0.5;      // of a link's packets, for a delay under packet spraying
    double late_over_background = 3;  // and of a flow's, over those that an ordinary link delays
    double min_black_hole = 0.1;      // a milder loss on some 5-tuples cannot be told from outliers
    double log_prior_leaky_black_hole = -8;  // one lets packets by only if it began or ended
    double outage_rate = 0.6;
    double recovered_rate = 0.1;
    double min_packets_in_outage = 8;
    double max_single_flap_s = 5;
    // Derived: 1 - 0.99^170 = 0.82, so this many packets most likely show 1% loss.
    double packets_to_observe = 170;
    double max_chance_never_crossed = 0.05;
    double max_outliers_on_link = 0.25;
    double min_unexplained = 5;  // packets of one flow, for its loss to rule out `healthy`
    double log_odds_unexplained = 8;
  } loss;

  // Rows: brief/*.
  struct Episodes {
    double min_s = 3;
    double min_round_trips = 4;
    double min_slow_ratio = 0.1;   // of a flow's own fastest round trip
    double loss_over_usual = 10;   // of a flow's own loss
    double max_weight = 8;         // of one flow's packets
    double max_gap_s = 5;          // between the flows of one episode
    double margin_s = 1.5;         // by which hosts' clocks and intervals may differ
    double log_odds = 15;          // against a link's usual rate of such moments
    double min_unexplained_s = 8;  // for one without a finding to rule out `healthy`
  } episodes;

  // Standard: the `healthy` of docs/formats.md.
  double min_observed_share = 0.75;

  // Rows: innocent/cables-*, innocent/mixed-speeds.
  struct Cables {
    // Derived: light takes 5 µs a kilometre. One measurement excuses the 500 m that data-centre
    // optics reach. With a history, in which a change would show, so are the 2 km of a campus.
    float max_us = 2.6F;
    float max_with_history_us = 10.2F;
    double max_serialisation_us = 1.4;  // derived: 4 KB at 25 Gb/s
    double min_deviation_us = 0.03;     // among the ordinary cables of a tier
    double max_deviation_us = 0.8;
    double max_nic_deviation_us = 0.3;
    double min_asymmetry_us = 0.8;  // a smaller difference between the directions is noise
    double max_unsplit_us = 0.6;    // excused each way, where the directions cannot be told apart
    double log_odds_long = 4;       // against an ordinary cable
    double log_odds_fault = 7;
    double min_noise_us = 0.1;
    float ceiling_margin_us = 0.5F;
    double creep_us_per_hour = 0.1;
  } cables;

  // Rows: capacity/*, innocent/mixed-speeds, loaded/*.
  struct Capacity {
    float min_round_trips = 3;  // of each size, for a flow to have a gap
    size_t min_peers = 6;
    size_t min_flows = 4;
    size_t min_siblings = 2;
    double min_noise_us = 0.005;   // of a gap
    double min_fault_us = 0.025;   // FEC blocks and buffer cells make healthy links differ a little
    double min_fault_ratio = 0.3;  // of the time that the link should take
    // In standard errors.
    double errors_to_screen = 2.5;
    double errors_to_differ = 3.5;
    double errors_to_show = 7;
    double one_way_over_both = 1.3;  // a cable negotiates one rate for both directions
    double flows_of_prior = 2;       // for a NIC's bias of 0
    double spared_share = 0.1;       // of the flows over a slow link, by stale paths
    double spread_errors = 1.5;      // what a tier's own spread adds to each cable's error
    double unmeasured_floors = 3;    // the smallest fault by software stamps, on links not shaped
    double speed_tolerance = 0.2;    // for a measured time to be that of a standard speed
    double log_prior_of_size = -3;
    float weight_of_news = 0.1F;  // in a cable's usual time
    float slow_becomes_usual_s = 86'400;
  } capacity;

  // Rows: capacity/*, and the busy Soft-RoCE fabric.
  struct Trains {
    size_t min_trains = 3;
    double max_software_gain = 3;  // over the median train
    // No train should pass a link faster than its floor, less the larger of these.
    double margin_ratio = 0.1;
    double margin_errors = 2;
    double min_ratio = 1.2;         // of that limit, to the floor of a typical link
    double max_trains = 4;          // of one flow, which are not independent
    double spared_share = 0.08;     // by stale paths, or as a queue that drains closes them up
    double log_odds_to_screen = 4;  // that gaps may add
    double sibling_margin = 1.5;    // since the least of three estimates errs low
    double log_odds_to_show = 5;
    // Derived: other traffic can take a link's whole rate, and so doubles the spacing at most.
    double margin_over_load = 1.15;
    double busier_ratio = 2;      // of the waits over a link, to those on calm paths
    double calm_quantile = 0.25;  // of flows
    // That a link is slow, against its being always full.
    double log_odds_idle = 3;
    double log_odds_busy = -4;
    double log_odds_beyond_load = 8;
  } trains;

  // Rows: causes/*, innocent/busy, and packet-level runs of training jobs.
  struct Queues {
    double one_step_s = 10;  // a monitor watches a queue for this long before it is a finding
    double several_steps_s = 30;
    // The share of that time for which a queue must stand, to be a finding.
    double min_share = 0.15;
    double over_elsewhere = 3;      // and so much more for each share that other flows wait
    double standing_share = 0.85;   // which is always enough
    double max_mean_wait_us = 100;  // derived: the 1.5 MB at which ECN marks all, at 120 Gb/s
  } queues;

  // Rows: capacity/shaper-*, innocent/busy.
  struct Shapers {
    double calm_quantile = 0.15;     // of the flows over a link, that meet few other queues
    size_t min_flows_elsewhere = 2;  // to tell what another link of a flow does to it
    double max_explained = 0.7;      // of a flow's probes, or the rest say too little
    double min_spread = 0.05;        // of the flows' late shares
    double late_to_screen = 0.2;  // of a flow's round trips, against the fastest of their moments
    double min_standing = 0.25;   // of the time
    double max_rate_ratio = 0.75;
    double min_load = 0.02;          // of the full rate, that a link without counters is left with
    double min_counted_share = 0.8;  // of the probes' time, that the counters cover
  } shapers;

  // Rows: misled/*, stale/*.
  struct PathCheck {
    // More than one more fault costs, so that two bad uplinks stay two.
    double log_odds = 12;
    double log_odds_of_loss = 7.5;
    size_t min_late_flows = 6;
    float min_late_packets = 5;
    float min_late_share = 0.1F;
    double max_lateness_spread = 0.05;  // from flow to flow; a queue's waits vary more
    double min_sprayed_share = 0.7;
    int distrust_s = 3600;
  } path_check;

  // Rows: the calibration table, innocent/*, watched/*.
  struct Confidence {
    double finding = 0.8;
    double doubt = 0.03;
    double noted_doubt = 0.3;  // which also leaves its link unobserved
    double noted_delay_doubt = 0.97;
    size_t min_flows = 2;       // one odd flow blames nothing
    double decisive_odds = 30;  // a suspect that is less unlikely than this is an alternative
    // The chance that the model holds.
    double model = 0.9999;
    double model_without_paths = 0.98;
    // Log Bayes factors of what a counter or a setting shows.
    double suggestive = 3;
    double strong = 6.8;
    double conclusive = 9.3;  // which gives just over the 0.99 that a drain needs
    // Multiple testing.
    double best_window_odds = 3;  // what the best of overlapping windows gains by chance
    double odds_per_search = 3;
    double live_searches = 7300;  // derived: a monitor runs about 12 a second; ten minutes of them
  } confidence;

  // Rows: flicker/*, time/*.
  struct Lifecycle {
    double confirm_s = 0.9;  // one more update
    double hold_s = 5;
    double max_hold_s = 80;
    double absence_hold_s = 1;
    double restart_hold_s = 20;
    double relapse_s = 120;  // a finding that returns this soon is held twice as long
    double log_odds_to_reopen = 40;
    double min_steady_loss_s = 5;  // a shorter loss may be the first of several bursts
  } lifecycle;

  // Rows: causes/*.
  struct Causes {
    double shared_flows = 0.6;     // the share at which two candidates are about the same flows
    double queue_variation = 0.2;  // of a delay, from its low quantile to its median
    double fixed_scatter = 0.05;   // of a fixed delay, among its flows' fastest round trips
    double fixed_scatter_us = 0.15;
    double fixed_lateness_scatter = 0.11;  // among their late packets
    size_t min_fixed_flows = 5;
    double plain_queue_floors = 4;  // a queue this long needs no counters to confirm it
    double min_wait_us = 2;
    double wait_over_usual = 3;
    double slight_wait_over_usual = 2;
    double round_trips_for_rate = 12;  // fewer cannot tell a slow link from a queue
    double explained_loss = 0.3;       // a port counts all of a link's packets, and flows only some
    double few_losses = 12;            // may all be of large packets by chance
    double mtu_loss = 0.95;
    double full_load = 0.8;
    double saturated_load = 0.97;
    double sporadic_load = 0.45;
    double heavy_sender_ratio = 5;
  } causes;

  // Rows: causes/*, innocent/stalled_cpu.
  struct Hosts {
    double slow_ratio = 8;
    double min_slow_us = 50;
    size_t min_hosts = 3;
    float min_samples = 24;
    double probing_share = 0.8;  // where this share of hosts send probes, all are expected to
    double min_unanswered = 20;
  } hosts;

  // Rows: causes/*.
  struct Counters {
    double min_errors = 5;
    // Standard: Ethernet and InfiniBand allow 1 bit error in 1e12, or 3 in 1e8 frames of 4 KB.
    double min_error_ratio = 1e-7;
    double errors_in_flap = 200;  // a link that goes down garbles what is on it
    size_t min_stomped_ports = 3;
    // Standard: IEEE 802.3 allows a PAM4 link 2.4e-4 before RS(544,514). At 100 Gb/s a lane, sound
    // links reach 1e-5, and move tenfold as they warm.
    double max_fec_ratio = 2.4e-4;
    double high_fec_ratio = 2e-5;
    double min_rising_fec_ratio = 1e-7;
    double fec_rise = 10;
    double min_corrections = 100;
    double min_link_downs = 2;  // one may be a reboot or a repair
    double min_retrainings = 3;
    double min_driver_errors = 3;
    double paused_share = 0.1;  // of the time; a lossless fabric pauses now and then by design
    double pauses_per_s = 1000;
    double slightly_paused = 0.05;  // of either
    double stuck_share = 0.8;       // a switch that pauses less than this is only full
    double min_marks = 100;
    double marked_share = 0.005;
    double min_discards = 5;
    double slow_rate_ratio = 0.9;
    double max_slow_siblings = 0.05;  // fabrics mix speeds on purpose
    size_t min_siblings = 2;
    double max_odd_settings = 0.2;  // half way through an upgrade, neither half is odd
  } counters;

  // Sequence gaps and NAKs. Rows: causes/*, and the Soft-RoCE counter tests.
  struct Transport {
    double min_events = 15;
    double min_ratio = 1e-3;
    double fault_over_background = 8;
    double lossy_over_background = 3;
    double min_share_of_worst = 0.08;
    double agreement = 0.5;  // between the sums of gaps and of NAKs
    size_t nics_for_background = 12;
    double missed_anyway = 0.01;
    double other_explanation = 1e-3;  // several faults, or reordering
    double everywhere = 0.03;         // the same, where most NICs show them
  } transport;

  // Timeouts in logs. Chosen by judgement.
  struct Timeouts {
    double unrelated_odds = 0.2;  // against one place causing some of them
    // The share of them that such a place causes, and how likely that share is.
    struct Share {
      double caused;
      double prior;
    };
    std::array<Share, 3> shares{{{1, 0.7}, {0.5, 0.2}, {0.1, 0.1}}};
  } timeouts;

  // Chosen by judgement, and checked by the Soft-RoCE tests of jobs and of `check --load`.
  struct Jobs {
    double max_unattended_share = 0.5;  // of a completion time that counts as the network's
    double always_attended_us = 2;
    size_t min_ranks = 3;
    size_t min_intervals = 3;
    double straggler_ratio = 1.25;
    double straggler_scales = 4;
    double min_held_share = 0.15;  // of the time, beyond its peers'
    // Of a QP's transfers to its own past. Their logarithms add up to a slow spell.
    double slowed_ratio = 1.15;
    double max_interval_ratio = 2;
    double sum_for_spell = 1.5;
    double min_spell_s = 2.5;
    double slow_transfer_ratio = 0.7;
    double expected_rate_ratio = 0.95;
    double baseline_rate_ratio = 0.8;
  } jobs;

  // Chosen by judgement. They only put findings in order.
  struct Harm {
    double halving_loss = 0.002;  // go-back-N sends a whole window again for each packet
    double halving_delay_us = 200;
    double of_warning = 0.05;
    double of_congestion = 0.1;  // the job makes that itself
  } harm;

  // Chosen by judgement, and checked by the WAN testbed.
  struct Circuits {
    double full = 0.9;
    double still_full = 0.8;
    double has_room = 0.7;
    double lossy = 0.005;
    double still_lossy = 0.002;
    size_t min_segments = 200;
    size_t min_resent = 5;
    double min_queue_us = 5000;  // delayed acknowledgements and busy hosts add a few milliseconds
  } circuits;
};

inline constexpr Parameters kParams;

constexpr const NoiseProfile& noise_of(bool software_clock) {
  return software_clock ? kParams.software_clock : kParams.hardware_clock;
}

}  // namespace graylink

#include "service/repair/port_history.hpp"

#include <absl/strings/numbers.h>

#include "core/findings/ports.hpp"
#include "core/util/text.hpp"
#include "service/store/state.hpp"

namespace graylink::service {
namespace {

constexpr size_t kPortsPerPage = 512;
constexpr double kSampleSeconds = 60;
constexpr const char* kPortIndex = "ports";

std::string port_page(uint64_t page) {
  return fmt::format("{} {}", kPortIndex, page);
}

std::optional<double> error_ratio_of(const PortRecord& record) {
  const Counts counts = Counts::of(record);
  const bool has_fec =
      counts.has(Count::fec_corrected_bits) || counts.has(Count::fec_corrected_blocks);
  return has_fec ? fec_ratio(counts, record) : std::nullopt;
}

void set_optics(PortSample& sample, const PortRecord& record) {
  if (record.up == false) return;  // it is dark, and that says nothing of the module
  if (record.rx_light) sample.set(gauges::kRxDbm, std::array{record.rx_light->dbm});
  if (record.tx_light) sample.set(gauges::kTxDbm, std::array{record.tx_light->dbm});
  if (!record.module) return;
  const Transceiver& module = *record.module;
  if (module.celsius) sample.set(gauges::kCelsius, std::array{*module.celsius});
  sample.set(gauges::kRxDbm, module.rx_dbm);
  sample.set(gauges::kTxDbm, module.tx_dbm);
  std::vector<double> logs = module.bias_ma;
  for (double& ma : logs) ma = std::log(std::max(ma, 0.1));
  sample.set(gauges::kBias, logs);
}

void put(const PortPast& port, pb::Ports::Port& out) {
  out.set_node(port.place.node);
  out.set_port(port.place.port);
  out.set_module(port.module);
  out.set_serial(port.serial);
  if (port.rx_low_dbm) out.set_rx_low_dbm(*port.rx_low_dbm);
  if (port.tx_low_dbm) out.set_tx_low_dbm(*port.tx_low_dbm);
  if (port.max_celsius) out.set_max_celsius(*port.max_celsius);
  for (const PortSample& sample : port.series.samples()) {
    out.add_first_days(sample.day);
    out.add_days(sample.days);
    out.mutable_codes()->append(sample.codes.begin(), sample.codes.end());
  }
  out.mutable_downs()->Add(port.downs.begin(), port.downs.end());
  for (const auto& [t, serial] : port.swaps) {
    pb::Ports::Replacement& swap = *out.add_swaps();
    swap.set_t(t);
    swap.set_serial(serial);
  }
}

PortPast restore(const pb::Ports::Port& in) {
  using codec::finite;
  const auto count = static_cast<size_t>(in.days_size());
  codec::require(in.first_days_size() == in.days_size() && count <= PortSeries::kMaxSamples &&
                     in.codes().size() == count * gauges::kBytes,
                 "a port's samples are cut short");
  std::vector<PortSample> samples(count);
  for (int i = 0; PortSample & sample : samples) {
    sample.day = codec::narrow<int32_t>(in.first_days(i), INT32_MAX - UINT16_MAX);
    sample.days = codec::narrow<uint16_t>(in.days(i));
    std::copy_n(&in.codes()[i++ * gauges::kBytes], gauges::kBytes, sample.codes.begin());
  }
  return {{in.node(), in.port()},
          in.module(),
          in.serial(),
          codec::if_set(in.has_rx_low_dbm(), finite(in.rx_low_dbm())),
          codec::if_set(in.has_tx_low_dbm(), finite(in.tx_low_dbm())),
          codec::if_set(in.has_max_celsius(), finite(in.max_celsius())),
          PortSeries(std::move(samples)),
          codec::list_of(in.downs(), finite<double>),
          codec::list_of(in.swaps(), [](const pb::Ports::Replacement& it) {
            return PortPast::Swap{finite(it.t()), it.serial()};
          })};
}

}  // namespace

PortHistory::PortHistory(Store& store) {
  const auto take_page = [&](const pb::Ports& page) {
    for (const pb::Ports::Port& in : page.ports()) {
      PortPast past = restore(in);
      if (by_key_.contains(name_key(past.place.label()))) continue;
      Entry& entry = add_entry(past.place);
      entry.past = std::move(past);
      if (!entry.past.downs.empty()) with_downs_.insert(&entry);
    }
  };
  load_state<pb::Pages>(store, kPortIndex, [&](const pb::Pages& index) {
    for (const uint64_t page : index.numbers()) {
      // After a page that could not be read the ports have moved up, and must all be stored again.
      const bool have_moved = entries_.size() != page * kPortsPerPage;
      load_state<pb::Ports>(store, port_page(page), take_page);
      for (uint32_t i = 0; have_moved && i < is_unsaved_.size(); ++i) pages_with_news_.insert(i);
    }
  });
}

PortHistory::Entry& PortHistory::add_entry(const CableEnd& place) {
  const auto page = static_cast<uint32_t>(entries_.size() / kPortsPerPage);
  is_unsaved_.resize(page + 1);
  Entry& entry = entries_.emplace_back(Entry{.past = {.place = place}, .page = page});
  by_key_[name_key(place.label())] = &entry;
  return entry;
}

void PortHistory::move_to(const std::shared_ptr<const Topology>& fabric) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(fabric_, fabric) != fabric) as_reported_.clear();
}

PortHistory::Entry* PortHistory::entry_of(const PortRecord& record) {
  if (as_reported_.size() > 2 * kMaxPorts) as_reported_.clear();
  Entry*& entry = as_reported_[{record.node, record.port}];
  if (entry != nullptr) return entry;
  CableEnd place{record.node, record.port};
  if (const std::optional<NodeId> node = fabric_->find(record.node)) {
    place.node = fabric_->node(*node).name;
    const std::optional<LinkId> link = fabric_->link_into(*node, record.port);
    if (link && !fabric_->to(*link).name.empty()) place.port = fabric_->to(*link).name;
  }
  if (const auto known = by_key_.find(name_key(place.label())); known != by_key_.end()) {
    entry = known->second;
  } else if (entries_.size() < kMaxPorts) {
    entry = &add_entry(place);
  }
  return entry;
}

void PortHistory::touch(const Entry& entry, bool is_news) {
  is_unsaved_[entry.page] = true;
  if (!is_news) return;
  pages_with_news_.insert(entry.page);
  ++revision_;
}

void PortHistory::note_module(Entry& entry, const PortRecord& record, double t) {
  if (!record.module) return;
  PortPast& past = entry.past;
  const Transceiver& module = *record.module;
  if (!module.serial.empty() && !past.serial.empty() && module.serial != past.serial) {
    if (past.swaps.size() == kMaxSwaps) past.swaps.erase(past.swaps.begin());
    past.swaps.push_back({t, past.serial});
    past.series = {};
    past.rx_low_dbm = past.tx_low_dbm = past.max_celsius = std::nullopt;
    entry.today = {};
    touch(entry, true);
  }
  if (!module.serial.empty()) past.serial = module.serial;
  if (!module.name.empty()) past.module = module.name;
  if (module.max_celsius) past.max_celsius = module.max_celsius;
}

void PortHistory::add(const PortRecord& record, double t) {
  const std::optional<double> ratio = error_ratio_of(record);
  const auto downs = record.counts.find(Count::link_downs);
  const bool went_down = downs != record.counts.end() && downs->second > 0;
  const bool has_gauges = ratio || record.module || record.rx_light || record.tx_light;
  if ((!has_gauges && !went_down) || t < 0) return;
  const std::scoped_lock lock(mutex_);
  Entry* const entry = entry_of(record);
  if (entry == nullptr) return;
  PortPast& past = entry->past;
  if (went_down) {
    past.downs.insert(std::ranges::upper_bound(past.downs, t),
                      std::min<uint64_t>(downs->second, kMaxDowns), t);
    past.downs.erase(past.downs.begin(),
                     past.downs.end() - std::min(std::ssize(past.downs), ptrdiff_t{kMaxDowns}));
    with_downs_.insert(entry);
    touch(*entry, true);
  }
  // What an agent spooled may come late, and be of a module that has been taken out since.
  const auto day = static_cast<int32_t>(t / kDaySeconds);
  const bool is_late = day < entry->today.day;
  if (!has_gauges || (!past.swaps.empty() && t < past.swaps.back().t) ||
      (is_late && past.series.has(day)))
    return;
  if (t >= entry->today.sampled) note_module(*entry, record, t);
  if (record.rx_light) past.rx_low_dbm = record.rx_light->low_dbm;
  if (record.tx_light) past.tx_low_dbm = record.tx_light->low_dbm;

  Today earlier;
  Today& today = is_late ? earlier : entry->today;
  if (today.day != day) today = {.day = day, .began = past.errors};
  const double seconds = std::max(record.interval_s.value_or(1), 1e-3);
  if (ratio) past.errors = {past.errors.sum + *ratio * seconds, past.errors.seconds + seconds};
  today.seconds += static_cast<float>(seconds);
  for (const auto& [name, rise] : record.others) {
    size_t wrong = 0;
    if (name.starts_with(kFecBinPrefix) &&
        absl::SimpleAtoi(name.substr(kFecBinPrefix.size()), &wrong) && wrong > 0)
      today.bins.at(std::min(wrong, today.bins.size()) - 1) += static_cast<float>(rise);
  }
  if (std::abs(t - today.sampled) < kSampleSeconds) return;

  today.sampled = t;
  PortSample sample{.day = day};
  if (const auto days_ratio = past.errors.ratio_since(today.began))
    sample.set(gauges::kErrorRatio, std::array{std::log10(std::max(*days_ratio, 1e-16))});
  if (std::ranges::max(today.bins) > 0) {
    std::vector<double> logs(today.bins.begin(), today.bins.end());
    for (double& count : logs) count = std::log10(1 + count * kDaySeconds / today.seconds);
    sample.set(gauges::kFecBins, logs);
  }
  set_optics(sample, record);
  past.series.put(sample);
  touch(*entry, false);
}

std::optional<PortPast> PortHistory::find(const CableEnd& end) const {
  const std::scoped_lock lock(mutex_);
  // A NIC's records name no port, though its cable may.
  for (const std::string& name : {end.label(), end.node}) {
    if (const auto known = by_key_.find(name_key(name)); known != by_key_.end())
      return known->second->past;
  }
  return std::nullopt;
}

void PortHistory::for_each(const std::function<void(const PortPast&)>& visit) const {
  const std::scoped_lock lock(mutex_);
  for (const Entry& entry : entries_) visit(entry.past);
}

void PortHistory::for_each_with_downs(const std::function<void(const PortPast&)>& visit) const {
  const std::scoped_lock lock(mutex_);
  for (const Entry* entry : with_downs_) visit(entry->past);
}

uint64_t PortHistory::revision() const {
  const std::scoped_lock lock(mutex_);
  return revision_;
}

void PortHistory::save(Changes& changes, size_t more) {
  const std::scoped_lock lock(mutex_);
  std::set<uint32_t> pages = std::exchange(pages_with_news_, {});
  for (size_t tried = 0; tried < is_unsaved_.size() && more > 0; ++tried) {
    next_page_ = static_cast<uint32_t>((next_page_ + 1) % is_unsaved_.size());
    if (is_unsaved_[next_page_] && pages.insert(next_page_).second) --more;
  }
  if (pages.empty()) return;
  for (const uint32_t page : pages) {
    const codec::Owned<pb::Ports> out;
    for (size_t i = page * kPortsPerPage; i < entries_.size() && entries_[i].page == page; ++i)
      put(entries_[i].past, *out->add_ports());
    changes.state[port_page(page)] = codec::serialize(kStoredVersion, *out);
    is_unsaved_[page] = false;
  }
  const codec::Owned<pb::Pages> index;
  for (uint32_t page = 0; page < is_unsaved_.size(); ++page) index->add_numbers(page);
  changes.state[kPortIndex] = codec::serialize(kStoredVersion, *index);
}

}  // namespace graylink::service

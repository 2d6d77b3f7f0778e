#pragma once

#include <memory>
#include <variant>

#include "core/records/circuit_record.hpp"
#include "core/records/declarations.hpp"
#include "core/records/drift_record.hpp"
#include "core/records/driver_record.hpp"
#include "core/records/event_record.hpp"
#include "core/records/job_record.hpp"
#include "core/records/observation.hpp"
#include "core/records/port_record.hpp"

// What sensors tell the core. docs/formats.md describes each record as a line of JSON.
namespace graylink {

// Large and rare records are held by a pointer, which is never null.
template <class T>
using Boxed = std::shared_ptr<const T>;

// The table of record kinds. A line of JSON is offered to each in this order.
using Record = std::variant<Observation,           // what happened to one 5-tuple
                            PortRecord,            // what a port counted
                            NicRecord,             // which NIC a name stands for
                            AbsenceRecord,         // a host that did not report
                            RecordingHeader,       // the version of a recording
                            TopologyRecord,        // the declared cabling
                            Boxed<JobRecord>,      // what a job saw of its own transfers
                            Boxed<CircuitRecord>,  // what TCP saw between two sites
                            Boxed<DriftRecord>,    // how a NIC is set up, and what it can carry
                            Boxed<EventRecord>,    // what a host logged of a NIC
                            Boxed<DriverRecord>,   // what went wrong in an RDMA driver
                            UnknownRecord>;

template <class T>
Record boxed(T record) {
  return std::make_shared<const T>(std::move(record));
}

// The boxed record of this kind, or null.
template <class T>
const T* unbox(const Record& record) {
  const auto* box = std::get_if<Boxed<T>>(&record);
  return box == nullptr ? nullptr : box->get();
}

namespace drift {

template <class Content>
Record record_of(Content content) {
  return boxed(DriftRecord{std::move(content)});
}

}  // namespace drift

}  // namespace graylink

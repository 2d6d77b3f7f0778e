#pragma once

namespace graylink {

// What the evidence holds besides flows and ports. Each log sums the records of one subject.
struct Logs {};

}  // namespace graylink

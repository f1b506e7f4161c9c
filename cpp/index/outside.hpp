#pragma once

#include <array>
#include <functional>

#include "index/index.hpp"

namespace kernfit {

/// Moves the rows to keep to the front, in order, and returns their number.
using Sift = std::function<size_t(std::span<Row>)>;

/// The rows outside a box of up to three columns, in order, in one quick pass. `sift`, if given,
/// sees them a few hundred at a time, on many threads.
std::vector<Row> rows_outside(const Index& index, const std::array<double, 3>& low,
                              const std::array<double, 3>& high, Team& team, const Sift& sift = {});

}  // namespace kernfit

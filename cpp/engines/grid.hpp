#pragma once

#include "engines/request.hpp"

namespace kernfit {

/// Sums on a grid, in one pass over the unsorted points.
///
/// The edges of the nodes' windows cut each axis into cells, so that a window is a union of cells
/// and the kernel is one polynomial over each. The cells' moments then give every sum exactly, one
/// axis after another.
///
/// Supports: polynomial kernels in one column, and their products in two or three.
/// Error: roundings of the absolute values in the window.
/// Cost: linear in the points, plus the nodes times the cells in a window. It keeps nothing.
bool grid_supports(const Sources& sources, const Queries& queries);

/// In nanoseconds; infinite if it would take too much memory.
double grid_cost(const Sources& sources, const Request& request, const Queries& queries);

std::vector<Row> sum_by_grid(const Sources& sources, const Request& request, const Queries& queries,
                             const Take& take, Team& team);

}  // namespace kernfit

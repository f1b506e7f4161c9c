#pragma once

/// Which rows belong to which of a layout's regions.

#include "engines/gauss/layout.hpp"

namespace kernfit::gauss {

using RowLists = std::vector<std::vector<Row>>;

/// Of the rows that `ids` picks, those in each region; and last, those in none. A region holds its
/// lower faces and not its upper ones.
RowLists rows_by_region(const Queries& rows, std::span<const Row> ids,
                        std::span<const Region> regions, Team& team);

/// For each region after the first, the points within `margin` standard deviations of it. Those
/// over kHalo inside the first are left out.
RowLists points_by_region(const Sources& sources, std::span<const Region> regions, double margin,
                          Team& team);

}  // namespace kernfit::gauss

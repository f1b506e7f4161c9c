#pragma once

#include "engines/gauss/design.hpp"
#include "engines/gauss/volume.hpp"
#include "math/terms.hpp"

namespace kernfit::gauss {

/// In one column the windows' polynomials are applied once per cell instead of once per point.
/// Turns power moments, [cell][column][power], into each moment's polynomial, [cell][row][power].
Volume filter_line(const Volume& powers, size_t cells, size_t columns, const Design& design,
                   const Terms& terms, Team& team);

}  // namespace kernfit::gauss

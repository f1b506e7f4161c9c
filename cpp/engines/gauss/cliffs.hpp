#pragma once

#include "engines/request.hpp"

namespace kernfit::gauss {

/// Whether a sample shows `height` points within a few standard deviations, and none just beside
/// them. A lattice's error fades more slowly than the kernel, so queries below such a cliff miss.
bool has_cliffs(const Sources& sources, double height);

}  // namespace kernfit::gauss

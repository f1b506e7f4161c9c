#pragma once

#include "engines/request.hpp"

namespace kernfit {

/// The share of pairs within the kernel's reach, from a sample of the points and of the queries.
/// `ids` picks some of the queries; empty means all.
double share_in_reach(const Sources& sources, const Queries& queries, double rtol,
                      std::span<const Row> ids = {});

}  // namespace kernfit

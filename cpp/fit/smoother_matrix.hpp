#pragma once

#include "fit/local_fit.hpp"

namespace kernfit {

/// Compressed sparse rows.
struct SparseRows {
  std::vector<double> entries;
  std::vector<std::int32_t> columns;
  std::vector<std::int64_t> starts{0};
};

/// A fit's weights at each query, without the entries that total less than rtol of their row.
/// Throws if there would be more than `most_entries`.
SparseRows smoother_matrix(const LocalFit& fit, const Queries& queries, size_t most_entries,
                           Team& team);

}  // namespace kernfit

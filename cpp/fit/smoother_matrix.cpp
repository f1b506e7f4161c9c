#include "fit/smoother_matrix.hpp"

#include <cmath>
#include <stdexcept>
#include <string>

namespace kernfit {
namespace {

/// Queries that are tried first, so that a matrix far too large is refused before it is begun.
constexpr size_t kTrials = 16;

using Entry = std::pair<std::int32_t, double>;

/// One thread's rows.
class RowMaker {
 public:
  RowMaker(const LocalFit& fit, const WeightedTree& points, const Queries& queries)
      : fit_(fit),
        window_(points, nothing_omitted_, queries, false),
        window_fit_(fit.window_fit()) {}

  /// In no order.
  std::vector<Entry>& row(Row query) {
    row_.clear();
    if (fit_.fit_directly(window_fit_, window_, query) < 0) return row_;
    const double* weights = window_fit_.smoother(0);
    const double allowed = fit_.options().rtol / 2 *
                           std::abs(sum_of(window_.size(), [&](size_t i) { return weights[i]; }));
    small_.clear();
    for (size_t i = 0; i < window_.size(); ++i) {
      const double size = std::abs(weights[i]);
      if (size * real(window_.size()) <= allowed / 2) continue;
      (size < allowed ? small_ : row_).emplace_back(window_.source_row(i), weights[i]);
    }
    std::ranges::sort(small_, {}, [](const Entry& entry) { return std::abs(entry.second); });
    for (double dropped = 0; const Entry& entry : small_) {
      dropped += std::abs(entry.second);
      if (dropped >= allowed / 2) row_.push_back(entry);
    }
    return row_;
  }

 private:
  const LocalFit& fit_;
  Omitted nothing_omitted_;
  Window window_;
  WindowFit window_fit_;
  std::vector<Entry> row_, small_;
};

void require_room(double entries, size_t most_entries) {
  if (entries <= real(most_entries)) return;
  throw std::invalid_argument("the smoother's weights would pass the limit of " +
                              std::to_string(most_entries) +
                              " entries; ask for fewer rows at a time");
}

}  // namespace

SparseRows smoother_matrix(const LocalFit& fit, const Queries& queries, size_t most_entries,
                           Team& team) {
  const WeightedTree& points = fit.plan().points(team);
  const size_t size = fit.sources().size();
  if (queries.size > kTrials && real(queries.size) * real(size) > real(most_entries)) {
    RowMaker maker(fit, points, queries);
    double seen = 0;
    for (size_t k = 0; k < kTrials; ++k, team.check()) {
      seen += real(maker.row(static_cast<Row>(sampled_row(k, kTrials, queries.size))).size());
      // With a margin, since the rows tried may be the fullest.
      require_room(seen * real(queries.size) / kTrials / 2, most_entries);
    }
  }

  SparseRows matrix;
  const size_t grain = std::clamp<size_t>(1'000'000 / size, 1, 64);
  team.run(
      ceil_div(queries.size, grain), real(queries.size) * (1e3 + real(size)), [&](Items& items) {
        RowMaker maker(fit, points, queries);
        std::vector<Entry> entries;
        std::vector<size_t> lengths;
        for (size_t item = 0; items.next(item);) {
          entries.clear();
          lengths.clear();
          for (size_t query = item * grain; query < std::min((item + 1) * grain, queries.size);
               ++query) {
            std::vector<Entry>& row = maker.row(static_cast<Row>(query));
            std::ranges::sort(row, {}, &Entry::first);
            entries.insert(entries.end(), row.begin(), row.end());
            lengths.push_back(row.size());
          }
          items.in_turn(item, [&] {
            require_room(real(matrix.entries.size() + entries.size()), most_entries);
            for (const auto& [column, entry] : entries) {
              matrix.columns.push_back(column);
              matrix.entries.push_back(entry);
            }
            for (const size_t length : lengths)
              matrix.starts.push_back(matrix.starts.back() + static_cast<std::int64_t>(length));
          });
        }
      });
  return matrix;
}

}  // namespace kernfit

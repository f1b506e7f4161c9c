#pragma once

#include <array>

#include "engines/weighted_tree.hpp"

namespace kernfit {

/// A tree over only the points near some queries, for the few that a fast engine could not answer.
/// It takes one cheap pass over the points, where a tree over all of them would take many.
class Neighbourhood {
 public:
  /// It holds the points that weigh over exp(-depth), and at least `tail` of all at either end of
  /// each axis.
  struct Scope {
    double depth, tail;
  };
  /// To try in turn. Weights beyond the first matter only to queries in gaps of the data, and the
  /// last serves those off the empty corners that heavy tails leave.
  static constexpr std::array kScopes{Scope{75, 0.005}, Scope{1e3, 0.005}, Scope{2e4, 0.03}};

  /// For up to three columns. `sources` must outlive it. `total_mass` is by column, if known.
  Neighbourhood(const Sources& sources, size_t order, const Queries& queries,
                std::span<const Row> ids, Scope scope, std::vector<double> total_mass, Team& team);
  Neighbourhood(const Neighbourhood&) = delete;
  Neighbourhood& operator=(const Neighbourhood&) = delete;
  ~Neighbourhood() = default;

  using Pick = std::function<std::unique_ptr<Neighbourhood>(Scope)>;
  /// The deepest that has points, up to kScopes[step] and beyond the scope before it; or null.
  static std::unique_ptr<Neighbourhood> widest(size_t step, const Pick& pick);

  /// Null if most points are near, or none.
  [[nodiscard]] const WeightedTree* points() const { return points_.get(); }
  [[nodiscard]] const Omitted& omitted() const { return omitted_; }
  /// Whether it holds the points near all of these queries.
  [[nodiscard]] bool serves(const Queries& queries, std::span<const Row> ids) const;

 private:
  static constexpr size_t kMaxDims = 3;
  using Cell = std::array<size_t, kMaxDims>;
  /// The cells from `begin` and before `end` on each axis.
  struct Cells {
    Cell begin{}, end{1, 1, 1};
  };

  void find_core(double tail, bool takes_light_tails);
  [[nodiscard]] std::int32_t cell_of(size_t axis, double x) const;
  [[nodiscard]] double middle_of(size_t axis, size_t cell) const {
    return low_[axis] + (real(cell) - 0.5) / scale_[axis];
  }
  [[nodiscard]] size_t place(const Cell& cell) const {
    return (cell[0] * side_[1] + cell[1]) * side_[2] + cell[2];
  }
  /// The cells within reach of a query, of the points that are farthest from it along `long_axis`.
  [[nodiscard]] Cells near(const double* query, size_t long_axis) const;
  void add_corners(const Cells& cells, std::vector<std::int64_t>& counts) const;
  void mark(const Queries& queries, std::span<const Row> ids);
  [[nodiscard]] bool has_cell(const Cells& cells, bool is_marked) const;
  /// A box of cells without a mark. It ends before it begins if the median is marked.
  [[nodiscard]] Cells clear_cells() const;
  void bound_left_out();
  [[nodiscard]] bool is_marked(size_t row) const;
  [[nodiscard]] bool seems_mostly_marked() const;
  [[nodiscard]] std::vector<Row> marked_rows(Team& team) const;
  /// Per column, the absolute values of the other rows added up. `rows` is sorted.
  [[nodiscard]] std::vector<double> mass_without(std::span<const Row> rows, Team& team) const;

  const Sources& sources_;
  size_t dims_;
  double reach_;
  /// The core of the data is cut into cells. The outermost cells hold all that lies outside it.
  std::array<double, kMaxDims> low_{}, high_{}, scale_{};
  /// A box that holds every point left out.
  std::array<double, kMaxDims> left_out_low_{}, left_out_high_{};
  Cell side_{1, 1, 1}, median_{};
  std::vector<char> is_marked_;
  Omitted omitted_;
  std::unique_ptr<WeightedTree> points_;
};

}  // namespace kernfit

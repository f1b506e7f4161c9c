#pragma once

#include <optional>
#include <span>
#include <vector>

#include "math/bins.hpp"
#include "math/kernel.hpp"
#include "simd/loops.hpp"

namespace kernfit {

/// One axis of a grid, cut into cells wherever a piece of some node's window begins or ends.
class GridAxis {
 public:
  GridAxis(std::span<const double> nodes, const Kernel& kernel, double bandwidth, size_t order);

  /// The nodes whose window holds a cell, and their polynomials in the offset from its middle.
  struct Reach {
    size_t first, count;
    /// [moment][power][node - first]
    const double* coefficients;
  };

  [[nodiscard]] size_t n_nodes() const { return nodes_.size(); }
  [[nodiscard]] size_t n_cells() const { return middles_.size(); }
  [[nodiscard]] size_t n_powers() const { return pieces_[0].size() + order_; }
  /// The nodes whose window holds a cell.
  [[nodiscard]] simd::NodeSpan nodes_of(size_t cell) const {
    return {past_.back()[cell], past_.front()[cell] - past_.back()[cell]};
  }
  [[nodiscard]] Reach reach(size_t cell, Buffer<double>& space) const;

  /// Writes, as axis 0, the cells of values that are `step` apart, and their offsets in bandwidths.
  void locate(const double* x, size_t step, simd::Located& located) const;

 private:
  void find_combs(const std::vector<std::vector<double>>& starts);
  [[nodiscard]] size_t cell_of(double x) const;

  std::span<const double> nodes_;
  double inverse_;
  size_t order_;
  std::vector<std::vector<double>> pieces_;
  /// Cell c ends where edges_[c] begins, and may be empty. The last edges are infinite.
  std::vector<double> edges_, middles_;
  /// Per cut and cell: the number of nodes for which the cell is past that cut.
  std::vector<std::vector<Row>> past_;
  /// Per bin, the first cell that can hold its values.
  std::vector<Row> first_cells_;
  Bins bins_{0, 0, 1};
  std::optional<simd::Combs> combs_;
};

}  // namespace kernfit

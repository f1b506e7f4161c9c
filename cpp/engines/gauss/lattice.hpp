#pragma once

#include "engines/gauss/bound.hpp"

namespace kernfit::gauss {

/// Rows that include all those within kHalo of a region, and what the others hold. Empty for all.
struct Candidates {
  std::span<const Row> rows;
  const Bound::Unseen* unseen = nullptr;
};

/// The spread and filtered values over one region, with what bounds their error. Immutable.
class Lattice {
 public:
  Lattice(const Sources& sources, const Request& request, const Design& design,
          const Region& region, const Candidates& candidates, Team& team);

  [[nodiscard]] const Bound& bound() const { return bound_; }

  /// Answers those of `ids` (all, if empty) that are in the region, and returns the others in no
  /// order. No answer depends on the other queries.
  std::vector<Row> answer(const Queries& queries, std::span<const Row> ids, const Take& take,
                          Missed& missed, Team& team) const;

 private:
  void place(const Region& region, const Region& points);
  [[nodiscard]] Volume node_volume(const Extent& cells, size_t woven, Team& team) const;
  [[nodiscard]] simd::Cells line_cells(const Volume& volume) const;
  Bound::Seen spread(const Candidates& candidates, Team& team);
  void gather(Locator& locator, size_t first, Block& block) const;

  const Sources& sources_;
  const Request& request_;
  const Design& design_;
  size_t dims_, columns_;
  NarrowAxes narrow_;
  Bound bound_;
  simd::Windows spreading_{}, gathering_{};
  CellBox box_{};
  /// The cells of the region itself, and where they start in the box.
  CellBox inner_{};
  Extent inner_corner_{};
  /// In one column these are power moments by cell, and then each moment's polynomial by cell.
  Volume nodes_;
  Exponents exponents_;
};

}  // namespace kernfit::gauss

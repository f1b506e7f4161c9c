#pragma once

#include "engines/gauss/cells.hpp"
#include "engines/gauss/layout.hpp"

namespace kernfit::gauss {

/// How far a lattice's sums may be off, and how large their absolute sums are at least. Both follow
/// from the mass, the absolute values added up, in coarse cells. Immutable once set.
class Bound {
 public:
  /// What another region's lattice need not look at: the rows over kHalo inside this one, and those
  /// over `margin` standard deviations from its own.
  struct Unseen {
    double margin;
    /// Per column, bounds on their mass and on what they add to a sum.
    std::vector<double> mass, error;
  };
  /// What spreading has seen.
  struct Seen {
    Volume mass;
    std::vector<Row> outside;
    /// Null if it looked at every row.
    const Unseen* unseen;
    bool has_signs = false;
  };

  Bound(const Sources& sources, const Request& request, const Design& design,
        const NarrowAxes& narrow);

  /// The halvings that make a cell coarse.
  [[nodiscard]] size_t shift() const { return shift_; }
  [[nodiscard]] Volume coarse_volume(const Extent& cells, Team& team) const;
  /// `asked` are the cells of the region.
  void set(Seen seen, const Region& region, Bounds asked, Team& team);

  /// Per column, a bound on the mass of all the sources; exact if all were seen.
  [[nodiscard]] const std::vector<double>& total_mass() const { return total_mass_; }
  /// For a lattice that has seen every row.
  [[nodiscard]] Unseen unseen_by_others() const;
  /// See Block::growth.
  [[nodiscard]] const std::vector<double>& growth() const { return growth_; }
  /// Writes the errors and floors of a block whose sums have been gathered.
  void write(const Locator& locator, Block& block) const;

 private:
  [[nodiscard]] double error_along(size_t axis) const;
  /// The most that any moment weighs from this many standard deviations.
  [[nodiscard]] double weight_at(double distance) const;
  [[nodiscard]] size_t cover_far_cells(const Volume& mass);
  void cover_outside(const Seen& seen, const Region& region, Team& team);
  void set_floors(const Volume& mass, Team& team);
  void set_errors(Volume mass, size_t half, Team& team);

  const Sources& sources_;
  const Request& request_;
  const Design& design_;
  const NarrowAxes& narrow_;
  size_t shift_;
  Volume error_, floor_;
  std::vector<double> inside_mass_, total_mass_, far_error_, growth_;
};

}  // namespace kernfit::gauss

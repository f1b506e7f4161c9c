#pragma once

#include "engines/gauss/volume.hpp"
#include "engines/request.hpp"

namespace kernfit::gauss {

/// A box of a lattice's cells.
struct CellBox {
  simd::Frame frame;
  Extent cells;

  [[nodiscard]] size_t n_cells() const { return cells[0] * cells[1] * cells[2]; }
  /// The box of `extent` cells whose first is `corner` here.
  [[nodiscard]] CellBox part(const Extent& corner, const Extent& extent) const;
};

/// Finds the cells of up to kStage rows at a time, and sets aside those outside the box.
class Locator {
 public:
  explicit Locator(const Queries& rows) : rows_(rows) {}

  /// Null `ids` means the rows from `first`. Those outside are added to `outside`.
  void locate(const CellBox& box, const Row* ids, size_t first, size_t count,
              std::vector<Row>& outside);
  /// The same in one column, but rows outside keep their places, and get the cell past the last.
  void locate_in_place(const CellBox& box, const Row* ids, size_t first, size_t count,
                       std::vector<Row>& outside);

  [[nodiscard]] simd::Located& located() { return located_; }
  /// The rows inside; null if they are all those from `first`.
  [[nodiscard]] const Row* ids() const { return ids_; }

  /// Writes the place of each row's coarse cell in a volume, where `shift` halvings coarsen.
  void coarse_places(const Volume& volume, size_t shift, std::int32_t* places) const;

 private:
  /// Calls `set_aside(place, row)` for each row outside, from the last to the first.
  template <class SetAside>
  void find_cells(const CellBox& box, const Row* ids, size_t first, size_t count,
                  SetAside set_aside);

  const Queries& rows_;
  const Row* ids_ = nullptr;
  Buffer<double> space_;
  std::array<Row, simd::kStage> inside_{};
  simd::Located located_{};
};

/// Rows cut into work items that each touch a part of the lattice small enough to stay in cache.
class Tiling {
 public:
  struct Item {
    size_t begin, end;
    Extent corner;
  };

  /// Empty `ids` means all. With `by_tiles`, rows are ordered by tile, and those outside the box
  /// are added to `outside`; otherwise each item is a run of `grain` rows over the whole box.
  Tiling(const CellBox& box, const Queries& rows, std::span<const Row> ids, bool by_tiles,
         size_t grain, std::vector<Row>& outside, Team& team);

  [[nodiscard]] const std::vector<Item>& items() const { return items_; }
  /// The cells of an item.
  [[nodiscard]] const Extent& extent() const { return extent_; }
  /// Whether the windows of two items can share a node.
  [[nodiscard]] bool are_adjacent(size_t item, size_t other) const;
  /// An item's rows, in `space` if they were ordered by cell; null for the rows from item.begin.
  [[nodiscard]] const Row* rows(const Item& item, Buffer<Row>& space) const;

 private:
  void order_by_tile(const CellBox& box, const Queries& rows, std::vector<Row>& outside,
                     Team& team);

  std::span<const Row> ids_;
  Extent extent_;
  std::vector<Item> items_;
  Buffer<Row> ordered_;
  Buffer<std::uint16_t> cells_in_tile_;
};

}  // namespace kernfit::gauss

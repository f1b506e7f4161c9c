#include "engines/gauss/cells.hpp"

#include <bit>
#include <numeric>
#include <utility>

#include "base/tuning.hpp"
#include "simd/dispatch.hpp"

namespace kernfit::gauss {
namespace {

using simd::kStage;

/// A tile has 2^12 cells.
constexpr size_t kTileBits = 12;
constexpr size_t kTileCells = size_t{1} << kTileBits;

}  // namespace

CellBox CellBox::part(const Extent& corner, const Extent& extent) const {
  CellBox box = *this;
  for (size_t axis = 0; axis < frame.dims; ++axis) {
    box.frame.first_cell[axis] += real(corner[axis]);
    box.cells[axis] = extent[axis];
  }
  return box;
}

template <class SetAside>
void Locator::find_cells(const CellBox& box, const Row* ids, size_t first, size_t count,
                         SetAside set_aside) {
  ids_ = ids;
  located_.count = count;
  std::array<std::uint32_t, kStage / simd::kLanes> words{};
  simd::loops().locate(box.frame, box.cells.data(), rows_.rows(ids, first, count, space_), located_,
                       words.data());
  for (size_t word = ceil_div(count, simd::kLanes); word-- > 0;) {
    for (std::uint32_t bits = words[word]; bits != 0; bits ^= std::bit_floor(bits)) {
      const size_t i = word * simd::kLanes + std::bit_width(bits) - 1;
      if (i < count) set_aside(i, ids == nullptr ? static_cast<Row>(first + i) : ids[i]);
    }
  }
}

void Locator::locate(const CellBox& box, const Row* ids, size_t first, size_t count,
                     std::vector<Row>& outside) {
  // The last row inside takes the place of each one outside.
  find_cells(box, ids, first, count, [&](size_t i, Row row) {
    if (located_.count == count) {
      list_rows(ids, first, count, inside_.data());
      ids_ = inside_.data();
    }
    outside.push_back(row);
    const size_t last = --located_.count;
    inside_[i] = inside_[last];
    for (size_t axis = 0; axis < box.frame.dims; ++axis) {
      located_.cells[axis][i] = located_.cells[axis][last];
      located_.offsets[axis][i] = located_.offsets[axis][last];
    }
  });
}

void Locator::locate_in_place(const CellBox& box, const Row* ids, size_t first, size_t count,
                              std::vector<Row>& outside) {
  find_cells(box, ids, first, count, [&](size_t i, Row row) {
    outside.push_back(row);
    located_.cells[0][i] = static_cast<std::int32_t>(box.cells[0]);
    located_.offsets[0][i] = 0;
  });
}

void Locator::coarse_places(const Volume& volume, size_t shift, std::int32_t* places) const {
  const size_t last = volume.nodes().dims - 1;
  const size_t count = located_.count;
  for (size_t i = 0; i < count; ++i) places[i] = located_.cells[last][i] >> shift;
  for (size_t axis = 0; axis < last; ++axis) {
    const auto stride = static_cast<std::int32_t>(volume.stride(axis));
    for (size_t i = 0; i < count; ++i) places[i] += (located_.cells[axis][i] >> shift) * stride;
  }
}

Tiling::Tiling(const CellBox& box, const Queries& rows, std::span<const Row> ids, bool by_tiles,
               size_t grain, std::vector<Row>& outside, Team& team)
    : ids_(ids), extent_(box.cells) {
  if (by_tiles) {
    order_by_tile(box, rows, outside, team);
    return;
  }
  const size_t count = ids.empty() ? rows.size : ids.size();
  for (size_t begin = 0; begin < count; begin += grain)
    items_.push_back({begin, std::min(begin + grain, count), {}});
}

void Tiling::order_by_tile(const CellBox& box, const Queries& rows, std::vector<Row>& outside,
                           Team& team) {
  const size_t dims = box.frame.dims;
  const size_t bits = kTileBits / dims;
  Extent tiles{1, 1, 1};
  for (size_t axis = 0; axis < dims; ++axis) {
    extent_[axis] = size_t{1} << bits;
    tiles[axis] = ceil_div(box.cells[axis], extent_[axis]);
  }
  const size_t n_tiles = tiles[0] * tiles[1] * tiles[2];
  const size_t count = ids_.empty() ? rows.size : ids_.size();
  const size_t grain = round_up(std::max<size_t>(count / 16, 1U << 14U), kStage);
  const size_t n_chunks = ceil_div(count, grain);

  // A counting sort. Each chunk first lists its rows inside the box, with their keys.
  Buffer<Row> keys(count);
  Buffer<Row> kept(count);
  std::vector<size_t> n_kept(n_chunks);
  std::vector<std::vector<Row>> dropped(n_chunks);
  std::vector<Row> places(n_chunks * n_tiles);
  team.for_ranges(count, grain, 8, [&](size_t begin, size_t end) {
    const size_t chunk = begin / grain;
    Locator locator(rows);
    size_t next = begin;
    for (size_t first = begin; first < end; first += kStage) {
      locator.locate(box, ids_.empty() ? nullptr : &ids_[first], first,
                     std::min(kStage, end - first), dropped[chunk]);
      const simd::Located& located = locator.located();
      for (size_t i = 0; i < located.count; ++i, ++next) {
        size_t tile = 0;
        size_t cell = 0;
        for (size_t axis = 0; axis < dims; ++axis) {
          const auto place = static_cast<size_t>(located.cells[axis][i]);
          tile = tile * tiles[axis] + (place >> bits);
          cell = cell << bits | (place & (extent_[0] - 1));
        }
        keys[next] = static_cast<Row>(tile << kTileBits | cell);
        kept[next] = locator.ids() == nullptr ? static_cast<Row>(first + i) : locator.ids()[i];
        ++places[chunk * n_tiles + tile];
      }
    }
    n_kept[chunk] = next - begin;
  });
  for (const auto& some : dropped) outside.insert(outside.end(), some.begin(), some.end());

  size_t total = 0;
  for (size_t tile = 0; tile < n_tiles; ++tile) {
    const size_t start = total;
    for (size_t chunk = 0; chunk < n_chunks; ++chunk)
      total += std::exchange(places[chunk * n_tiles + tile], static_cast<Row>(total));
    const Extent corner{tile / (tiles[1] * tiles[2]) << bits, tile / tiles[2] % tiles[1] << bits,
                        tile % tiles[2] << bits};
    for (size_t begin = start; begin < total; begin += tuning::kRowsPerItem)
      items_.push_back({begin, std::min(begin + tuning::kRowsPerItem, total), corner});
  }
  // Items end in turn, so neighbours of like size keep threads from waiting for each other. Light
  // ones are quick, and keep their order, in which each finds its nodes in cache.
  std::ranges::stable_sort(items_, std::greater{}, [](const Item& item) {
    return std::max(item.end - item.begin, tuning::kLightTile);
  });

  ordered_ = Buffer<Row>(total);
  cells_in_tile_ = Buffer<std::uint16_t>(total);
  team.for_ranges(count, grain, 4, [&](size_t begin, size_t) {
    const size_t chunk = begin / grain;
    for (size_t i = begin; i < begin + n_kept[chunk]; ++i) {
      const Row place = places[chunk * n_tiles + (keys[i] >> kTileBits)]++;
      ordered_[place] = kept[i];
      cells_in_tile_[place] = static_cast<std::uint16_t>(keys[i] % kTileCells);
    }
  });
}

bool Tiling::are_adjacent(size_t item, size_t other) const {
  static_assert(simd::kMaxWindowWidth <= size_t{1} << kTileBits / simd::kMaxLatticeDims);
  for (size_t axis = 0; axis < extent_.size(); ++axis) {
    const auto [low, high] = std::minmax(items_[item].corner[axis], items_[other].corner[axis]);
    if (high - low > extent_[axis]) return false;
  }
  return true;
}

const Row* Tiling::rows(const Item& item, Buffer<Row>& space) const {
  if (ordered_.data() == nullptr) return ids_.empty() ? nullptr : &ids_[item.begin];
  // A tile of two axes fits the first cache as it is.
  if (extent_[2] == 1 || item.end - item.begin < 64) return &ordered_[item.begin];
  std::array<std::uint16_t, kTileCells + 1> starts{};
  for (size_t i = item.begin; i < item.end; ++i) ++starts[cells_in_tile_[i] + 1U];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  Row* sorted = space.hold(item.end - item.begin);
  for (size_t i = item.begin; i < item.end; ++i) sorted[starts[cells_in_tile_[i]]++] = ordered_[i];
  return sorted;
}

}  // namespace kernfit::gauss

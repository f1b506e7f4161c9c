#include "engines/gauss/regions.hpp"

#include <cmath>

#include "index/outside.hpp"

namespace kernfit::gauss {
namespace {

constexpr size_t kGrain = 32 * BoxTest::kBatch;

/// Regions do not overlap, so the others need no row from deep inside this one.
std::vector<Row> beyond_interior(const Sources& sources, Region region, Team& team) {
  const Index& index = *sources.index;
  for (size_t axis = 0; axis < sources.dims(); ++axis) {
    const double rim = (kHalo + 1) * deviation(sources, axis);
    if (region.low[axis] > index.low()[axis])
      region.low[axis] = std::nextafter(region.low[axis] + rim, kInfinity);
    if (region.high[axis] <= index.high()[axis])
      region.high[axis] = std::nextafter(region.high[axis] - rim, -kInfinity);
  }
  return rows_outside(index, region.low, region.high, team);
}

}  // namespace

RowLists rows_by_region(const Queries& rows, std::span<const Row> ids,
                        std::span<const Region> regions, Team& team) {
  std::vector<BoxTest> boxes;
  for (Region region : regions) {
    for (double& high : region.high) high = std::nextafter(high, -kInfinity);
    boxes.emplace_back(rows.dims, region.low, region.high);
  }
  std::vector<RowLists> found(ceil_div(ids.size(), kGrain), RowLists(regions.size() + 1));
  team.for_ranges(ids.size(), kGrain, 10, [&](size_t begin, size_t end) {
    Buffer<double> space;
    std::array<Row, BoxTest::kBatch> places{};
    RowLists& lists = found[begin / kGrain];
    for (size_t first = begin; first < end; first += places.size()) {
      const size_t count = std::min(places.size(), end - first);
      const double* x = rows.rows(&ids[first], 0, count, space);
      std::array<bool, BoxTest::kBatch> is_placed{};
      for (size_t k = 0; k < boxes.size(); ++k) {
        const size_t inside = boxes[k].find(x, count, BoxTest::Side::inside, 0, places.data());
        for (const Row place : std::span(places).first(inside)) {
          lists[k].push_back(ids[first + place]);
          is_placed[place] = true;
        }
      }
      for (size_t i = 0; i < count; ++i) {
        if (!is_placed[i]) lists.back().push_back(ids[first + i]);
      }
    }
  });
  RowLists lists;
  for (size_t k = 0; k <= regions.size(); ++k)
    lists.push_back(joined(found, [k](const RowLists& some) -> const auto& { return some[k]; }));
  return lists;
}

RowLists points_by_region(const Sources& sources, std::span<const Region> regions, double margin,
                          Team& team) {
  std::vector<Region> grown(regions.begin() + 1, regions.end());
  for (Region& region : grown) {
    for (size_t axis = 0; axis < sources.dims(); ++axis) {
      const double rim = margin * deviation(sources, axis);
      region.low[axis] = std::nextafter(region.low[axis] - rim, -kInfinity);
      region.high[axis] = std::nextafter(region.high[axis] + rim, kInfinity);
    }
  }
  RowLists lists =
      rows_by_region(sources.as_queries(), beyond_interior(sources, regions[0], team), grown, team);
  lists.pop_back();
  return lists;
}

}  // namespace kernfit::gauss

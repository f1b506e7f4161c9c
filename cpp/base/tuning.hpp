#pragma once

/// Constants that change speed and no result's accuracy, each with the benchmark that shows it.
/// The engines' costs in nanoseconds are in sum/cost.cpp and engines/gauss/layout.cpp.

#include <array>
#include <cstddef>

namespace kernfit::tuning {

using std::size_t;

/// Nanoseconds of work that pay for waking a thread (rows: tiny, gauss-1d-grid).
inline constexpr double kCostPerThread = 60e3;

// The plan (bench.plan).
/// A large plan that will be reused lays out lattices for at least this many queries, and builds
/// them if that takes at most kSurcharge times as long as a search (rows: one-query).
inline constexpr size_t kExpectedQueries = 2000;
inline constexpr double kSurcharge = 1.3;
/// Below this many pairs, weighing the engines would take longer than any of them.
inline constexpr double kTinyPairs = 3e4;
/// Below this many points, a first call neither plans for later ones nor avoids a tree over all.
inline constexpr size_t kSmallTree = 20'000;
/// Below this many, that tree costs no more than picking some out (rows: heavy-tailed/small-1d).
inline constexpr size_t kTinyTree = 1500;
/// Stray queries get a tree of just their neighbours if there are this many points for each; the
/// second, where the whole tree is built and lacks only its values.
inline constexpr size_t kPointsPerStray = 4;
inline constexpr size_t kPointsPerStrayWithTree = 64;
/// No wider pick follows one that took over one point in this many, and left over one query in as
/// many (rows: skewed/nw-1d-grid, skewed/linear-2d).
inline constexpr size_t kLargePart = 5;
/// Up to this many queries, asked once, index only the points near them.
inline constexpr size_t kFewQueries = 100;
/// A window of up to this many points takes the direct sum no longer than it takes the tree.
inline constexpr double kSmallWindow = 20;
/// Nanoseconds of searching that laying out lattices could not repay.
inline constexpr double kLayoutCost = 1e6;
/// Queries that a lattice misses get one this many times as accurate, if that costs at most
/// kFinerShare of their search; it may miss them too (rows: clustered/linear-2d).
inline constexpr double kFiner = 1e3;
inline constexpr double kFinerShare = 0.6;
/// With this share of the pairs in reach, their search meets the core by proxies (rows:
/// heavy-tailed/wide-2d).
inline constexpr double kCoreShare = 0.05;

// The tree.
/// A block whose half width is this many times its reach is halved if it would meet more than
/// kCrowd nodes. Halving sooner leaves lanes idle (rows: epa-5d).
inline constexpr double kSparseBlock = 3;
inline constexpr size_t kCrowd = 12;
/// From this many times, part of a block is halved again without a search (bench.plan).
inline constexpr double kEmptyBlock = 12;
/// Up to this many leaves are looked through for a wide block's empty windows (bench.plan).
inline constexpr size_t kScreenedLeaves = 24;
/// In one column, a block that spans more points than this is halved (wide: cdf, ppf).
inline constexpr size_t kSpannedPoints = 1024;
/// A block is wide from this squared radius, in bandwidths (rows: epa-2d-wide, epa-3d).
inline constexpr double kWideBlock = 0.02;
/// From this many nodes, a kernel without an edge drops their farthest points, by the sums of those
/// within this share of the squared reach (rows: heavy-tailed/gauss-3d).
inline constexpr size_t kSiftedNodes = 8;
inline constexpr double kNearShare = 0.02;
/// How much deeper than rtol its first search for plain sums goes, in the logarithm of the weight.
inline constexpr double kSpareDepth = 5;

// Anchored sums (rows: clustered/nw-2d-grid, skewed/nw-2d-grid).
/// They take the blocks that are more than this squared distance from every leaf.
inline constexpr double kFarGap = 0.25;
/// They also take the misses of a second search that met this many nodes (rows:
/// clustered/quadratic-2d).
inline constexpr size_t kManyNodes = 16;
/// And plain sums, untried, whose second search finds more than this many.
inline constexpr size_t kCliffNodes = 400;
/// A block is halved if its radius is above kAnchoredRadius and that share of its distance from the
/// data. Above kWidestAnchored, that takes no search.
inline constexpr double kAnchoredRadius = 5;
inline constexpr double kAnchoredShare = 0.3;
inline constexpr double kWidestAnchored = 30;
/// One node may take one of this many parts of the error still allowed. With fewer, the first nodes
/// leave nothing for the rest.
inline constexpr double kPartsOfError = 512;

/// A direct sum of more points than this settles its reach before it weighs them again (rows:
/// skewed/nw-2d-grid).
inline constexpr size_t kLargeWindow = 128;

// The sweep (rows: epa-1d).
/// The most bandwidths that a chunk of queries spans.
inline constexpr double kChunkWidth = 0.5;
/// A chunk ends before its windows differ by more points than this on one side.
inline constexpr size_t kEdge = 2048;
/// A node of up to this many points is used too seldom to repay the making of its proxies.
inline constexpr size_t kSmallCore = 256;

/// Bins that lead to each cell of a grid's axis (rows: epa-1d-grid).
inline constexpr size_t kBinsPerCell = 2;

// The Gauss transform (rows: gauss-2d, gauss-3d).
/// A first lattice that is `finer` times as accurate is taken at up to `dearer` times the cost.
struct Upgrade {
  double finer, dearer;
};
/// Local polynomials magnify errors, and miss often (rows: skewed/linear-2d).
inline constexpr Upgrade kForFits{5, 1.2};
/// A miss beside dense points costs a second pass over them (rows: clustered/gauss-2d-grid).
inline constexpr std::array kForCliffs{Upgrade{200, 1.3}, Upgrade{25, 1.2}};
/// Otherwise (rows: wide/gauss-2d).
inline constexpr Upgrade kForFree{25, 1.01};
/// Lattices of up to this many doubles stay in cache, so their rows need no ordering.
inline constexpr size_t kCachedSize = 300'000;
/// Lattices of up to this many points are built side by side (rows: heavy-tailed/linear-2d).
inline constexpr size_t kSmallRegion = 100'000;
/// Values spread at a time in one column: few, so that reading from memory overlaps the
/// arithmetic (rows: nw/gauss-1d-grid).
inline constexpr size_t kLineBatch = 128;
/// Up to this many rows take less time than the nodes of their tile (rows: heavy-tailed/gauss-3d).
inline constexpr size_t kLightTile = 500;
/// The most rows of one tile that a thread takes at a time.
inline constexpr size_t kRowsPerItem = 8192;

}  // namespace kernfit::tuning

#pragma once

/// The inner loops, and the plain data that they take. loops.cpp is compiled once per instruction
/// set, so it may share no function with the rest: the linker could keep its copy for all callers.

#include <cstddef>
#include <cstdint>

#include "math/kernel.hpp"

namespace kernfit::simd {

using std::size_t;

/// Queries in a tile. Every run of lanes given to a loop has room for a multiple of this.
inline constexpr size_t kLanes = 32;
/// Points that a tile holds at a time.
inline constexpr size_t kStage = 256;
/// The most rows of moments that a tile adds to at a time.
inline constexpr size_t kFeatureRows = 8;

/// A block of nearby queries against the points staged so far. Arrays over queries have rows of
/// kLanes, and arrays over staged points rows of kStage.
struct Tile {
  Kernel kernel;
  size_t dims, columns;
  const double* bandwidth;
  const double* inverse;

  size_t n_queries;
  const double* queries;
  const double* centre;
  const double* half_widths;  ///< of the queries' box, in bandwidths
  /// If set, the kernel's argument comes from dot products: row `dims` plus the staged point's
  /// local coordinates times the other rows, plus `dot_scale` times their squared length.
  const double* dot_queries;
  double dot_scale;
  double edge;      ///< just above 1, so that a weight of 0 proves that a point is outside
  bool is_precise;  ///< exp to full precision, not to 1e-12

  const double* query_stretch_squared;  ///< each of these may be null
  const double* point_stretch_squared;  ///< by position in the tree
  const double* own_positions;          ///< the point that each query leaves out
  size_t n_levelled;
  const double* const* level_rows;  ///< per categorical column, [point's code][query]
  const std::int32_t* codes;        ///< by position in the tree

  size_t n_terms, n_rest_terms;
  const size_t* parents;
  const size_t* axes;

  size_t n_staged, n_live;
  double* raw;
  double* local;  ///< (raw - centre) / bandwidth, then a row of squared lengths
  double* values;
  std::uint32_t* positions;  ///< null if nothing goes by position
  std::uint16_t* live;       ///< the staged points within reach of the box
  double* scratch;           ///< (n_terms + kFeatureRows + kLanes) rows of kStage
  double* moments;           ///< about the centre
  bool has_moments;          ///< set once any point has been added to them
};

/// Queries in rows of kLanes, each of which counts as farther from everything, by a squared
/// distance.
struct Handicapped {
  size_t count, dims;
  const double* coordinates;
  const double* inverse;
  const double* handicaps;
};

/// Consecutive points, stored by column.
struct Run {
  const double* coordinates;
  const double* values;
  size_t stride, count, position;
};

/// Points that move onto proxies at a time.
inline constexpr size_t kProxyBatch = 128;

/// Basis k is weights[k] times the product of (x - node) * scale over the other nodes.
struct ProxyAxis {
  size_t count;
  const double* nodes;
  const double* weights;
  double scale;
};

/// A tensor grid that stands in for points.
struct Proxies {
  size_t dims, columns;
  const ProxyAxis* axes;
  double* values;   ///< [column][grid point], last axis fastest; added to
  double* scratch;  ///< a row of kProxyBatch for each axis and for each node of an axis
};

/// Doubles in the widest vector.
inline constexpr size_t kMaxWidth = 8;
/// Infinities that follow each column of ordered points, so that loops may read past its end.
inline constexpr size_t kPadding = 2 * kMaxWidth;

/// A piece of a kernel in one column that is a polynomial in t, for a chunk of sorted queries.
/// Its points are a left edge, a right edge and a core, each filled with zeros to a multiple of
/// kMaxWidth. Each query has the core, a suffix of the left edge and a prefix of the right.
struct Piece {
  size_t n_left, n_right, size;
  const double* t;
  const double* values;  ///< a row of `size` for each column
  size_t columns, n_terms, n_rest_terms, n_powers;

  size_t count, stride;
  const std::uint32_t* begins;  ///< from place_cut; the edges start at the first query's places
  const std::uint32_t* ends;
  const double* coefficients;  ///< [power][query]
  double* moments;             ///< in t; added to

  double* totals;   ///< a row for each column's moments and powers, and kMaxWidth more
  double* scratch;  ///< size + kMaxWidth * (n_left + n_right + 2)
};

inline constexpr size_t kMaxLatticeDims = 3;
inline constexpr size_t kMaxOrder = 10;
inline constexpr size_t kMaxWindowWidth = 16;
/// Power moments per cell of a lattice in one column.
inline constexpr size_t kCellPowers = 8;

/// Where a box of lattice cells lies. Cell i of an axis spreads to nodes i to i + width - 1.
struct Frame {
  size_t dims;
  double origin[kMaxLatticeDims], inverse_step[kMaxLatticeDims], first_cell[kMaxLatticeDims];
};

/// Up to three rows of evenly spaced edges, of one step. A value's cell is the number of edges at
/// or below it. Each edge is within `margin` steps of its place.
struct Combs {
  size_t count;
  double first[3];
  double teeth, inverse_step, margin, inverse_bandwidth;
};

/// Points as cells and offsets from the cells' middles, in rows of kStage.
struct Located {
  alignas(64) std::int32_t cells[kMaxLatticeDims][kStage];
  alignas(64) double offsets[kMaxLatticeDims][kStage];
  size_t count;
};

/// Consecutive nodes of a grid's axis.
struct NodeSpan {
  std::uint32_t first, count;
};

/// Up to kStage points, whose windows are added to a grid. Vectors run past the ends of the spans.
struct Stamps {
  Kernel kernel;
  size_t dims, columns;
  const double* bandwidth;
  size_t count;
  const double* rows;
  const double* values;   ///< a row of kStage for each column
  const NodeSpan* spans;  ///< and for each axis
  const double* nodes[kMaxLatticeDims];
  double* squares[kMaxLatticeDims];  ///< scratch, as long as the nodes
  double* sums;
  size_t column_stride, strides[kMaxLatticeDims];
};

/// Each axis's window weights as polynomials in the offset: [moment order][power][kMaxWindowWidth].
struct Windows {
  size_t width, powers;
  const double* coefficients[kMaxLatticeDims];
};

/// One array of nodes per value column; the last axis is contiguous. For spreading, its stride
/// may be 2, and each array then holds two columns, node by node.
struct Nodes {
  double* data;
  size_t dims, columns, column_stride;
  size_t strides[kMaxLatticeDims];
};

/// Columns of values, in rows of kStage.
struct Values {
  const double* rows;
  size_t columns;
  bool omits_ones;  ///< column 0 is all 1, and has no row
};

/// What the cells of a lattice in one column add up.
struct Cells {
  double* powers;           ///< [cell][column][kCellPowers]
  double* mass;             ///< [cell][column], the absolute values; may be null
  bool leads_with_weights;  ///< column 0 has no sign, and its mass may be left out
  size_t wanted_powers;     ///< without a mass, the others may be left as they are
};

/// For each column, the moments to gather: [term][axis] exponents, and where to write them.
struct Gather {
  size_t n_terms, n_rest_terms, order, rest_order;
  const std::uint16_t* exponents;
  double* moments;
  size_t stride;
};

/// One column's errors and floors (see Block), from tables over a lattice's coarse cells.
struct Lookup {
  size_t count;
  const std::int32_t* places;  ///< valid in spare lanes too
  const double* near_errors;
  const double* least_floors;  ///< may be null
  double far_error;
  const double* sums;
  double* errors;
  double* floors;
};

/// Local polynomial fits from moments, for queries side by side in rows `stride` apart.
struct Solve {
  size_t lanes, stride, columns, n_basis;
  size_t first_rest_row, n_rest_terms;
  const size_t* products;  ///< [a][b]: the term of basis a times basis b
  const double* needed;    ///< [basis]: 0 to leave a term out, else scales its least pivot; or null
  const double* moments;
  const double* error;
  const double* floor;
  const double* growth;
  /// If the moments are about anchors: [target][basis], each target up to the last as a combination
  /// of the coefficients. The growth then has a row for each term, and only those targets'
  /// coefficients come out about the queries.
  const double* readings;
  const double* anchor_values;  ///< with readings, by column: see Anchors
  const double* y_floor;
  const double* y_cap;  ///< the most that the window's mean |y| may count for
  double heaviest;      ///< the most sample weight that one place may have
  double ridge;         ///< for a basis of one term
  double rtol;
  double pivot_over_error;         ///< the least ratio of a pivot to its error
  double least_mass;               ///< a kernel sum that may be no more than this is in doubt
  size_t first_target, n_targets;  ///< the coefficients whose accuracy matters

  double* coefficients;  ///< out: [y column][basis]
  double* equivalent;    ///< out: [basis], the first target's row of the inverse
  double* doubt;         ///< out: 0 where the fit meets rtol
  double* scratch;       ///< n_basis * (n_basis + 3) rows of kLanes
};

/// g' Q g for queries side by side in rows `stride` apart, where Q holds one column's moments.
struct QuadraticForm {
  size_t lanes, stride, n_basis;
  const size_t* products;  ///< as in Solve
  const double* g;
  const double* moments;
  const double* growth;
  bool grows_by_lane;   ///< the growth has a row for each term
  double underflow;     ///< see Block
  double per_diagonal;  ///< the error that g brings, per unit of the diagonal's terms
  double* value;        ///< out
  double* error;        ///< in: the moments'; out: the value's, and NaN if that is infinite
};

/// A sum meets this if error * growth + lost <= rtol * floor + atol.
struct Tolerance {
  double growth, rtol, atol, lost;
  double lost_without_floor;   ///< no more than `lost`, for a floor of 0
  double atol_if_maybe_empty;  ///< no more than `atol`, for a floor within the error
};

struct Loops {
  const char* name;
  size_t width;  ///< doubles in a vector
  bool has_fma;

  /// A bit for each of up to kLanes boxes that is within a squared distance of the queries' box.
  /// `boxes` has a row of lows and a row of highs for each axis.
  std::uint64_t (*boxes_in_reach)(const Tile& tile, const double* boxes, size_t stride,
                                  size_t count, double reach_squared);
  /// A bit for each query that may have one of up to kLanes points within `reach` bandwidths.
  std::uint64_t (*queries_in_reach)(const Tile& tile, const Run& run, double reach);
  /// The least squared distance from a query to a box, with its handicap.
  double (*least_gap)(const Handicapped& queries, const double* low, const double* high);
  /// Stages those points of `run` that are within a squared distance of the queries' box, and
  /// flushes whenever the stage is full.
  void (*stage)(Tile& tile, const Run& run, double reach_squared);
  /// Adds the staged points to the moments, and empties the stage.
  void (*flush)(Tile& tile);
  /// The kernel at `count` differences u, stored by column, in a window stretched by each point.
  void (*weigh)(const Kernel& kernel, size_t dims, const double* u, size_t stride, size_t count,
                const double* stretch_squared, double* weights);
  void (*add_to_proxies)(const Proxies& proxies, const Run& run);

  /// For each of some sorted queries, the first of the sorted points x with x - query >= cut, which
  /// is at `first` or later. Both are padded. Spare lanes of a vector repeat the last query.
  void (*place_cut)(const double* x, size_t first, const double* queries, size_t count, double cut,
                    std::uint32_t* places);
  void (*add_piece)(const Piece& piece);

  /// `rows` is by row, and has `located.count` of them. Each one that is outside a box of `extent`
  /// cells, which may be at most 2^31, gets a bit in `outside`: kLanes to a word.
  void (*locate)(const Frame& frame, const size_t* extent, const double* rows, Located& located,
                 std::uint32_t* outside);
  /// For values `step` apart; offsets are in bandwidths. Returns false if some value is too near an
  /// edge to tell, and makes its offset NaN.
  bool (*locate_by_combs)(const Combs& combs, const double* middles, const double* x, size_t step,
                          Located& located);
  void (*stamp)(const Stamps& stamps);
  /// `values` has rows of kStage.
  void (*spread)(const Windows& windows, const Located& located, const double* values,
                 const Nodes& nodes);
  void (*gather)(const Windows& windows, const Located& located, const Nodes& nodes,
                 const Gather& gather);
  /// One column: adds to the cells, and evaluates [cell][row][kCellPowers].
  void (*add_powers)(const Located& located, const Values& values, const Cells& cells);
  void (*evaluate_powers)(const Located& located, const double* cells, size_t rows, double* out,
                          size_t stride);
  void (*look_up_bounds)(const Lookup& lookup);
  /// out[i] = sum_k taps[k] in[i + k * step], for i below `count` rounded up to kLanes.
  void (*convolve)(const double* in, size_t step, const double* taps, size_t n_taps, size_t count,
                   double* out);

  /// Returns true if there is no doubt in any lane, spare ones included.
  bool (*solve)(const Solve& solve);
  void (*quadratic_form)(const QuadraticForm& form);
  /// In place, on `count` values rounded up to kLanes.
  void (*log)(double* values, size_t count);
  /// The same for exp(-value), which is 0 from kUnderflowDepth.
  void (*depths_to_weights)(double* values, size_t count);
  /// For each of `chunks` runs of `length` values, a multiple of 16 up to 48, writes a bit per
  /// value that is outside its own `low` and `high`, which have that length too.
  void (*find_outside)(const double* values, size_t chunks, size_t length, const double* low,
                       const double* high, std::uint64_t* bits);
  /// A bit for each of up to kLanes lanes whose sum misses the tolerance.
  std::uint64_t (*find_misses)(const Tolerance& tolerance, const double* errors,
                               const double* floors, size_t count);
  /// Copies values, if `out` is not null, and widens low and high, which repeat with `period`, a
  /// multiple of kLanes. Returns whether all were finite.
  bool (*copy_and_bound)(const double* in, size_t count, size_t period, double* out, double* low,
                         double* high);
};

}  // namespace kernfit::simd

#pragma once

#include <array>
#include <optional>

#include "fit/discrete_axes.hpp"
#include "fit/window_fit.hpp"
#include "sum/plan.hpp"

namespace kernfit {

/// Marks in place of a degree.
inline constexpr std::int8_t kEmpty = -1;
inline constexpr std::int8_t kTrimmed = -2;

struct FitOptions {
  size_t degree;
  double ridge;
  std::optional<double> trim;
  double rtol;
  /// Per column of y: an error of rtol times this is allowed in each value.
  std::vector<double> y_floor;
  bool is_reused;
};

/// Where a fit goes, by query. All but the first two may be null.
struct FitOutput {
  double* value;  ///< [query][column]
  std::int8_t* degree;
  double* log_mass;
  double* leverage;
  double* slope;        ///< [query][axis][column]
  double* sensitivity;  ///< the same
};

/// The normal equations of a block of queries, solved.
struct Solved {
  const double* coefficients;  ///< [column of y][basis][lane]
  const double* equivalent;    ///< [basis][lane], about the anchors if the block has them
  const double* readings;      ///< only with anchors: see simd::Solve
  /// Per lane: the degree, kEmpty or kTrimmed; or kDoubtful, if it is listed as missed.
  std::array<std::int8_t, simd::kStage> outcome;
  bool is_whole;  ///< if so, every outcome is the degree
};
inline constexpr std::int8_t kDoubtful = -3;

/// Local polynomial regression of every column of the values at once: with the points as queries,
/// the partial-out step. Safe to call from many threads.
class LocalFit {
 public:
  LocalFit(Sources sources, FitOptions options);

  [[nodiscard]] const Sources& sources() const { return sources_; }
  [[nodiscard]] const FitOptions& options() const { return options_; }
  [[nodiscard]] size_t n_basis() const { return n_basis_; }

  using Observer = std::function<void(const Block&, const Solved&)>;
  /// `observer`, if given, also sees each block's solution.
  void fit(const Queries& queries, const FitOutput& out, Team& team,
           const Observer& observer = {}) const;

  [[nodiscard]] const Plan& plan() const { return prepared(0).plan; }
  [[nodiscard]] const DiscreteAxes& discrete_axes() const { return prepared(0).discrete; }
  [[nodiscard]] bool takes_anchors() const { return takes_anchors(prepared(0)); }
  /// Holds the value (target 0) or the slope along axis target - 1 to rtol.
  [[nodiscard]] Solved solve(const Queries& queries, Block& block, size_t target) const;
  [[nodiscard]] WindowFit window_fit() const {
    return {sources_.dims(), options_.degree, options_.ridge, options_.rtol};
  }
  /// Fits one query directly, and returns its degree, kEmpty or kTrimmed.
  std::int8_t fit_directly(WindowFit& fit, Window& window, Row query) const;

 private:
  /// The sums behind a fit, with extra moments for `power` 1 (slopes at degree 0) or 2
  /// (sensitivity).
  struct Prepared {
    Prepared(const Sources& sources, const FitOptions& options, size_t power);
    Plan plan;
    DiscreteAxes discrete;
    std::vector<size_t> products;
    /// [axis][term of degree up to 2p]: that term times u, and times u^2, along the axis.
    std::array<std::vector<size_t>, 2> raised;
    std::vector<double> y_cap, far_mass;
    double heaviest = 1;
  };

  /// The coefficients that are held to rtol, and whether the first one's equivalent kernel is used.
  struct Targets {
    size_t first, count;
    bool with_kernel;
    bool magnifies_underflow = false;
    /// Whether a trimmed window's kernel sum is wanted too.
    bool with_mass = true;
  };

  /// The kernel sum, without its constant, up to which a window is trimmed.
  [[nodiscard]] double trimmed_mass() const;
  [[nodiscard]] const Prepared& prepared(size_t power) const;
  [[nodiscard]] bool takes_anchors(const Prepared& prepared) const;
  void write_readings(const Block& block, size_t count, double* readings) const;
  [[nodiscard]] Solved solve(const Prepared& prepared, const Queries& queries, Block& block,
                             Targets targets) const;
  void write(const Prepared& prepared, const Queries& queries, Block& block, const Solved& solved,
             const FitOutput& out) const;
  void write_responses(const Prepared& prepared, const Queries& queries, Block& block,
                       const Solved& solved, size_t power, double* out) const;
  void write_nothing(Row query, std::int8_t outcome, const FitOutput& out) const;
  void write_directly(WindowFit& fit, Window& window, Row query, const FitOutput& out) const;

  Sources sources_;
  FitOptions options_;
  Terms basis_;
  size_t n_basis_;
  std::array<Lazy<Prepared>, 3> prepared_;
};

}  // namespace kernfit

#include "fit/window_fit.hpp"

#include <cmath>

#include "math/split.hpp"

namespace kernfit {
namespace {

/// A term of which less than this share is independent of the earlier ones counts as dependent.
/// Roundings then reach the fit magnified by its inverse at most, which keeps them below 1e-9.
constexpr double kRankThreshold = 1e-7;
/// At a point much lighter than the heaviest, the polynomials are no better known than elsewhere.
constexpr double kLeastTwin = 1e-6;
/// Lighter points count as 0, before their weights lose digits.
constexpr double kLeastWeight = 1e-300;
/// Products of columns that only such light points support can be too small to square.
constexpr double kLeastProduct = 1e-150;
/// Under stiff weights the bound on a reading's roundings has no limit, and would excuse anything.
constexpr double kMostStray = 1e-12;
/// A fit that keeps less than this share of its values' size looks further, but not past roundings.
constexpr double kCancelled = 0.1;
constexpr double kLeastTolerance = 1e-16;

/// No step leaves the range of doubles unless the result does.
double product(std::initializer_list<double> factors) {
  double mantissa = 1;
  int exponent = 0;
  for (const double factor : factors) {
    int own = 0;
    mantissa *= std::frexp(factor, &own);
    exponent += own;
  }
  return std::ldexp(mantissa, exponent);
}

}  // namespace

WindowFit::WindowFit(size_t dims, size_t degree, double ridge, double rtol)
    : dims_(dims),
      full_degree_(degree),
      ridge_(ridge),
      rtol_(rtol),
      basis_(dims, degree, degree),
      scales_(dims),
      query_(dims) {}

bool WindowFit::fit(Window& window, Row query) {
  const auto has_points = [&] { return window.size() > 0 && window.is_complete(); };
  if (window_ == &window && window.pass_to(query)) return has_points();
  window_ = &window;
  window.open(query, rtol_ / (full_degree_ > 0 ? 1e4 : 1e2));
  if (!has_points()) return false;
  factor_within(rtol_);
  // Where the weights of large values cancel, fainter points can change what is left.
  const double share = full_degree_ > 0 ? uncancelled_share() : 1;
  const double tolerance = std::max(rtol_ * share, kLeastTolerance);
  if (share < kCancelled && window.deepen(tolerance / amplification())) factor_within(tolerance);
  return true;
}

void WindowFit::factor_within(double tolerance) {
  Window& window = *window_;
  do {
    factor();
  } while (full_degree_ > 0 && window.deepen(tolerance / amplification()));

  twin_ = size_;
  for (size_t i = 0; i < size_; ++i) {
    bool is_twin = weights_[i] > (twin_ < size_ ? weights_[twin_] : kLeastTwin);
    for (size_t axis = 0; is_twin && axis < dims_; ++axis)
      is_twin = window.x(axis)[i] == window.centre()[axis];
    if (is_twin) twin_ = i;
  }
  for (degree_ = full_degree_; !at_query(0, at_value_);) --degree_;
  shrink_ = ridge_ == 0 ? 1 : 1 / (1 + std::exp(std::log(ridge_) - log_mass_));
}

double WindowFit::uncancelled_share() {
  const double* in_fit = weigh(at_value_, mass_);
  double least = 1;
  for (size_t c = 1; c < window_->sources().columns(); ++c) {
    const auto size = [&](size_t i) {
      return std::abs(window_->values(c)[i] / window_->values(0)[i]);
    };
    const double fitted = sum_of(size_, [&](size_t i) { return std::abs(in_fit[i]) * size(i); });
    const double plain = sum_of(size_, [&](size_t i) { return weights_[i] * size(i); });
    if (fitted < least * plain) least = fitted / plain;
  }
  return least;
}

void WindowFit::factor() {
  const Window& window = *window_;
  const size_t size = size_ = window.size();
  degree_ = full_degree_;
  // Square roots first, since the product of a kernel weight and a sample weight may underflow.
  weights_.resize(size);
  for (size_t i = 0; i < size; ++i)
    weights_[i] = std::sqrt(window.weights()[i]) * std::sqrt(window.values(0)[i]);
  anchor_ = static_cast<size_t>(std::ranges::max_element(weights_) - weights_.begin());
  const double largest = weights_[anchor_];
  for (double& weight : weights_) weight = square(weight / largest);
  for (double& weight : weights_) weight = weight < kLeastWeight ? 0 : weight;
  mass_ = absolute_sum(weights_.data(), size);
  log_mass_ = std::log(mass_) + 2 * std::log(largest) + window.log_scale() +
              window.sources().kernel.log_constant;

  // Going by way of the heaviest point makes ties with it exactly 0.
  z_.resize(dims_ * size);
  for (size_t axis = 0; full_degree_ > 0 && axis < dims_; ++axis) {
    const double* x = window.x(axis);
    double* z = &z_[axis * size];
    for (size_t i = 0; i < size; ++i) z[i] = x[i] - x[anchor_];
    const auto [low, high] = range_of(z, size);
    const double unit = high > low ? high - low : window.sources().bandwidth[axis];
    for (size_t i = 0; i < size; ++i) z[i] /= unit;
    const double mean = dot(weights_.data(), z, size) / mass_;
    for (size_t i = 0; i < size; ++i) z[i] -= mean;
    query_[axis] = (window.centre()[axis] - x[anchor_]) / unit - mean;
    scales_[axis] = window.sources().bandwidth[axis] / unit;
  }
  matrix_.resize(basis_.size() * size);
  for (size_t i = 0; i < size; ++i) matrix_[i] = weights_[i] > 0 ? 1 : 0;
  for (size_t term = 1; term < basis_.size(); ++term) {
    const double* parent = &matrix_[basis_.parents()[term] * size];
    const double* z = &z_[basis_.axes()[term] * size];
    for (size_t i = 0; i < size; ++i) matrix_[term * size + i] = parent[i] * z[i];
  }
  orthogonal_.factor(
      matrix_.data(), weights_, basis_.size(), kRankThreshold,
      [this](std::span<const double> multiples, double* out) { write_residual(multiples, out); });
}

void WindowFit::write_residual(std::span<const double> multiples, double* out) {
  const size_t size = size_;
  const size_t last = multiples.size();
  split_terms_.resize(std::max(split_terms_.size(), (2 * last + 3) * size));
  const auto heads = [&](size_t term) { return &split_terms_[(2 * term + 1) * size]; };
  double* errors = split_terms_.data();
  std::fill_n(errors, size, 0.0);
  std::fill_n(heads(0), size, 1.0);
  std::fill_n(heads(0) + size, size, 0.0);
  std::fill_n(out, size, -multiples[0]);
  for (size_t k = 1; k <= last; ++k) {
    const double* parent = heads(basis_.parents()[k]);
    const double* z = &z_[basis_.axes()[k] * size];
    double* own = heads(k);
    for (size_t i = 0; i < size; ++i) {
      const Split term = Split{parent[i], parent[size + i]} * Split::of(z[i]);
      own[i] = term.head;
      own[size + i] = term.tail;
    }
    const Split multiple = Split::of(k < last ? -multiples[k] : 1);
    for (size_t i = 0; i < size; ++i)
      add_product(multiple, {own[i], own[size + i]}, out[i], errors[i]);
  }
  for (size_t i = 0; i < size; ++i) out[i] = weights_[i] > 0 ? out[i] + errors[i] : 0;
}

bool WindowFit::at_query(size_t target, std::vector<double>& out) {
  const size_t count = n_basis();
  out.resize(count);
  basis_.evaluate(query_.data(), count, out.data());
  for (size_t term = count; target > 0 && term-- > 0;) {
    Exponents lower = basis_.exponents(term);
    const double power = lower[target - 1]--;
    out[term] = power == 0 ? 0 : power * out[basis_.find(lower)] * scales_[target - 1];
  }
  uncancelled_.resize(count);
  for (size_t k = 0; k < count; ++k) {
    // A term's typical size stands in where its reading is 0; for a slope, over the window's range.
    const double unit = target == 0 ? 1 : scales_[target - 1];
    const double length = orthogonal_.length(k);
    double size = std::abs(out[k]) + length / std::sqrt(mass_) * unit;
    double uncancelled = std::abs(out[k]);
    for (size_t j = 0; j < k; ++j) {
      out[k] -= orthogonal_.part(j, k) * out[j];
      size += std::abs(orthogonal_.part(j, k) * out[j]);
      uncancelled += std::abs(orthogonal_.part(j, k)) * uncancelled_[j];
    }
    // A dependent term's residual polynomial is 0 on the window, and has to be so here as well, up
    // to the roundings that it inherits, and those of parts that should be 0.
    const double stray =
        std::min(8 * kRounding * length * absolute_sum(out.data(), k), kMostStray * unit);
    const double underflow = k > dims_ && length < kLeastProduct ? kLeastProduct : 0;
    const double allowed = kRankThreshold * size + 8 * kRounding * uncancelled + stray + underflow;
    if (orthogonal_.is_dependent(k) && !(std::abs(out[k]) <= allowed)) return false;
    const double scale = orthogonal_.is_dependent(k) ? 0 : 1 / orthogonal_.remainder(k);
    out[k] *= scale;
    uncancelled_[k] = uncancelled * scale;
  }
  // At one of the window's own points, the polynomials are known without those roundings.
  const bool is_at_point = target == 0 && twin_ < size_;
  for (size_t k = 0; is_at_point && k < count; ++k) out[k] = matrix_[k * size_ + twin_];
  return true;
}

/// A bound on the fit's change per share of weight that the next points out would bring.
double WindowFit::amplification() {
  bounds_.resize(basis_.size() + dims_);
  const std::span bounds = std::span(bounds_).first(basis_.size());
  const std::span reach = std::span(bounds_).last(dims_);
  for (size_t axis = 0; axis < dims_; ++axis) reach[axis] = window_->diameter() * scales_[axis];
  basis_.evaluate(reach.data(), bounds.size(), bounds.data());
  for (size_t k = 0; k < bounds.size(); ++k) {
    for (size_t j = 0; j < k; ++j) bounds[k] += std::abs(orthogonal_.part(j, k)) * bounds[j];
    const double remainder =
        std::max(orthogonal_.remainder(k), kRankThreshold * orthogonal_.length(k));
    if (!(remainder > 0)) return kInfinity;
    bounds[k] /= remainder;
  }
  return mass_ * dot(bounds.data(), bounds.data(), bounds.size());
}

double WindowFit::leverage() const {
  const double log_peak = window_->sources().kernel.log_constant;
  const double log_norm =
      std::log(mass_ * dot(at_value_.data(), at_value_.data(), at_value_.size()));
  return ridge_ > 0 ? std::exp(log_peak) / (ridge_ + std::exp(log_mass_))
                    : std::exp(log_norm + log_peak - log_mass_);
}

const double* WindowFit::smoother(size_t target) {
  if (target > 0 && (degree_ == 0 || !at_query(target, at_other_))) return nullptr;
  return weigh(target == 0 ? at_value_ : at_other_, shrink_);
}

const double* WindowFit::weigh(const std::vector<double>& at, double factor) {
  smoother_.assign(size_, 0);
  for (size_t k = 0; k < at.size(); ++k) {
    for (size_t i = 0; i < size_; ++i) smoother_[i] += at[k] * matrix_[k * size_ + i];
  }
  for (size_t i = 0; i < size_; ++i) smoother_[i] *= weights_[i] * factor;
  return smoother_.data();
}

double WindowFit::value(size_t column) {
  const auto y = [&](size_t i) { return window_->values(column)[i] / window_->values(0)[i]; };
  // Tiny values are scaled up by a power of two, so that their products with weights keep digits.
  const double size = sum_of(size_, [&](size_t i) { return std::abs(y(i)); });
  y_unit_ = std::exp2(std::clamp(std::logb(size), -1000.0, 0.0));
  const double per_unit = 1 / y_unit_;
  const double centre = y(anchor_) * per_unit;
  residuals_.resize(size_);
  for (size_t i = 0; i < size_; ++i) residuals_[i] = weights_[i] > 0 ? y(i) * per_unit - centre : 0;
  amounts_.resize(at_value_.size());
  orthogonal_.project(residuals_.data(), amounts_.size(), amounts_.data());
  mean_ = centre + dot(amounts_.data(), at_value_.data(), amounts_.size());
  return shrink_ * mean_ * y_unit_;
}

double WindowFit::slope(size_t axis) {
  const double unit = window_->sources().inverse[axis];
  if (full_degree_ == 0) return product({response(axis, 1), y_unit_, unit, shrink_});
  if (degree_ == 0 || !at_query(axis + 1, at_other_)) return kNan;
  return product({dot(amounts_.data(), at_other_.data(), amounts_.size()), y_unit_, unit});
}

double WindowFit::sensitivity(size_t axis) { return response(axis, 2) * shrink_ * y_unit_; }

double WindowFit::response(size_t axis, int power) {
  const double* weights = weigh(at_value_, 1);
  const double* u = window_->u(axis);
  const double* x = window_->x(axis);
  // The weighted residuals add up to 0, so the change may be taken relative to the heaviest point.
  const double through_residuals = sum_of(size_, [&](size_t i) {
    const double change = (x[i] - x[anchor_]) * window_->sources().inverse[axis] *
                          (power == 1 ? 1 : u[i] + u[anchor_]);
    return weights[i] * change * residuals_[i];
  });
  const double through_ridge =
      ridge_ == 0 ? 0 : (1 - shrink_) * mean_ * sum_of(size_, [&](size_t i) {
                          return weights[i] * (power == 1 ? u[i] : square(u[i]));
                        });
  return (through_residuals + through_ridge) / window_->stretch_squared();
}

}  // namespace kernfit

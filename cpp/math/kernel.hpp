#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace kernfit {

/// A kernel is base(r)^outer, without its constant, so that it is 1 at the origin.
enum class Family : std::uint8_t {
  power,       ///< 1 - r^inner on r <= 1
  cosine,      ///< cos(pi r / 2) on r <= 1
  gaussian,    ///< exp(-r^2 / 2)
  exponential  ///< exp(-r)
};

enum class Variant : std::uint8_t {
  plain,
  slope,  ///< -dK/du along one axis
  tail    ///< sign(u) times the integral of K beyond |u|, in one column
};

/// The distance that bounds a kernel: Euclidean, or for products the largest or the sum of |u_j|.
enum class Metric : std::uint8_t { euclidean, maximum, manhattan };

/// Plain data, since the loops of every instruction set read it.
struct Kernel {
  Family family = Family::power;
  int inner = 2;
  int outer = 0;
  double log_constant = 0;
  Metric metric = Metric::euclidean;
  Variant variant = Variant::plain;
  std::size_t axis = 0;
};

/// Weights below exp(-kUnderflowDepth) of the largest count as 0.
inline constexpr double kUnderflowDepth = 700;

/// The kernel of that name in `dims` columns; "" weighs every pair by 1.
Kernel make_kernel(std::string_view name, bool product, std::size_t dims);
Kernel squared(Kernel kernel);

bool is_compact(const Kernel& kernel);
bool is_uniform(const Kernel& kernel);
/// Whether a pair's weight is a smooth, cheap function of its squared distance.
bool is_function_of_square(const Kernel& kernel);
/// Whether it is not smooth where some u_j is 0.
bool has_kink(const Kernel& kernel);

/// For kernels without an edge: -log K at a squared distance, and the inverse of that.
double depth_at(const Kernel& kernel, double distance_squared);
double distance_squared_at(const Kernel& kernel, double depth);

/// A lower bound on the plain kernel within a squared distance.
double least_weight(const Kernel& kernel, double distance_squared, std::size_t dims);

}  // namespace kernfit

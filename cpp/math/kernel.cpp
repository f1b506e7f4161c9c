#include "math/kernel.hpp"

#include <array>
#include <cmath>
#include <numbers>
#include <stdexcept>
#include <string>

#include "base/buffer.hpp"

namespace kernfit {
namespace {

struct Entry {
  std::string_view name;
  Family family;
  int inner;
  int outer;
  double constant;
};

constexpr std::array kKernels = {
    Entry{"gaussian", Family::gaussian, 2, 1, std::numbers::inv_sqrtpi / std::numbers::sqrt2},
    Entry{"epanechnikov", Family::power, 2, 1, 3.0 / 4},
    Entry{"biweight", Family::power, 2, 2, 15.0 / 16},
    Entry{"triweight", Family::power, 2, 3, 35.0 / 32},
    Entry{"tricube", Family::power, 3, 3, 70.0 / 81},
    Entry{"triangular", Family::power, 1, 1, 1},
    Entry{"uniform", Family::power, 2, 0, 1.0 / 2},
    Entry{"cosine", Family::cosine, 2, 1, std::numbers::pi / 4},
    Entry{"exponential", Family::exponential, 1, 1, 1.0 / 2},
    Entry{"", Family::power, 2, 0, 1},
};

}  // namespace

Kernel make_kernel(std::string_view name, bool product, size_t dims) {
  for (const Entry& entry : kKernels) {
    if (entry.name != name) continue;
    Kernel kernel{.family = entry.family,
                  .inner = entry.inner,
                  .outer = entry.outer,
                  .log_constant = std::log(entry.constant) * (product ? real(dims) : 1)};
    if (product && dims > 1 && entry.family != Family::gaussian) {
      kernel.metric = is_compact(kernel) ? Metric::maximum : Metric::manhattan;
    }
    return kernel;
  }
  throw std::invalid_argument("unknown kernel " + std::string(name));
}

Kernel squared(Kernel kernel) {
  kernel.outer *= 2;
  kernel.log_constant *= 2;
  return kernel;
}

bool is_compact(const Kernel& kernel) {
  return kernel.family == Family::power || kernel.family == Family::cosine;
}

bool is_uniform(const Kernel& kernel) { return kernel.outer == 0; }

bool is_function_of_square(const Kernel& kernel) {
  return kernel.metric == Metric::euclidean && kernel.variant == Variant::plain &&
         kernel.inner == 2 && kernel.outer > 0 && kernel.family != Family::cosine;
}

bool has_kink(const Kernel& kernel) {
  return kernel.inner % 2 == 1 || kernel.variant == Variant::tail;
}

double depth_at(const Kernel& kernel, double distance_squared) {
  return kernel.outer *
         (kernel.family == Family::gaussian ? distance_squared / 2 : std::sqrt(distance_squared));
}

double distance_squared_at(const Kernel& kernel, double depth) {
  return kernel.family == Family::gaussian ? 2 * depth / kernel.outer
                                           : square(depth / kernel.outer);
}

double least_weight(const Kernel& kernel, double distance_squared, size_t dims) {
  if (!is_compact(kernel)) return std::exp(-depth_at(kernel, distance_squared));
  if (distance_squared >= 1) return 0;
  // The base of every compact kernel is at least the triangle 1 - r.
  const double base = 1 - std::sqrt(distance_squared);
  const size_t factors = kernel.outer * (kernel.metric == Metric::maximum ? dims : 1);
  double weight = 1;
  for (size_t k = 0; k < factors; ++k) weight *= base;
  return weight;
}

}  // namespace kernfit

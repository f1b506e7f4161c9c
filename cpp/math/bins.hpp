#pragma once

#include "base/buffer.hpp"

namespace kernfit {

/// Equal bins over a range; what lies outside goes to the first or the last.
class Bins {
 public:
  Bins(double low, double high, size_t count)
      : low_(low), scale_(real(count - 1) / (high - low)), last_(real(count - 1)) {
    if (!(scale_ > 0 && scale_ < kInfinity)) low_ = scale_ = 0;
  }
  [[nodiscard]] Row of(double x) const {
    const double place = (x - low_) * scale_;
    const double above = place > 0 ? place : 0;
    return static_cast<Row>(static_cast<std::int32_t>(above < last_ ? above : last_));
  }

 private:
  double low_, scale_, last_;
};

}  // namespace kernfit

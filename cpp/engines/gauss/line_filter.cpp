#include "engines/gauss/line_filter.hpp"

#include "simd/dispatch.hpp"

namespace kernfit::gauss {
namespace {

using simd::kCellPowers;
using simd::kMaxWindowWidth;
using simd::kStage;

Volume spread_cells(const Volume& powers, size_t cells, size_t columns, const Design& design,
                    Team& team) {
  constexpr size_t kPiece = 1024;
  const size_t width = design.shape().width;
  Volume line(1, {cells + width - 1}, columns, team);
  const size_t pieces = ceil_div(cells + width - 1, kPiece);
  team.for_ranges(pieces * columns, 1, 30 * kPiece, [&](size_t item, size_t) {
    const size_t c = item / pieces;
    const size_t first = item % pieces * kPiece;
    const size_t count = std::min(kPiece, cells + width - 1 - first);
    std::array<double, kPiece + kMaxWindowWidth> moments{};
    std::array<double, kPiece> out{};
    std::array<double, kMaxWindowWidth> taps{};
    for (size_t power = 0; power < kCellPowers; ++power) {
      for (size_t i = 0; i + 1 < count + width; ++i) {
        const size_t cell = first + i + 1 - width;  // wraps around before the first cell
        moments[i] =
            cell < cells ? powers.column(0)[(cell * columns + c) * kCellPowers + power] : 0;
      }
      const double* window = design.spreading() + power * kMaxWindowWidth;
      std::reverse_copy(window, window + width, taps.begin());
      simd::loops().convolve(moments.data(), 1, taps.data(), width, count, out.data());
      for (size_t i = 0; i < count; ++i) line.column(c)[first + i] += out[i];
    }
  });
  return line;
}

}  // namespace

Volume filter_line(const Volume& powers, size_t cells, size_t columns, const Design& design,
                   const Terms& terms, Team& team) {
  Volume line = spread_cells(powers, cells, columns, design, team);
  line.convolve(line, 0, design.filter(), false, team);

  const size_t rows = terms.first_row(columns);
  Volume polynomials(1, {cells * rows * kCellPowers}, 1, team);
  team.for_ranges(cells, kStage, 30 * real(rows), [&](size_t begin, size_t end) {
    std::array<double, kStage> out{};
    for (size_t c = 0; c < columns; ++c) {
      for (size_t k = 0; k < terms.size(c) * kCellPowers; ++k) {
        simd::loops().convolve(line.column(c) + begin, 1, design.gathering() + k * kMaxWindowWidth,
                               design.shape().width, end - begin, out.data());
        double* table =
            polynomials.column(0) + (begin * rows + terms.first_row(c)) * kCellPowers + k;
        for (size_t i = 0; i < end - begin; ++i) table[i * rows * kCellPowers] = out[i];
      }
    }
  });
  return polynomials;
}

}  // namespace kernfit::gauss

#include "sum/nonzero.hpp"

#include "math/reduce.hpp"
#include "sum/search.hpp"

namespace kernfit {
namespace {

constexpr size_t kSample = 256;
constexpr size_t kGrain = size_t{1} << 16U;
/// Relative errors this many times the weights' are not the ordinary ones of a sparse window.
constexpr double kShortfall = 30;
/// The most doubles that wait between the tree and the lattices.
constexpr size_t kMostKept = size_t{1} << 23U;

/// 1 or 0, found without a branch.
size_t has_value(const Sources& sources, size_t row) {
  const double* values = sources.values + row * sources.n_values;
  size_t found = 0;
  for (size_t c = 0; c < sources.n_values; ++c) found |= static_cast<size_t>(values[c] != 0);
  return found;
}

std::vector<Row> rows_with_values(const Sources& sources, Team& team) {
  std::vector<std::vector<Row>> found(ceil_div(sources.size(), kGrain));
  team.for_ranges(sources.size(), kGrain, 2, [&](size_t begin, size_t end) {
    Buffer<Row> rows(end - begin);
    size_t count = 0;
    for (size_t row = begin; row < end; ++row) {
      rows[count] = static_cast<Row>(row);
      count += has_value(sources, row);
    }
    found[begin / kGrain].assign(rows.data(), rows.data() + count);
  });
  return joined(found);
}

/// The value columns of some queries. Each has its floor, its moments, and their errors.
class Kept {
 public:
  static size_t size_each(const Terms& terms, size_t n_values) {
    return n_values * (1 + 2 * terms.size(1));
  }

  Kept(std::span<const Row> ids, size_t n_queries, size_t each)
      : each_(each), slots_(n_queries), numbers_(ids.size() * each) {
    for (size_t k = 0; k < ids.size(); ++k) slots_[ids[k]] = static_cast<Row>(k);
  }

  void keep(Block& block) {
    for (size_t lane = 0; lane < block.count; ++lane) {
      double* next = &numbers_[slots_[block.ids[lane]] * each_];
      for (size_t c = 1; c < block.columns; ++c) {
        *next++ = block.floors(c)[lane];
        for (size_t term = 0; term < block.terms.size(c); ++term) {
          *next++ = block.sums(c)[term * block.stride + lane];
          *next++ = block.errors(c)[lane] * block.growth[term];
        }
      }
    }
  }

  /// The block's growth stays that of its weights, so each error has to cover the worst moment.
  void put_into(Block& block) const {
    for (size_t lane = 0; lane < block.count; ++lane) {
      const double* next = &numbers_[slots_[block.ids[lane]] * each_];
      for (size_t c = 1; c < block.columns; ++c) {
        block.floors(c)[lane] = *next++;
        double worst = 0;
        for (size_t term = 0; term < block.terms.size(c); ++term) {
          block.sums(c)[term * block.stride + lane] = *next++;
          const double error = *next++;
          if (!(error <= worst * block.growth[term])) worst = error / block.growth[term];
        }
        block.errors(c)[lane] = worst;
      }
    }
  }

 private:
  size_t each_;
  Buffer<Row> slots_;
  Buffer<double> numbers_;
};

}  // namespace

double NonzeroRows::share(const Sources& sources) {
  const size_t count = std::min(kSample, sources.size());
  const auto one = [&](size_t k) {
    return real(has_value(sources, sampled_row(k, count, sources.size())));
  };
  return sum_of(count, one) / real(count);
}

std::vector<Row> NonzeroRows::short_of_values(const LatticeSum& on_lattices,
                                              std::span<const Row> ids) {
  return on_lattices(ids, [](Block& block) {
    for (size_t lane = 0; lane < block.count; ++lane) {
      const double usual = kShortfall * block.errors(0)[lane] / block.floors(0)[lane];
      bool is_short = false;
      for (size_t c = 1; c < block.columns; ++c)
        is_short = is_short || block.errors(c)[lane] > usual * block.floors(c)[lane];
      if (is_short) block.missed.push_back(block.ids[lane]);
    }
  });
}

NonzeroRows::NonzeroRows(const Sources& sources, const Request& request, double total_weight,
                         Team& team)
    : request_(request),
      points_(
          tree_of(sources.as_queries(), rows_with_values(sources, team), sources.bandwidth, team),
          sources, request.terms.order(), team) {
  const double* mass = points_.mass(points_.tree().root());
  for (size_t c = 0; c < sources.columns(); ++c)
    underflow_.push_back(underflow_of(c == 0 ? total_weight : mass[c]));
}

std::vector<Row> NonzeroRows::sum(const LatticeSum& on_lattices, const Queries& queries,
                                  std::span<const Row> ids, const Take& take, Team& team) const {
  const size_t each = Kept::size_each(request_.terms, points_.sources().n_values);
  const size_t step = ceil_div(kMostKept, each);
  std::vector<std::vector<Row>> missed;
  for (size_t first = 0; first < ids.size(); first += step) {
    const std::span<const Row> some = ids.subspan(first, std::min(step, ids.size() - first));
    Kept kept(some, queries.size, each);
    const Consumer keeper{.take = [&](Block& block) { kept.keep(block); },
                          .leeway = {.passes_lone_queries = false}};
    search_tree(points_, {}, request_, queries, some, keeper, team);
    missed.push_back(on_lattices(some, [&](Block& block) {
      kept.put_into(block);
      block.underflow = underflow_;
      take(block);
    }));
  }
  return joined(missed);
}

}  // namespace kernfit

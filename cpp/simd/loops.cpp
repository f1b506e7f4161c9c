#include "simd/loops.hpp"

#include "simd/arrays.hpp"
#include "simd/lattice.hpp"
#include "simd/locate.hpp"
#include "simd/powers.hpp"
#include "simd/proxies.hpp"
#include "simd/running.hpp"
#include "simd/solve.hpp"
#include "simd/stamp.hpp"
#include "simd/tile.hpp"

namespace kernfit::simd {

extern const Loops KERNFIT_LOOPS;
constinit const Loops KERNFIT_LOOPS = {
    .name = kName,
    .width = kWidth,
    .has_fma = kHasFma,
    .boxes_in_reach = boxes_in_reach,
    .queries_in_reach = queries_in_reach,
    .least_gap = least_gap,
    .stage = stage,
    .flush = flush,
    .weigh = weigh,
    .add_to_proxies = add_to_proxies,
    .place_cut = place_cut,
    .add_piece = add_piece,
    .locate = locate,
    .locate_by_combs = locate_by_combs,
    .stamp = stamp,
    .spread = spread,
    .gather = gather,
    .add_powers = add_powers,
    .evaluate_powers = evaluate_powers,
    .look_up_bounds = look_up_bounds,
    .convolve = convolve,
    .solve = solve,
    .quadratic_form = quadratic_form,
    .log = take_logs,
    .depths_to_weights = depths_to_weights,
    .find_outside = find_outside,
    .find_misses = find_misses,
    .copy_and_bound = copy_and_bound,
};

}  // namespace kernfit::simd

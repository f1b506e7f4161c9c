#pragma once

#include <string>
#include <vector>

#include "simd/loops.hpp"

namespace kernfit::simd {

/// The loops of the widest instruction set that this CPU has, unless a test forced another.
const Loops& loops();

std::vector<std::string> instruction_sets();
/// "" goes back to the widest.
void force_instruction_set(const std::string& name);

}  // namespace kernfit::simd

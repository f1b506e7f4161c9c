#include "simd/dispatch.hpp"

#include <atomic>
#include <stdexcept>
#include <xsimd/xsimd.hpp>

namespace kernfit::simd {

extern const Loops baseline_loops;
#ifdef KERNFIT_X86
extern const Loops avx2_loops;
extern const Loops avx512_loops;
#endif

namespace {

const std::vector<const Loops*>& usable() {
  static const auto tables = [] {
    std::vector<const Loops*> found{&baseline_loops};
#ifdef KERNFIT_X86
    const auto cpu = xsimd::available_architectures();
    if (cpu.fma3_avx2 != 0) found.push_back(&avx2_loops);
    // The first CPUs with AVX-512 BW also have every other subset that the build enables.
    if (cpu.avx512bw != 0 && cpu.avx512dq != 0) found.push_back(&avx512_loops);
#endif
    return found;
  }();
  return tables;
}

std::atomic<const Loops*> forced = nullptr;

}  // namespace

const Loops& loops() {
  const Loops* table = forced.load(std::memory_order_relaxed);
  return *(table != nullptr ? table : usable().back());
}

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const Loops* table : usable()) names.emplace_back(table->name);
  return names;
}

void force_instruction_set(const std::string& name) {
  const Loops* chosen = nullptr;
  for (const Loops* table : usable()) {
    if (name == table->name) chosen = table;
  }
  if (chosen == nullptr && !name.empty()) {
    throw std::invalid_argument("this CPU has no instruction set " + name);
  }
  forced = chosen;
}

}  // namespace kernfit::simd

#include "bindings/bindings.hpp"
#include "simd/dispatch.hpp"
#include "sum/plan.hpp"

// threadpoolctl finds these by name.
extern "C" {
PYBIND11_EXPORT int kernfit_thread_limit() { return static_cast<int>(kernfit::default_threads()); }
PYBIND11_EXPORT void kernfit_set_thread_limit(int limit) {
  kernfit::set_thread_limit(static_cast<size_t>(std::max(limit, 0)));
}
}

PYBIND11_MODULE(_core, module, pybind11::mod_gil_not_used()) {
  using namespace kernfit;
  bindings::register_inputs(module);
  bindings::register_results(module);

  module.attr("__version__") = KERNFIT_VERSION;
  module.def(
      "instruction_set", [] { return simd::loops().name; },
      "The SIMD instruction set in use: baseline, avx2, avx512 or neon.");
  module.def("exponents", [](size_t dims, size_t order) {
    const Terms terms(dims, order, order);
    std::vector<Exponents> exponents(terms.size());
    for (size_t term = 0; term < terms.size(); ++term) exponents[term] = terms.exponents(term);
    return exponents;
  });

  // For tests and benchmarks.
  module.attr("ENGINES") = pybind11::tuple(pybind11::cast(engine_names()));
  module.def("force_engine", &force_engine);
  module.def("last_engine", &last_engine);
  module.def("instruction_sets", &simd::instruction_sets);
  module.def("force_instruction_set", &simd::force_instruction_set);
}

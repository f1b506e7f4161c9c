#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>

#include "engines/request.hpp"

namespace kernfit::bindings {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

/// Core objects with the arrays that they borrow.
struct HeldSources {
  Sources sources;
  std::vector<py::object> arrays;
};
struct HeldQueries {
  Queries queries;
  size_t threads = 0;
  std::vector<py::object> arrays;
  size_t n_codes = 0;
  Buffer<double> own_points;
  std::vector<std::int32_t> own_codes;
};

inline void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

/// Calls `work(team)` without the GIL, which it takes back only to look for Ctrl-C.
template <class Work>
auto released(size_t threads, Work work) {
  const py::gil_scoped_release release;
  Team team(threads, [] {
    const py::gil_scoped_acquire acquire;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  });
  return work(team);
}

/// Refuses queries that do not fit the sources.
void require_match(const HeldSources& sources, const HeldQueries& queries);

void register_inputs(py::module_& module);
void register_results(py::module_& module);

}  // namespace kernfit::bindings

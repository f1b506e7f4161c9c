#include "bindings/bindings.hpp"
#include "fit/smoother_matrix.hpp"
#include "fit/sums.hpp"
#include "fit/variance.hpp"
#include "sum/neighbors.hpp"

namespace kernfit::bindings {
namespace {

/// A core object with the sources that it borrows from.
template <class Core>
struct Held {
  template <class... Arguments>
  explicit Held(HeldSources held, Arguments... arguments)
      : sources(std::move(held)), core(sources.sources, std::move(arguments)...) {}

  template <class Work>
  auto at(const HeldQueries& queries, Work work) const {
    require_match(sources, queries);
    return released(queries.threads, work);
  }

  HeldSources sources;
  Core core;
};

struct HeldVariance {
  HeldVariance(const Held<LocalFit>& held, Array<double> noise_array)
      : fit(held),
        noise(std::move(noise_array)),
        core(fit.core, noise.data(), static_cast<size_t>(noise.shape(1))) {}

  const Held<LocalFit>& fit;
  Array<double> noise;
  Variance core;
};

template <class T = double>
py::array_t<T> empty(const std::vector<size_t>& shape) {
  return py::array_t<T>(shape);
}

template <class T>
py::array_t<T> adopt(std::vector<T>&& data) {
  auto owner = std::make_unique<std::vector<T>>(std::move(data));
  const py::capsule capsule(owner.get(),
                            [](void* held) { delete static_cast<std::vector<T>*>(held); });
  const auto* kept = owner.release();
  return py::array_t<T>(py::ssize_t_cast(kept->size()), kept->data(), capsule);
}

auto make_sums(HeldSources held, size_t order, std::string_view variant, size_t axis,
               double log_factor, double rtol, double atol, bool is_reused) {
  Kernel& kernel = held.sources.kernel;
  require(held.sources.columns() > 0 && axis < held.sources.dims(),
          "sums need a column of values, and an axis in range");
  require(variant != "tail" || held.sources.dims() == 1, "tails need one column");
  if (variant == "slope") kernel.variant = Variant::slope;
  if (variant == "tail") kernel.variant = Variant::tail;
  kernel.axis = axis;
  return std::make_unique<Held<Sums>>(std::move(held), order, log_factor, rtol, atol, is_reused);
}

void register_sums(py::module_& module) {
  using Self = const Held<Sums>&;
  py::class_<Held<Sums>>(module, "Sums")
      .def(py::init(&make_sums))
      .def("plain",
           [](Self self, const HeldQueries& at, std::optional<double> atol) {
             auto out = empty({at.queries.size, self.core.columns()});
             self.at(at, [&, data = out.mutable_data()](Team& team) {
               self.core.plain(at.queries, atol, data, team);
             });
             return out;
           })
      .def("log",
           [](Self self, const HeldQueries& at) {
             auto out = empty({at.queries.size, self.core.columns()});
             self.at(at, [&, data = out.mutable_data()](Team& team) {
               self.core.log(at.queries, data, team);
             });
             return out;
           })
      .def("moments", [](Self self, const HeldQueries& at) {
        auto out = empty({at.queries.size, self.core.n_terms(), self.core.columns()});
        auto scale = empty({at.queries.size});
        self.at(at, [&, data = out.mutable_data(), log_scale = scale.mutable_data()](Team& team) {
          self.core.moments(at.queries, data, log_scale, team);
        });
        return py::make_tuple(out, scale);
      });
}

py::tuple fit_at(const Held<LocalFit>& self, const HeldQueries& at, bool details, bool slopes,
                 bool sensitivity, const HeldVariance* noise) {
  const size_t count = at.queries.size;
  const Sources& sources = self.core.sources();
  auto value = empty({count, sources.n_values});
  auto degree = empty<std::int8_t>({count});
  auto log_mass = empty({details ? count : 0});
  auto leverage = empty({details ? count : 0});
  auto slope = empty({slopes ? count : 0, sources.dims(), sources.n_values});
  auto change = empty({sensitivity ? count : 0, sources.dims(), sources.n_values});
  const auto wanted = [](py::array_t<double>& array) {
    return array.size() == 0 ? nullptr : array.mutable_data();
  };
  const FitOutput out{value.mutable_data(), degree.mutable_data(), wanted(log_mass),
                      wanted(leverage),     wanted(slope),         wanted(change)};
  auto variance = noise == nullptr ? empty({0}) : empty({count, noise->core.columns()});
  require(noise == nullptr || &noise->fit == &self, "the variance belongs to another fit");
  self.at(at, [&, data = wanted(variance)](Team& team) {
    if (noise == nullptr) return self.core.fit(at.queries, out, team);
    noise->core.compute(at.queries, 0, data, &out, team);
  });
  return py::make_tuple(value, degree, log_mass, leverage, slope, change, variance);
}

void register_fits(py::module_& module) {
  py::class_<Held<LocalFit>>(module, "LocalFit")
      .def(py::init([](HeldSources held, size_t degree, double ridge, std::optional<double> trim,
                       double rtol, std::vector<double> y_floor, bool is_reused) {
        return std::make_unique<Held<LocalFit>>(
            std::move(held), FitOptions{degree, ridge, trim, rtol, std::move(y_floor), is_reused});
      }))
      .def("fit", &fit_at)
      .def("weights", [](const Held<LocalFit>& self, const HeldQueries& at, size_t most_entries) {
        SparseRows rows = self.at(at, [&](Team& team) {
          return smoother_matrix(self.core, at.queries, most_entries, team);
        });
        return py::make_tuple(adopt(std::move(rows.entries)), adopt(std::move(rows.columns)),
                              adopt(std::move(rows.starts)));
      });

  py::class_<HeldVariance>(module, "Variance")
      .def(py::init([](const Held<LocalFit>& fit, const Array<double>& noise) {
             require(noise.ndim() == 2 && noise.size() > 0 &&
                         static_cast<size_t>(noise.shape(0)) == fit.core.sources().size(),
                     "noise needs a row per point");
             return std::make_unique<HeldVariance>(fit, noise);
           }),
           py::keep_alive<1, 2>())
      .def("at", [](const HeldVariance& self, const HeldQueries& at, size_t target) {
        auto out = empty({at.queries.size, self.core.columns()});
        self.fit.at(at, [&, data = out.mutable_data()](Team& team) {
          self.core.compute(at.queries, target, data, nullptr, team);
        });
        return out;
      });
}

}  // namespace

void register_results(py::module_& module) {
  register_sums(module);
  register_fits(module);
  py::class_<Held<Neighbors>>(module, "Neighbors")
      .def(py::init([](HeldSources held, size_t k) {
        return std::make_unique<Held<Neighbors>>(std::move(held), k);
      }))
      .def("stretch", [](const Held<Neighbors>& self, HeldQueries& at) {
        require(at.queries.dims == self.sources.sources.dims(),
                "the queries' columns are not the points'");
        at.queries.stretch_squared = released(
            at.threads, [&](Team& team) { return self.core.stretch_squared(at.queries, team); });
      });
}

}  // namespace kernfit::bindings

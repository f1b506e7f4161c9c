#include <utility>

#include "bindings/bindings.hpp"
#include "engines/reach.hpp"

namespace kernfit::bindings {
namespace {

/// The data of an optional array that has `rows` rows, which is kept alive in `arrays`.
template <class T>
const T* borrow(const std::optional<Array<T>>& array, size_t rows, py::ssize_t ndim,
                std::vector<py::object>& arrays) {
  if (!array) return nullptr;
  require(array->ndim() == ndim && static_cast<size_t>(array->shape(0)) == rows,
          "an array has the wrong shape");
  arrays.push_back(*array);
  return array->data();
}

size_t length(const py::array& array, py::ssize_t axis) {
  return static_cast<size_t>(array.shape(axis));
}

std::shared_ptr<Index> make_index(const Array<double>& points, size_t threads, bool copies) {
  require(points.ndim() == 2, "points must be a matrix");
  const auto release = [](const py::object* array) {
    const py::gil_scoped_acquire acquire;
    delete array;
  };
  const auto owner =
      copies ? nullptr : std::shared_ptr<const void>(new py::object(points), release);
  return released(threads, [&](Team& team) {
    return std::make_shared<Index>(points.data(), length(points, 0), length(points, 1), owner,
                                   team);
  });
}

HeldSources make_sources(std::shared_ptr<Index> index, const Array<double>& bandwidth,
                         std::string_view kernel, bool product,
                         const std::optional<Array<double>>& values,
                         const std::optional<Array<double>>& weights,
                         const std::optional<Array<double>>& stretch,
                         const std::optional<Array<std::int32_t>>& codes,
                         const std::vector<Array<double>>& tables) {
  HeldSources held;
  Sources& sources = held.sources;
  const size_t size = index->size();
  require(static_cast<size_t>(bandwidth.size()) == index->dims(),
          "one bandwidth per column is needed");
  sources.bandwidth.assign(bandwidth.data(), bandwidth.data() + bandwidth.size());
  for (const double h : sources.bandwidth) {
    require(h > 0 && h < kInfinity && 1 / h < kInfinity, "bandwidth must be positive and finite");
    const size_t axis = sources.inverse.size();
    require((index->high()[axis] - index->low()[axis]) / h <= 1e150,
            "the data span more than the limit of 1e150 bandwidths; drop placeholder values such "
            "as 1e300, or pass a larger bandwidth");
    sources.inverse.push_back(1 / h);
  }
  sources.kernel = make_kernel(kernel, product, index->dims());
  sources.index = std::move(index);
  sources.values = borrow(values, size, 2, held.arrays);
  sources.n_values = values ? length(*values, 1) : 0;
  sources.leads_with_weights = !values;
  sources.weights = borrow(weights, size, 1, held.arrays);
  sources.stretch = borrow(stretch, size, 1, held.arrays);
  sources.codes = borrow(codes, size, 2, held.arrays);
  require((codes ? length(*codes, 1) : 0) == tables.size(),
          "one table per categorical column is needed");
  for (const auto& table : tables) {
    sources.tables.push_back({borrow<double>(table, length(table, 0), 2, held.arrays),
                              length(table, 0), length(table, 1)});
  }
  return held;
}

HeldQueries at_rows(const Array<double>& points, const std::optional<Array<std::int32_t>>& codes,
                    size_t threads) {
  HeldQueries held{.threads = threads};
  Queries& queries = held.queries;
  queries.size = length(points, 0);
  queries.points = borrow<double>(points, queries.size, 2, held.arrays);
  queries.dims = length(points, 1);
  queries.codes = borrow(codes, queries.size, 2, held.arrays);
  held.n_codes = codes ? length(*codes, 1) : 0;
  return held;
}

HeldQueries at_own(const py::object& index_object, const std::optional<Array<std::int32_t>>& codes,
                   const std::optional<Array<std::int64_t>>& rows, bool leave_out, size_t threads) {
  const auto& index = index_object.cast<const Index&>();
  HeldQueries held{.threads = threads, .arrays = {index_object}};
  Queries& queries = held.queries;
  queries = {.size = index.size(),
             .dims = index.dims(),
             .points = index.row(0),
             .is_every_point = !rows,
             .leaves_out = leave_out};
  queries.codes = borrow(codes, index.size(), 2, held.arrays);
  held.n_codes = codes ? length(*codes, 1) : 0;
  if (!rows) return held;
  for (const std::int64_t row : std::span(rows->data(), static_cast<size_t>(rows->size()))) {
    require(row >= 0 && static_cast<size_t>(row) < index.size(), "a row is out of range");
    queries.own_rows.push_back(static_cast<Row>(row));
    if (codes)
      held.own_codes.insert(held.own_codes.end(), codes->data(row),
                            codes->data(row) + held.n_codes);
  }
  queries.size = queries.own_rows.size();
  if (queries.size > 0)
    queries.points = queries.rows(queries.own_rows.data(), 0, queries.size, held.own_points);
  queries.codes = held.own_codes.data();
  return held;
}

HeldQueries at_grid(const std::vector<Array<double>>& axes, size_t threads) {
  HeldQueries held{.queries = {.size = 1, .dims = axes.size()}, .threads = threads};
  for (const auto& axis : axes) {
    held.queries.axes.emplace_back(borrow<double>(axis, length(axis, 0), 1, held.arrays),
                                   length(axis, 0));
    held.queries.size *= length(axis, 0);
  }
  return held;
}

py::array read_only(const std::vector<size_t>& shape, const double* data, const py::object& owner) {
  py::array view = Array<double>(shape, data, owner);
  view.attr("setflags")(false);
  return view;
}

}  // namespace

void require_match(const HeldSources& sources, const HeldQueries& queries) {
  const auto& tables = sources.sources.tables;
  require(queries.queries.dims == sources.sources.dims() && queries.n_codes == tables.size(),
          "the queries' columns are not the points'");
  require(queries.queries.size < kMaxRows, "queries need fewer rows than the limit of 2^31");
  for (size_t i = 0; i < queries.queries.size * tables.size(); ++i) {
    require(queries.queries.codes[i] >= 0 &&
                std::cmp_less(queries.queries.codes[i], tables[i % tables.size()].query_levels),
            "a code is out of range");
  }
}

void register_inputs(py::module_& module) {
  py::class_<Index, std::shared_ptr<Index>>(module, "Index")
      .def(py::init(&make_index), py::arg("points"), py::arg("threads"), py::arg("copy") = true)
      .def("without_trees", [](const Index& index) { return std::make_shared<Index>(index); })
      .def_property_readonly("finite", &Index::is_finite)
      .def_property_readonly("points",
                             [](const py::object& self) {
                               const auto& index = self.cast<const Index&>();
                               return read_only({index.size(), index.dims()}, index.row(0), self);
                             })
      .def_property_readonly("low",
                             [](const Index& index) {
                               return Array<double>(py::ssize_t_cast(index.dims()),
                                                    index.low().data());
                             })
      .def_property_readonly("high", [](const Index& index) {
        return Array<double>(py::ssize_t_cast(index.dims()), index.high().data());
      });

  py::class_<HeldSources>(module, "Sources")
      .def(py::init(&make_sources))
      .def("share_in_reach", [](const HeldSources& held) {
        const Sources& sources = held.sources;
        return share_in_reach(sources, sources.as_queries(), 1e-9);
      });

  py::class_<HeldQueries>(module, "Queries")
      .def_static("rows", &at_rows)
      .def_static("own", &at_own)
      .def_static("grid", &at_grid);
}

}  // namespace kernfit::bindings

// What the binding's files share.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <span>

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast | py::detail::npy_api::NPY_ARRAY_ALIGNED_>;

template <class T>
std::span<const T> column(const Array<T>& array) {
  if (array.ndim() != 1) throw std::invalid_argument("array: needs one dimension");
  return {array.data(), std::size_t(array.size())};
}

template <class T, class Allocator>
py::array_t<T> to_array(std::vector<T, Allocator> values) {
  auto* owned = new std::vector<T, Allocator>(std::move(values));
  py::capsule owner(owned, [](void* dropped) { delete static_cast<decltype(owned)>(dropped); });
  return py::array_t<T>(py::ssize_t(owned->size()), owned->data(), owner);
}

void bind_trading(py::module_& module);
void bind_portfolios(py::module_& module);

// Converts whatever names its `fields` to plain Python values, and back.
#pragma once

#include "binding.hpp"
#include "engine.hpp"
#include "quotes.hpp"

namespace forven {

template <class T>
concept HasFields = requires(T& value) { value.fields([](const char*, auto&) {}); };
template <class T>
concept IsList = requires(T& value) { value.begin(); };

// As plain JSON values: a number that is not finite, and an exit's reason, are words.
template <class T>
py::object saved(T& value) {
  if constexpr (HasFields<T>) {
    py::dict fields;
    value.fields([&](const char* name, auto& field) { fields[name] = saved(field); });
    return fields;
  } else if constexpr (IsList<T>) {
    py::list items;
    for (auto& item : value) items.append(saved(item));
    return items;
  } else if constexpr (std::is_same_v<T, std::optional<Exit>>) {
    return value ? saved(*value) : py::none();
  } else if constexpr (std::is_same_v<T, Exit>) {
    return py::str(kExitNames[std::size_t(value)]);
  } else if constexpr (std::is_same_v<T, double>) {
    return std::isfinite(value) ? py::cast(value) : py::str(py::cast(value));
  } else {
    return py::cast(value);
  }
}

template <class T>
void load(T& value, const py::object& from) {
  if constexpr (HasFields<T>) {
    value.fields([&](const char* name, auto& field) { load(field, from[name]); });
  } else if constexpr (IsList<T>) {
    const py::list items(from);
    if constexpr (requires { value.resize(0); }) value.resize(std::min(items.size(), 2 * Engine::kMaxOpenOrders));
    if (items.size() != value.size()) throw std::invalid_argument("state: a list has the wrong length");
    for (std::size_t i = 0; i < value.size(); ++i) load(value[i], items[i]);
  } else if constexpr (std::is_same_v<T, std::optional<Exit>>) {
    if (from.is_none()) value.reset();
    else load(value.emplace(), from);
  } else if constexpr (std::is_same_v<T, Exit>) {
    const auto found = std::ranges::find(kExitNames, std::string(py::str(from)));
    if (found == kExitNames.end()) throw std::invalid_argument("state: names an unknown exit");
    value = Exit(found - kExitNames.begin());
  } else if constexpr (std::is_same_v<T, double>) {
    value = py::float_(from);
  } else {
    // Well inside each type, so that counting on from a damaged state cannot overflow.
    const double number = py::float_(from), most = std::is_same_v<T, std::int64_t> ? 4e15 : kMaxLots;
    if (!(std::abs(number) <= most)) throw std::invalid_argument("state: a count is out of range");
    value = T(number);
  }
}

}  // namespace forven

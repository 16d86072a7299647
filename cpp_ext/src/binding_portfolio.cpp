// The binding of the universe's evaluator and account. Tables are read where they lie, shaped (rows, members).
#include <mutex>

#include "binding.hpp"
#include "portfolio.hpp"

using namespace forven;

namespace {

template <class T>
const T* table(const Array<T>& array, std::size_t rows, std::size_t members) {
  if (array.ndim() != 2 || std::size_t(array.shape(0)) != rows || std::size_t(array.shape(1)) != members)
    throw std::invalid_argument("table: needs a value for each row and member");
  return array.data();
}

template <class T>
std::vector<const T*> tables_of(const std::vector<Array<T>>& arrays, std::size_t rows, std::size_t members) {
  std::vector<const T*> tables;
  for (const Array<T>& each : arrays) tables.push_back(table(each, rows, members));
  return tables;
}

std::vector<std::string_view> views(const std::vector<py::bytes>& programs) { return {programs.begin(), programs.end()}; }

template <class T>
py::array_t<T> zeros(std::vector<std::size_t> shape) {
  return py::module_::import("numpy").attr("zeros")(shape, py::dtype::of<T>());
}

// Each slot's value in one program, on every row. NaN where it leaves the slot out.
std::vector<py::array_t<double>> panel_values(const py::bytes& program, const std::vector<int>& slots, const std::vector<std::uint64_t>& given,
                                              const Array<std::int32_t>& groups, const Array<double>& status,
                                              const std::vector<Array<double>>& tables) {
  if (!std::ranges::all_of(slots, [](int slot) { return slot >= 0 && slot < kSlots; })) throw std::invalid_argument("slots: unknown");
  PanelEvaluator<double> evaluator(views({program}), slots, given, column(groups));
  const std::size_t members = evaluator.members(), rows = status.ndim() ? std::size_t(status.shape(0)) : 0;
  const double* statuses = table(status, rows, members);
  const auto inputs = tables_of(tables, rows, members);
  std::vector<py::array_t<double>> values;
  std::vector<double*> into;
  for (std::size_t i = 0; i < slots.size(); ++i) into.push_back(values.emplace_back(std::vector{rows, members}).mutable_data());
  {
    const py::gil_scoped_release released;
    evaluator.advance(rows, statuses, inputs, [&](std::size_t, std::size_t first, std::size_t count) {
      for (std::size_t slot = 0; slot < slots.size(); ++slot)
        for (std::size_t row = 0; row < count; ++row) {
          double* out = into[slot] + (first + row) * members;
          if (const double* found = evaluator.row(0, slot, row)) std::copy_n(found, members, out);
          else std::fill_n(out, members, kUnknown);
        }
    });
  }
  return values;
}

// Lets any thread call a portfolio, with the GIL released while it runs.
template <class T>
struct SharedPortfolio : Portfolio<T> {
  using Portfolio<T>::Portfolio;
  std::unique_lock<std::mutex> lock() {
    const py::gil_scoped_release released;
    return std::unique_lock(mutex);
  }
  std::mutex mutex;
};

template <class T>
py::tuple advance(SharedPortfolio<T>& self, const std::vector<Array<T>>& moves, const Array<double>& years, const Array<bool>& marked,
                  const std::vector<Array<T>>& tables, bool finish) {
  const std::size_t rows = column(years).size(), members = self.members();
  if (column(marked).size() != rows) throw std::invalid_argument("marked: needs a value for each row");
  if (moves.size() != 3 && moves.size() != 5) throw std::invalid_argument("moves: need three tables, or five with funding");
  auto found = tables_of(moves, rows, members);
  found.resize(5);
  const auto inputs = tables_of(tables, rows, members);
  const std::size_t count = std::size_t(std::ranges::count(column(marked), true)), detailed = self.ledger ? rows : 0;
  auto marks = zeros<double>({self.kMarkFields, self.accounts.size(), count});
  auto weights = zeros<float>({detailed, members}), traded = zeros<float>({detailed, members});
  const Results results{marks.mutable_data(), count, weights.mutable_data(), traded.mutable_data()};
  {
    const py::gil_scoped_release released;
    const std::scoped_lock lock(self.mutex);
    self.advance({rows, {found[0], found[1], found[2], found[3], found[4], 0}, years.data(), marked.data(), inputs}, finish, results);
  }
  return py::make_tuple(marks, weights, traded);
}

template <class T>
auto bind_portfolio(py::module_& module, const char* name) {
  return py::class_<SharedPortfolio<T>>(module, name, py::is_final())
      .def(py::init([](const std::vector<py::bytes>& programs, const std::vector<std::uint64_t>& given, const Array<std::int32_t>& groups,
                       const Array<T>& costs, bool keep_ledger) {
        return std::make_unique<SharedPortfolio<T>>(views(programs), given, column(groups), column(costs), keep_ledger && std::is_same_v<T, double>);
      }))
      .def("advance", advance<T>)
      .def("restart", [](SharedPortfolio<T>& self) {
        const auto lock = self.lock();
        self.restart();
      });
}

}  // namespace

void bind_portfolios(py::module_& module) {
  PYBIND11_NUMPY_DTYPE(MemberTrip, entry_row, exit_row, entry_value, net_return, member, side, reason);
  PYBIND11_NUMPY_DTYPE(MemberTotals, contribution, traded, costs, funding, upkeep);
  PYBIND11_NUMPY_DTYPE(MemberBar, row, member, before, after, enters);
  module.attr("MEMBER_BAR") = py::dtype::of<MemberBar>();

  module.def("slot_hash", [](const py::bytes& bytes, int slot) {
    Program program;
    program.read(bytes);
    if (slot < 0 || slot >= kSlots || !program.slot(slot)) throw std::invalid_argument("program: stores nothing in that slot");
    return program.slot(slot)->hash;
  });
  module.def("panel_values", panel_values);
  module.def("share_account", [](const Array<MemberBar>& bars, const Array<double>& listed, std::uint16_t members) {
    std::vector<double> stakes, equity = share_account(column(bars), column(listed), members, stakes);
    return py::make_tuple(to_array(std::move(equity)), to_array(std::move(stakes)));
  });

  using Exact = SharedPortfolio<double>;
  bind_portfolio<float>(module, "SinglePrecisionPortfolio");
  bind_portfolio<double>(module, "Portfolio")
      .def("take_ledger",
           [](Exact& self) {
             const auto lock = self.lock();
             if (!self.ledger) throw std::invalid_argument("ledger: is not kept");
             return py::make_tuple(to_array(self.ledger->totals), to_array(std::exchange(self.ledger->trips, {})));
           })
      .def("weights", [](Exact& self) {
        const auto lock = self.lock();
        const WeightAccount<double>& account = self.accounts.at(0);
        std::vector<double> held, due;
        for (std::size_t i = 0; i < self.members(); ++i) {
          held.push_back(account.equity > 0 ? account.held[i] / account.equity : 0);
          due.push_back(account.due[i] * account.due_scale);
        }
        return py::make_tuple(to_array(std::move(held)), to_array(std::move(due)));
      });
}

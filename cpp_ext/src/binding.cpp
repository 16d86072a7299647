// Converts between Python and the kernel, which knows nothing of Python.
#include "binding.hpp"

#include <bit>
#include <mutex>

#include "interrupt.hpp"
#include "quotes.hpp"
#include "simulator.hpp"
#include "stream.hpp"

using namespace forven;
using namespace py::literals;

namespace {

Terms terms_of(const Array<double>& funding, bool binary, std::optional<std::pair<std::size_t, double>> resolution) {
  if (funding.ndim() != 2 || funding.shape(1) != 3) throw std::invalid_argument("funding: needs three columns");
  Terms terms{{}, binary};
  for (const double *row = funding.data(), *end = row + funding.size(); row < end; row += 3) terms.funding.push_back({row[0], row[1], row[2]});
  if (resolution) std::tie(terms.resolves_at, terms.outcome) = *resolution;
  return terms;
}

// Lets any thread call a simulator, with the GIL released.
class Shared {
 public:
  Shared(const Array<std::int64_t>& stamps, const Array<double>& open, const Array<double>& high, const Array<double>& low,
         const Array<double>& close, double days_per_year, std::size_t cache_bytes, const Terms& terms)
      : simulator_(Tape(column(stamps), column(open), column(high), column(low), column(close), terms), days_per_year, cache_bytes) {}

  template <class Work>
  auto with(Work&& work) {
    const py::gil_scoped_release released;
    const std::scoped_lock lock(mutex_);
    return work(simulator_);
  }

  std::vector<py::array> adopted;  // which the simulator reads

 private:
  Simulator simulator_;
  std::mutex mutex_;
};

py::tuple score(Shared& self, const std::vector<py::bytes>& programs, std::size_t start, std::size_t stop,
                std::array<double, 3> costs, bool keep_days, bool pessimistic) {
  const std::vector<std::string_view> views(programs.begin(), programs.end());
  std::vector<double> skill;
  std::vector<Score> scores = self.with([&](Simulator& simulator) {
    simulator.cover(start, stop, std::bit_cast<Costs>(costs), pessimistic);
    return simulator.score(views, keep_days ? &skill : nullptr);
  });
  return py::make_tuple(to_array(std::move(scores)), to_array(std::move(skill)));
}

py::dict run(Shared& self, const py::bytes& program, std::size_t start, std::size_t stop, std::array<double, 3> costs, bool skip,
             bool pessimistic) {
  const std::string_view view = program;
  Statement statement = self.with([&](Simulator& simulator) {
    simulator.cover(start, stop, std::bit_cast<Costs>(costs), pessimistic);
    return simulator.run(view, skip);
  });
  return py::dict("score"_a = to_array(std::vector{statement.score}), "trades"_a = to_array(std::move(statement.trades)),
                  "equity"_a = to_array(std::move(statement.equity)), "held"_a = to_array(std::move(statement.held)),
                  "fees"_a = statement.fees, "slippage"_a = statement.slippage, "funding"_a = statement.funding,
                  "days"_a = to_array(std::move(statement.days)), "returns"_a = to_array(std::move(statement.returns)),
                  "skill"_a = to_array(std::move(statement.skill)), "market"_a = to_array(std::move(statement.market)));
}

py::array feed(Stream& self, const Array<double>& rows) {
  if (rows.ndim() != 2 || std::size_t(rows.shape(1)) != self.inputs())
    throw std::invalid_argument("rows: need one column for each input");
  return to_array(self.feed({rows.data(), std::size_t(rows.size())})).reshape({rows.shape(0), py::ssize_t(kSlots)});
}

py::handle interrupt_check;  // never released, since a thread may call it while Python exits

// Python runs a signal's handler, such as Ctrl-C's, only when asked.
void ask_python() {
  const py::gil_scoped_acquire acquired;
  if (PyErr_CheckSignals()) throw py::error_already_set();
  if (interrupt_check) interrupt_check();
}

}  // namespace

PYBIND11_MODULE(_kernel, module) {
  PYBIND11_NUMPY_DTYPE(Score, total_return, sharpe, skill_sharpe, cost_sharpe, daily_drawdown, time_in_market,
                       mean_bars_held, long_share, trend_share, trades, behaviour);
  PYBIND11_NUMPY_DTYPE(Trade, entry_bar, exit_bar, entry_price, exit_price, quantity, net_return, fees, slippage, funding, stop,
                       target, hedge_quantity, side, reason);

  py::list table;
  for (const Operation& each : operations()) table.append(py::make_tuple(each.name, each.inputs, each.max_window, each.stateless));
  module.attr("OPERATIONS") = table;
  module.attr("SLOTS") = kSlotNames;
  module.attr("EXIT_REASONS") = kExitNames;
  module.attr("MAX_INSTRUCTIONS") = kMaxInstructions;
  module.attr("MAX_DEPTH") = kMaxDepth;
  module.attr("MAX_SIZE") = kMaxSize;
  module.attr("MAX_LOTS") = kMaxLots;
  module.attr("SCORE") = py::dtype::of<Score>();

  module.def("allow_vectors", [](bool allowed) { return (vectors_allowed = allowed) && has_vectors(); });
  check_interrupt = ask_python;
  module.def("set_interrupt_check", [](py::function check) { interrupt_check = check.release(); });
  module.def("cost", [](const py::bytes& bytes) {
    Program program;
    program.read(bytes);
    return program.cost();
  });
  module.def("apply", [](std::size_t code, std::array<double, kMaxInputs> inputs) {
    if (code >= operations().size() || !operations()[code].stateless) throw std::invalid_argument("apply: needs a stateless operation");
    return operations()[code].start(0)->step(inputs);
  });

  py::class_<Terms>(module, "Terms").def(py::init(&terms_of));

  py::class_<Shared>(module, "Simulator")
      .def(py::init<const Array<std::int64_t>&, const Array<double>&, const Array<double>&, const Array<double>&,
                    const Array<double>&, double, std::size_t, const Terms&>(),
           "stamps"_a, "open"_a, "high"_a, "low"_a, "close"_a, "days_per_year"_a, "cache_bytes"_a, "terms"_a = Terms{})
      .def("provide_leg",
           [](Shared& self, double key, const Array<double>& open, const Array<double>& close, const Terms& terms) {
             Leg leg(column(open), column(close), terms);
             self.with([&](Simulator& simulator) { simulator.provide_leg(key, std::move(leg)); });
           })
      .def("provide",
           [](Shared& self, double key, const Array<double>& values) {
             self.with([key, view = column(values)](Simulator& simulator) { simulator.provide(key, view); });
           })
      .def("withdraw", [](Shared& self, double key) { self.with([&](Simulator& simulator) { simulator.evaluator().withdraw(key); }); })
      .def("tabulate",
           [](Shared& self, const std::vector<py::bytes>& programs, std::size_t max_bytes) {
             const std::vector<std::string_view> views(programs.begin(), programs.end());
             Table table = self.with([&](Simulator& simulator) { return simulator.evaluator().tabulate(views, max_bytes); });
             return py::make_tuple(to_array(std::move(table.keys)), to_array(std::move(table.rows)));
           })
      .def("adopt",
           [](Shared& self, const Array<std::uint64_t>& keys, const Array<Word>& rows) {
             self.adopted.push_back(rows);
             self.with([keys = column(keys), rows = column(rows)](Simulator& simulator) { simulator.evaluator().adopt(keys, rows); });
           })
      .def("score", score)
      .def("run", run)
      .def("values", [](Shared& self, const py::bytes& program, int slot, bool as_bits) {
        const std::string_view view = program;
        return to_array(self.with([&](Simulator& simulator) { return simulator.values(view, slot, as_bits); }));
      });

  py::class_<Stream>(module, "Stream")
      .def(py::init([](const py::bytes& program, const std::vector<double>& keys) { return Stream(program, keys); }))
      .def("feed", feed);

  bind_trading(module);
  bind_portfolios(module);
}

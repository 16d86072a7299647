// Converts between Python and the Engine and Trader. Calls are short and keep the GIL, which is their only lock.
#include <bit>

#include "binding_state.hpp"
#include "trader.hpp"

using namespace forven;

namespace {

py::tuple row(const Verdict& verdict) { return py::make_tuple(int(verdict.check), verdict.value, verdict.limit); }

template <class T>
py::list take(std::vector<T>& items, auto&& convert) {
  py::list rows;
  for (const T& item : std::exchange(items, {})) rows.append(convert(item));
  return rows;
}

using Pair = std::pair<double, double>;
using HedgeColumns = std::optional<std::tuple<Array<double>, Array<double>, Terms>>;

std::optional<Touchline> line(std::optional<Pair> quote) {
  return quote ? std::optional(Touchline{quote->first, quote->second}) : std::nullopt;
}

// Keeps the arrays that a Stretch looks into.
struct HeldStretch {
  HeldStretch(Array<std::int64_t> stamps, Array<double> open, Array<double> high, Array<double> low, Array<double> close,
              Array<double> inputs, const Terms& terms, const HedgeColumns& hedge)
      : arrays{stamps, high, low, inputs},
        bars{column(stamps), column(high), column(low), column(inputs), Leg(column(open), column(close), terms), {}} {
    if (hedge) bars.hedge.emplace(column(std::get<0>(*hedge)), column(std::get<1>(*hedge)), std::get<2>(*hedge));
  }

  std::array<py::object, 4> arrays;
  Stretch bars;
};

void bind_engine(py::module_& module) {
  py::class_<Engine>(module, "Engine", py::is_final())
      .def(py::init([](double capital, std::array<double, 3> costs, std::array<double, 7> limits, std::array<bool, 2> binary) {
        return Engine(capital, std::bit_cast<Costs>(costs), std::bit_cast<Limits>(limits), binary);
      }))
      .def("submit",
           [](Engine& self, int side, double quantity, std::optional<double> price, std::optional<double> time) -> py::object {
             Order order = self.order(side, quantity, price, time);
             const Verdict verdict = self.submit(order);
             return verdict.passed() ? py::object(py::int_(order.id)) : row(verdict);
           })
      .def("amend",
           [](Engine& self, std::int64_t id, std::optional<double> quantity, std::optional<double> price, std::optional<double> time) {
             return row(self.amend(id, quantity, price, time));
           })
      .def("cancel", [](Engine& self, std::int64_t id) { self.cancel(id); })
      .def("check",
           [](Engine& self, const Array<double>& quantities, const Array<double>& prices) {
             return to_array(self.check_each(column(quantities), column(prices)));
           })
      .def("bar",
           [](Engine& self, double time, double seconds, double open, double high, double low, double close) {
             self.trade_bar(time, seconds, {open, high, low}, close);
           })
      .def("quote", [](Engine& self, double time, double bid, double ask) { self.quote(time, {bid, ask}); })
      .def("take_fills",
           [](Engine& self) {
             return take(self.fills, [](const Execution& e) { return py::make_tuple(e.time, e.leg, e.quantity, e.price, e.fee, e.order_id); });
           })
      .def("orders",
           [](Engine& self) {
             std::vector<Order> orders = self.orders();
             return saved(orders);
           })
      .def("holding",
           [](Engine& self, int leg) {
             const Holding& holding = self.holding(leg);
             return py::make_tuple(holding.quantity, holding.entry_price, holding.mark, holding.value());
           })
      .def("set_capital", [](Engine& self, double capital) { self.set_capital(capital); })
      .def("halt", [](Engine& self) { self.halt(); })
      .def("resume", [](Engine& self) { self.resume(); })
      .def("reset_drawdown", [](Engine& self) { self.reset_drawdown(); })
      .def_property_readonly("capital", [](Engine& self) { return self.capital(); })
      .def_property_readonly("equity", [](Engine& self) { return self.equity(); })
      .def_property_readonly("pnl", [](Engine& self) { return self.pnl(); })
      .def_property_readonly("fees", [](Engine& self) { return self.fees(); })
      .def_property_readonly("growth", [](Engine& self) { return self.growth(); })
      .def_property_readonly("drawdown", [](Engine& self) { return self.drawdown(); })
      .def_property_readonly("time", [](Engine& self) { return self.time(); })
      .def_property_readonly("halted", [](Engine& self) { return self.halted(); });
}

void bind_trader(py::module_& module) {
  py::class_<HeldStretch>(module, "Stretch", py::is_final())
      .def(py::init<Array<std::int64_t>, Array<double>, Array<double>, Array<double>, Array<double>, Array<double>, const Terms&,
                    const HedgeColumns&>());

  py::class_<Trader>(module, "Trader", py::is_final())
      .def(py::init([](const py::bytes& program, const std::vector<double>& keys, const Engine& engine, bool funded, double bar_seconds) {
        return std::make_unique<Trader>(program, keys, engine, funded, bar_seconds);
      }))
      .def("warm", [](Trader& self, const HeldStretch& held) { self.warm(held.bars); })
      .def("advance",
           [](Trader& self, const HeldStretch& held, std::size_t first, double scale) { return to_array(self.advance(held.bars, first, scale)); })
      .def("act",
           [](Trader& self, double time, Pair main, std::optional<Pair> hedge, double scale) { self.act(time, *line(main), line(hedge), scale); })
      .def("touch", [](Trader& self, double time, Pair main) { self.touch(time, *line(main)); })
      .def("flatten", [](Trader& self, double time, std::optional<Pair> main, std::optional<Pair> hedge) { self.flatten(time, line(main), line(hedge)); })
      .def("resume", [](Trader& self) { self.resume(); })
      .def("set_capital", [](Trader& self, double capital) { self.mirror().set_capital(capital); })
      .def("take_trades",
           [](Trader& self) {
             return take(self.mirror().trades, [](const ClosedTrade& t) {
               return py::make_tuple(t.side, t.entry_time, t.entry_price, t.exit_time, t.exit_price, t.reason, t.quantity, t.net_return, t.pnl);
             });
           })
      .def("take_withheld",
           [](Trader& self) {
             return take(self.mirror().withheld, [](const Withheld& w) { return py::make_tuple(w.time, w.quantity, w.price, w.scale, row(w.verdict)); });
           })
      .def("levels",
           [](Trader& self) {
             const Levels levels = self.levels();
             return py::make_tuple(levels.stop, levels.target, levels.bid, levels.ask, levels.lot);
           })
      .def("save", [](Trader& self) { return saved(self); })
      .def("load", [](Trader& self, const py::object& fields) { load(self, fields); })
      .def_property_readonly("engine", [](Trader& self) -> Engine& { return self.mirror().engine; })
      .def_property_readonly("capital", [](Trader& self) { return self.mirror().capital(); })
      .def_property_readonly("finished", [](Trader& self) { return self.finished(); });
}

}  // namespace

void bind_trading(py::module_& module) {
  PYBIND11_NUMPY_DTYPE(Mark, time, equity, net_return, pnl, exposure);
  module.attr("CHECKS") = kCheckNames;
  bind_engine(module);
  bind_trader(module);
}

#include "engine.hpp"

#include <stdexcept>

namespace forven {
namespace {

// So that rounding cannot refuse an order sized exactly to a limit, or to a position.
constexpr double kSlack = 1 + 1e-9;

double valid_capital(double capital) {
  if (!(capital > 0 && capital <= 1e15)) throw std::invalid_argument("capital: must be above 0, and at most 1e15");
  return capital;
}

double valid_time(double time) {
  if (!std::isfinite(time)) throw std::invalid_argument("time: must be a finite number of seconds");
  return time;
}

}  // namespace

Engine::Engine(double capital, Costs costs, Limits limits, std::array<bool, 2> binary)
    : costs_(costs), limits_(limits), capital_(valid_capital(capital)), cash_(capital), paid_in_(capital), shares_(capital),
      allowance_(limits.orders_per_minute) {
  for (int leg : {0, 1}) legs_[leg].binary = binary[leg];
  // Rule 15.
  if (binary[0] || binary[1]) limits_.max_notional = std::min(limits_.max_notional, 1.0);
}

double Engine::equity() const {
  double equity = cash_;
  for (const Holding& leg : legs_) equity += leg.quantity * (leg.mark - leg.funding);
  return equity;
}

double Engine::allowance(double time) const {
  return std::min(limits_.orders_per_minute, allowance_ + std::max(0.0, time - counted_at_) * limits_.orders_per_minute / 60);
}

bool Engine::only_reduces(const Order& order) const {
  return order.quantity + working_[order.side > 0] <= -order.side * legs_[0].quantity * kSlack;
}

Order Engine::order(int side, double quantity, std::optional<double> price, std::optional<double> time) const {
  const double mark = legs_[0].mark;
  Order order{0, side > 0 ? 1 : -1, 0, quantity, price.value_or(mark), valid_time(time.value_or(time_)), !price};
  order.marketable = order.side * (order.price - mark) >= 0;
  order.reduces = only_reduces(order);
  return order;
}

// Each comparison is written so that a NaN fails it.
Verdict Engine::check(const Order& order, double alongside) const {
  const Holding& leg = legs_[order.leg];
  if (halted_ && !order.reduces) return {Check::kKillSwitch};

  const double band = limits_.price_band * (leg.binary ? 1 : leg.reference);
  const bool near = (order.market && order.reduces) || std::abs(order.price - leg.reference) <= band;
  if (!(leg.reference > 0 && leg.possible(order.price) && near)) return {Check::kPriceSanity, order.price, leg.reference};

  if (!(order.quantity > 0 && order.quantity < kNever)) return {Check::kOrderSize, order.quantity, std::nan("")};
  if (!order.reduces) {
    const double funds = std::max(equity(), 0.0), unit = leg.unit(order.side, order.price), value = order.quantity * unit;
    const auto over = [&](double found, double multiple) { return !(found <= multiple * funds * kSlack); };
    if (over(value, limits_.max_order)) return {Check::kOrderSize, value, limits_.max_order * funds};

    // As if every open order on this side filled.
    const double held = order.side * leg.quantity;
    const double position = value + (order.leg ? 0 : working_value_[order.side > 0]) + (held > 0 ? leg.value() : held * unit);
    if (over(position, limits_.max_position)) return {Check::kPositionLimit, position, limits_.max_position * funds};

    const double gross = position + legs_[!order.leg].value() + alongside + working_value_[order.side < 0] + (order.leg ? working_value_[order.side > 0] : 0);
    if (over(gross, limits_.max_notional)) return {Check::kNotionalCap, gross, limits_.max_notional * funds};

    if (const double fall = drawdown(); !(fall <= limits_.max_drawdown)) return {Check::kDrawdown, fall, limits_.max_drawdown};
  }

  if (!(allowance(order.time) >= 1)) return {Check::kRateLimit, 0, limits_.orders_per_minute};
  if (orders_.size() >= kMaxOpenOrders && !order.market) return {Check::kRateLimit, double(orders_.size()), kMaxOpenOrders};
  if (orders_.size() >= 2 * kMaxOpenOrders) return {Check::kRateLimit, double(orders_.size()), 2 * kMaxOpenOrders};

  for (const Order& other : recent_) {
    if (other.quantity != order.quantity || other.side != order.side || other.leg != order.leg || other.market != order.market) continue;
    const double apart = std::abs(order.time - other.time);
    if ((order.market || other.price == order.price) && apart < limits_.duplicate_seconds)
      return {Check::kDuplicate, apart, limits_.duplicate_seconds};
  }
  return {};
}

std::vector<std::int8_t> Engine::check_each(std::span<const double> quantities, std::span<const double> prices) const {
  if (quantities.size() != prices.size()) throw std::invalid_argument("orders: need a price for each quantity");
  std::vector<std::int8_t> checks(prices.size());
  for (std::size_t i = 0; i < checks.size(); ++i)
    checks[i] = std::int8_t(check(order(quantities[i] > 0 ? 1 : -1, std::abs(quantities[i]), prices[i])).check);
  return checks;
}

void Engine::count(const Order& order) {
  allowance_ = allowance(order.time) - 1;
  counted_at_ = order.time;
  std::erase_if(recent_, [&](const Order& other) {
    return (order.id && other.id == order.id) || std::abs(order.time - other.time) >= limits_.duplicate_seconds;
  });
  if (recent_.size() >= kRemembered) recent_.erase(recent_.begin());
  recent_.push_back(order);
}

Verdict Engine::submit(Order& order) {
  const Verdict verdict = check(order);
  if (!verdict.passed()) return verdict;
  if (!order.id) order.id = ++last_id_;
  count(order);
  orders_.push_back(order);
  total_orders();
  return verdict;
}

Verdict Engine::amend(std::int64_t id, std::optional<double> quantity, std::optional<double> price, std::optional<double> time) {
  if (time) valid_time(*time);
  const auto found = find(id);
  const Order was = *found;
  const auto place = orders_.erase(found) - orders_.begin();
  total_orders();
  Order amended = order(was.side, quantity.value_or(was.quantity), price || was.market ? price : was.price, time);
  amended.id = id;
  const Verdict verdict = submit(amended);
  if (!verdict.passed()) {
    orders_.insert(orders_.begin() + place, was);
    total_orders();
  }
  return verdict;
}

void Engine::cancel(std::int64_t id) {
  orders_.erase(find(id));
  std::erase_if(recent_, [&](const Order& other) { return other.id == id; });
  total_orders();
}

std::vector<Order>::iterator Engine::find(std::int64_t id) {
  const auto found = std::ranges::find(orders_, id, &Order::id);
  if (found == orders_.end()) throw std::out_of_range("order: is not open");
  return found;
}

// Summed afresh, since a running total would drift from zero.
void Engine::total_orders() {
  working_ = working_value_ = {};
  for (const Order& order : orders_) {
    working_[order.side > 0] += order.quantity;
    working_value_[order.side > 0] += order.quantity * legs_[0].unit(order.side, order.price);
  }
}

void Engine::cancel_entries() {
  std::erase_if(orders_, [](const Order& order) { return !order.reduces; });
  total_orders();
}

void Engine::book(double time, int leg, double quantity, const Fill& fill, std::int64_t order_id) {
  Holding& holding = legs_[leg];
  const double before = holding.quantity, size = std::abs(quantity);
  const double after = std::abs(before + quantity) < 1e-12 * size ? 0 : before + quantity;
  if (before * after <= 0) holding.entry_price = after ? fill.price : 0;
  else if (before * quantity > 0) holding.entry_price = (before * holding.entry_price + quantity * fill.price) / after;
  holding.quantity = after;
  cash_ += size * fill.cash;
  fees_ += size * fill.fee;
  fills.push_back({time, leg, quantity, fill.price, size * fill.fee, order_id});
}

// `fill_of` gives an order's fill as yes or no shares, or nothing if it goes on resting.
void Engine::fill_orders(double time, const OnFill& on_fill, auto&& fill_of) {
  if (orders_.empty()) return;
  // `on_fill` may cancel orders, so those still open stay in `orders_` throughout.
  for (const Order& placed : std::vector(orders_)) {
    const auto found = std::ranges::find(orders_, placed.id, &Order::id);
    if (found == orders_.end()) continue;
    Order order = *found;
    const double closing = std::clamp(-order.side * legs_[0].quantity, 0.0, std::max(order.quantity, 0.0));
    if (order.reduces) order.quantity = found->quantity = closing;
    const bool no_shares = legs_[0].binary && order.side < 0, closes_no_shares = legs_[0].binary && order.side > 0;
    if (order.quantity > 0 && !fill_of(order, no_shares)) continue;
    orders_.erase(found);
    // In a binary market, the part that closes and the part that opens are different shares.
    const double first = legs_[0].binary ? closing : 0;
    for (const auto& [size, no] : {std::pair{first, closes_no_shares}, {order.quantity - first, no_shares}}) {
      if (!(size > 0)) continue;
      const Fill fill = *fill_of(order, no);
      book(time, 0, order.side * size, fill, order.id);
      if (on_fill) on_fill(order.side * size, fill);
    }
  }
  total_orders();
}

void Engine::fill_marketable(double time, Touchline line, Costs costs, double funding, const OnFill& on_fill) {
  fill_orders(time, on_fill, [&](const Order& order, bool no_shares) -> std::optional<Fill> {
    const double price = line(order.side);
    if (!order.market && !(order.marketable && order.side * (order.price - price) >= 0)) return {};
    return costs.in_market(legs_[0].binary).fill(order.side, price, no_shares, funding);
  });
  for (Order& order : orders_) order.marketable = false;
}

void Engine::fill_resting(double time, const Bar& bar, Costs costs, const Funding& funding, const OnFill& on_fill) {
  fill_orders(time, on_fill, [&](const Order& order, bool no_shares) -> std::optional<Fill> {
    if (!bar.trades_through(order.side, order.price)) return {};
    return costs.in_market(legs_[0].binary).fill(order.side, order.price, no_shares, funding.within(order.side));
  });
}

void Engine::trade_bar(double time, double seconds, const Bar& bar, double close) {
  validate(bar, close);
  const double end = valid_time(time + seconds), paid = legs_[0].funding;
  fill_marketable(time, {bar.open, bar.open}, costs_, paid);
  fill_resting(time, bar, costs_, {paid, 0, paid});
  mark(0, close, paid);
  end_bar(end);
}

void Engine::quote(double time, Touchline line, const OnFill& on_fill) {
  validate(0, line);
  time_ = valid_time(time);
  mark_quote(0, line);
  const double funding = legs_[0].funding;
  fill_marketable(time, line, costs_at_quote(), funding, on_fill);
  // A buy is traded through once the ask is below it, and a sale once the bid is above.
  fill_resting(time, {legs_[0].mark, line.bid, line.ask}, costs_at_quote(), {funding, 0, funding}, on_fill);
}

void Engine::mark(int leg, double price, double funding) {
  if (std::isnan(price)) return;
  legs_[leg].mark = legs_[leg].reference = price;
  legs_[leg].funding = funding;
}

void Engine::mark_quote(int leg, Touchline line) {
  legs_[leg].mark = line.bid / 2 + line.ask / 2;
  if (!legs_[leg].reference) legs_[leg].reference = legs_[leg].mark;
}

void Engine::end_bar(double time) {
  time_ = time;
  // Rule 8.
  if (!(equity() > 0)) {
    liquidate(time, {closing(0), closing(1)}, costs_);
    cash_ = 0;
  }
  peak_ = std::max(peak_, growth());
  if (!orders_.empty() && drawdown() > limits_.max_drawdown) cancel_entries();
}

void Engine::liquidate(double time, const std::array<Closing, 2>& last, Costs costs) {
  orders_.clear();
  total_orders();
  for (int leg : {0, 1})
    if (const double held = legs_[leg].quantity)
      book(time, leg, -held, last[leg].fill(costs.in_market(legs_[leg].binary), held > 0 ? -1 : 1, legs_[leg].binary && held < 0));
}

void Engine::set_capital(double capital) {
  capital_ = valid_capital(capital);
  const double before = equity();
  if (!(before > 0)) return;
  shares_ *= capital / before;
  cash_ += capital - before;
  paid_in_ += capital - before;
  // They were checked against limits that no longer hold.
  if (capital < before) cancel_entries();
}

void Engine::halt() {
  halted_ = true;
  cancel_entries();
}

void Engine::validate(int leg, Touchline line) const {
  if (!(legs_[leg].possible(line.bid) && legs_[leg].possible(line.ask) && line.bid <= line.ask))
    throw std::invalid_argument("quote: needs 0 < bid <= ask, both finite, and in a binary market below 1");
}

void Engine::validate(const Bar& bar, double close) const {
  if (!(legs_[0].possible(bar.low) && legs_[0].possible(bar.high) && bar.low <= bar.open && bar.low <= close && bar.open <= bar.high && close <= bar.high))
    throw std::invalid_argument("bars: prices must be positive, finite, and between the low and the high");
}

}  // namespace forven

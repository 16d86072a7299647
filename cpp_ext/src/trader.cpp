#include "trader.hpp"

#include "interrupt.hpp"

namespace forven {
namespace {

template <class... Cases>
struct Either : Cases... {
  using Cases::operator()...;
};

}  // namespace

Trader::Trader(std::string_view program, std::span<const double> keys, Engine engine, bool funded, double bar_seconds)
    : stream_(program, keys), mirror_(std::move(engine)), account_(open_account(funded)), bar_seconds_(bar_seconds) {}

Trader::Accounts Trader::open_account(bool funded) const {
  const Engine& engine = mirror_.engine;
  const bool binary = engine.holding(0).binary;
  if (stream_.has(kBid) || stream_.has(kAsk)) return QuotingAccount(engine.costs(), binary);
  if (stream_.has(kHedge)) return HedgedAccount(engine.costs(), {binary, engine.holding(1).binary});
  if (binary) return Account<Kind::kBinary>(engine.costs());
  if (funded) return Account<Kind::kFunded>(engine.costs());
  return Account<Kind::kPlain>(engine.costs());
}

Signal Trader::signal(int side) const {
  const bool up = may_enter(is(kLongEntry), is(kLongExit), is(kShortEntry)), down = may_enter(is(kShortEntry), is(kShortExit), is(kLongEntry));
  return {up - down, is(side > 0 ? kLongExit : kShortExit)};
}

Plan Trader::plan() const {
  return {number(kStopLoss, kNever), number(kTakeProfit, kNever), number(kTrailingStop, kNever), number(kMaxBars, kNever), number(kSize, 1)};
}

QuotePlan Trader::quote_plan() const {
  return {close_, number(kBid, kUnknown), number(kAsk, kUnknown), number(kSkew, 0), number(kLots, 1), number(kSize, 1), is(kLongExit), is(kShortExit)};
}

Funding Trader::funding(const Leg& leg, int which, std::size_t at) const {
  const Funding totals = leg.funding(at);
  return {totals.open + funding_shift_[which], totals.inside, totals.close + funding_shift_[which]};
}

LegBars Trader::leg_bars(const Stretch& bars, std::size_t at) const {
  const auto one = [&](const Leg& leg, int which) {
    const Funding totals = funding(leg, which, at);
    return LegBar{leg.open[at], totals.open, {leg.close[at], totals.close, leg.closing(at).outcome}};
  };
  return {one(bars.main, 0), bars.hedge ? one(*bars.hedge, 1) : LegBar{kUnknown, 0, {kUnknown, 0, kUnknown}}};
}

// All of it before any bar is traded, so that a bad one leaves nothing half done.
void Trader::validate(const Stretch& bars) const {
  const std::size_t count = bars.stamps.size();
  if (bars.high.size() != count || bars.low.size() != count || bars.main.size() != count || (bars.hedge && bars.hedge->size() != count) ||
      bars.inputs.size() != count * stream_.inputs())
    throw std::invalid_argument("bars: columns differ in length");
  if (std::holds_alternative<HedgedAccount>(account_) && !bars.hedge) throw std::invalid_argument("bars: the hedge's are missing");
  if (std::holds_alternative<Account<Kind::kPlain>>(account_) && bars.main.kind() == Kind::kFunded)
    throw std::invalid_argument("bars: have funding, which this market lacked at the start");
  for (std::size_t i = 0; i < count; ++i) {
    if (i && bars.stamps[i] <= bars.stamps[i - 1]) throw std::invalid_argument("bars: stamps must rise");
    mirror_.engine.validate({bars.main.open[i], bars.high[i], bars.low[i]}, bars.main.close[i]);
  }
}

void Trader::warm(const Stretch& bars) {
  validate(bars);
  const std::size_t count = bars.stamps.size();
  if (!count) return;
  for (std::size_t i = 0; i < count; ++i) {
    if (i % kChunk == kChunk - 1) count_work(kChunk * stream_.cost());
    stream_.step(bars.inputs.data() + i * stream_.inputs());
  }
  close_ = bars.main.close[count - 1];
  const LegBars last = leg_bars(bars, count - 1);
  if (bars_) {
    // Funding that has since been filled in further back must not be charged to a position open now.
    for (int leg : {0, 1}) funding_shift_[leg] += engine().holding(leg).funding - last[leg].closing.funding;
    return;
  }
  bars_ = std::int64_t(count);
  for (int leg : {0, 1}) engine().mark(leg, last[leg].closing.price, last[leg].closing.funding);
  engine().end_bar(double(bars.stamps[count - 1]) + bar_seconds_);
  if ((resolved_ = last[0].closing.resolves())) engine().halt();
}

void Trader::begin(double time, double scale) {
  if (!(scale >= 0 && scale <= 1)) throw std::invalid_argument("entry_scale: must be from 0 to 1");
  if (!std::isfinite(time)) throw std::invalid_argument("time: must be a finite number of seconds");
  mirror_.time = time;
  mirror_.scale = scale;
}

std::vector<Mark> Trader::advance(const Stretch& bars, std::size_t first, double scale) {
  validate(bars);
  begin(engine().time(), scale);
  std::vector<Mark> marks;
  const std::size_t count = bars.stamps.size();
  for (std::size_t i = first < count ? first : count - (count > 0); i < count && !resolved_; ++i) {
    const LegBars legs = leg_bars(bars, i);
    const std::array last{legs[0].closing, legs[1].closing};
    const bool is_new = i >= first, resolves = last[0].resolves() || (last[1].resolves() && mirror_.held(0));
    if (!is_new && !resolves) break;
    mirror_.time = double(bars.stamps[i]);
    if (is_new) {
      if (bars_) step({bars.main.open[i], bars.high[i], bars.low[i]}, funding(bars.main, 0, i), legs);
      for (int leg : {0, 1}) engine().mark(leg, last[leg].price, last[leg].funding);
    }
    if ((resolved_ = last[0].resolves())) close_all(last, engine().costs(), "resolution");
    else if (last[1].resolves()) close_model(last, "resolution");
    if (!(engine().equity() > 0)) close_all(last, engine().costs(), "ruin");
    engine().end_bar(double(bars.stamps[i]) + bar_seconds_);
    marks.push_back(mark());
    if (!is_new) break;
    stream_.step(bars.inputs.data() + i * stream_.inputs());
    close_ = last[0].price;
    acted_ = false;
    quotes_ = {};
    ++bars_;
  }
  if (resolved_) engine().halt();
  return marks;
}

void Trader::step(const Bar& bar, const Funding& funding, const LegBars& legs) {
  const Costs costs = engine().costs();
  const auto mark_opens = [&] {
    for (int leg : {0, 1}) engine().mark(leg, legs[leg].open, legs[leg].funding_at_open);
  };
  engine().fill_marketable(mirror_.time, {bar.open, bar.open}, costs, funding.open, by_hand());
  std::visit(Either{
                 [&](HedgedAccount& account) {
                   mark_opens();
                   if (acted_) account.watch(bars_, legs, mirror_);
                   else account.step(bars_, legs, signal(account.position().side), [&] { return hedged_plan(); }, mirror_);
                 },
                 // Quotes are checked at the close where they were placed, or a gap could refuse just the fills that hurt.
                 [&](QuotingAccount& account) {
                   if (acted_) account.watch(bars_, bar, funding, quotes_, mirror_);
                   else account.step(bars_, bar, funding, quote_plan(), mirror_);
                 },
                 [&](auto& account) {
                   mark_opens();
                   if (!acted_) account.step(bars_, bar, funding, signal(account.position().side), [&] { return plan(); }, mirror_);
                   else if (!account.flat()) account.watch(bars_, bar, funding, mirror_);
                 },
             },
             account_);
  engine().fill_resting(mirror_.time, bar, costs, funding, by_hand());
}

void Trader::act(double time, Touchline main, std::optional<Touchline> hedge, double scale) {
  engine().validate(0, main);
  if (hedge) engine().validate(1, *hedge);
  else if (std::holds_alternative<HedgedAccount>(account_)) throw std::invalid_argument("quote: a hedged strategy needs its hedge's too");
  begin(time, scale);
  if (resolved_) return;
  if (hedge) engine().mark_quote(1, *hedge);
  engine().quote(time, main, by_hand());
  if (!bars_ || std::exchange(acted_, true)) return;
  const double paid = engine().holding(0).funding;
  const Funding funding{paid, 0, paid};
  set_costs(engine().costs_at_quote());
  std::visit(Either{
                 [&](HedgedAccount& account) {
                   account.act(bars_, [&](int leg, int direction) { return (leg ? *hedge : main)(direction); },
                               {paid, engine().holding(1).funding}, signal(account.position().side), [&] { return hedged_plan(); }, mirror_);
                 },
                 [&](QuotingAccount& account) { quotes_ = account.act(bars_, main, funding, quote_plan(), mirror_); },
                 [&](auto& account) { account.act(bars_, main, funding, signal(account.position().side), [&] { return plan(); }, mirror_); },
             },
             account_);
  set_costs(engine().costs());
}

void Trader::touch(double time, Touchline main) {
  engine().validate(0, main);
  begin(time, mirror_.scale);
  if (resolved_) return;
  engine().quote(time, main, by_hand());
  const double paid = engine().holding(0).funding;
  const Funding funding{paid, 0, paid};
  const auto at = [](double price) { return Bar{price, price, price}; };
  set_costs(engine().costs_at_quote());
  std::visit(Either{
                 [](HedgedAccount&) {},  // rule 20: its levels are tested at closes
                 [&](QuotingAccount& account) {
                   Quotes buy{quotes_.bid, kUnknown}, sale{kUnknown, quotes_.ask};
                   account.watch(bars_, at(main.ask), funding, buy, mirror_);
                   if (!account.ruined()) account.watch(bars_, at(main.bid), funding, sale, mirror_);
                   quotes_ = account.ruined() ? Quotes{} : Quotes{buy.bid, sale.ask};
                 },
                 // Watching any other price would raise a trailing stop before its bar has closed, against rule 5.
                 [&](auto& account) {
                   const int side = account.position().side;
                   const double price = main(-side), level = side * price;
                   if (!side || (level > account.stop(funding.worst(side)) && level < account.position().target)) return;
                   account.watch(bars_, at(price), funding, mirror_);
                   acted_ = true;
                 },
             },
             account_);
  set_costs(engine().costs());
}

void Trader::flatten(double time, std::optional<Touchline> main, std::optional<Touchline> hedge) {
  begin(time, mirror_.scale);
  std::array last{engine().closing(0), engine().closing(1)};
  const std::array lines{main, hedge};
  for (int leg : {0, 1}) {
    if (!lines[leg]) continue;
    engine().validate(leg, *lines[leg]);
    last[leg].price = (*lines[leg])(engine().holding(leg).quantity > 0 ? -1 : 1);
  }
  const Costs costs = main ? engine().costs_at_quote() : engine().costs();
  set_costs(costs);
  close_all(last, costs, "flatten");
  set_costs(engine().costs());
  // A quote is from inside the bar now forming, whose open is therefore past.
  acted_ |= main.has_value();
}

void Trader::resume() {
  if (resolved_ || !engine().halted()) return;
  engine().resume();
  // Otherwise a strategy that is always in the market would wait for ever.
  if (mirror_.sitting_out_a_refusal()) close_model({engine().closing(0), engine().closing(1)}, nullptr);
}

void Trader::close_model(const std::array<Closing, 2>& last, const char* reason) {
  mirror_.reason = reason;
  std::visit(Either{
                 [&](HedgedAccount& account) { account.finish(bars_, {LegBar{0, 0, last[0]}, LegBar{0, 0, last[1]}}, mirror_); },
                 [&](auto& account) { account.finish(bars_, last[0], mirror_); },
             },
             account_);
  mirror_.reason = nullptr;
  quotes_ = {};
}

void Trader::close_all(const std::array<Closing, 2>& last, Costs costs, const char* reason) {
  close_model(last, reason);
  engine().liquidate(mirror_.time, last, costs);
}

void Trader::set_costs(Costs costs) {
  std::visit([&](auto& account) { account.set_costs(costs); }, account_);
}

Engine::OnFill Trader::by_hand() {
  return [this](double quantity, const Fill& fill) { mirror_.filled_by_hand(quantity, fill); };
}

Mark Trader::mark() {
  const Engine& books = engine();
  const double equity = books.equity(), before = std::exchange(marked_growth_, books.growth());
  const Holding& main = books.holding(0);
  return {books.time(), equity, before > 0 ? books.growth() / before - 1 : 0, books.pnl() - std::exchange(marked_pnl_, books.pnl()),
          equity > 0 ? std::copysign(main.value(), main.quantity) / equity : 0};
}

Levels Trader::levels() const {
  Levels levels{kUnknown, kUnknown, quotes_.bid, quotes_.ask, 0};
  const Holding& main = mirror_.engine.holding(0);
  std::visit(Either{
                 [](const HedgedAccount&) {},
                 [&](const QuotingAccount& account) { levels.lot = account.lot() * mirror_.multiple() * mirror_.scale; },
                 [&](const auto& account) {
                   if (!mirror_.held(0)) return;
                   const int side = account.position().side;
                   const auto reachable = [&](double level) { return main.possible(side * level) ? side * level : kUnknown; };
                   levels.stop = reachable(account.stop(side * main.funding));
                   levels.target = reachable(account.position().target);
                 },
             },
             account_);
  return levels;
}

bool Trader::finished() const {
  return resolved_ || !(mirror_.engine.equity() > 0) || std::visit([](const auto& account) { return account.ruined(); }, account_);
}

}  // namespace forven

// Runs weight rules over a universe's rows, which may come all at once or as they close.
#pragma once

#include <optional>

#include "weights.hpp"

namespace forven {

// A member held on one side, from flat or the other side and back.
struct MemberTrip {
  std::int64_t entry_row, exit_row;
  double entry_value, net_return;  // the latter is of the account's equity at entry
  std::int32_t member, side, reason;
};

// What each member has added so far. `contribution` sums its shares of each bar's return, and the rest are money.
struct MemberTotals {
  double contribution, traded, costs, funding, upkeep;
};

class MemberLedger {
 public:
  explicit MemberLedger(std::size_t members) : totals(members), open_(members) {}

  // `traded_row` gets the value traded in each member, over `equity`, which is that of the last close.
  void begin_row(std::int64_t row, double equity, float* traded_row) { row_ = row, equity_ = equity, traded_row_ = traded_row; }

  void accrued(std::size_t member, double gain, double funding, double upkeep) {
    if (!open_[member].side) return;
    totals[member].funding += funding, totals[member].upkeep += upkeep;
    book(member, gain - funding - upkeep);
  }

  void traded(std::size_t member, double before, double after, double cost, bool ending) {
    const double size = std::abs(after - before);
    totals[member].traded += size, totals[member].costs += cost;
    traded_row_[member] += float(size / equity_);
    const int side = (after > 0) - (after < 0);
    Open& trip = open_[member];
    if (side == trip.side) return book(member, -cost);
    if (trip.side) {
      book(member, -cost * std::abs(before) / size);
      const Exit reason = ending ? Exit::kEnd : side ? Exit::kReverse : Exit::kSignal;
      trips.push_back({trip.row, row_, trip.value, trip.gain / trip.equity, std::int32_t(member), trip.side, std::int32_t(reason)});
    }
    trip = {side, row_, std::abs(after), equity_, 0};
    if (side) book(member, -cost * std::abs(after) / size);
  }

  std::vector<MemberTotals> totals;
  std::vector<MemberTrip> trips;  // until the caller takes them

 private:
  struct Open {
    int side;
    std::int64_t row;
    double value, equity, gain;
  };

  void book(std::size_t member, double gain) { open_[member].gain += gain, totals[member].contribution += gain / equity_; }

  std::vector<Open> open_;
  std::int64_t row_ = 0;
  double equity_ = 1;
  float* traded_row_ = nullptr;
};

// Rows end to end, each with a value for each member.
template <class T>
struct Rows {
  std::size_t count;
  Moves<T> first;  // its `years` is not read
  const double* years;
  const bool* marked;  // the rows after which a mark is wanted
  std::span<const T* const> tables;

  Moves<T> at(std::size_t row, std::size_t members) const {
    const auto on = [offset = row * members](const T* table) { return table ? table + offset : nullptr; };
    return {on(first.status), on(first.gap), on(first.body), on(first.gap_funding), on(first.body_funding), years[row]};
  }
};

// Where results go. `marks` is shaped (fields of AccountMark, programs, marked rows). Turnover and costs add up
// between marks. `weights` and `traded`, shaped (rows, members), are for a portfolio that keeps a ledger.
struct Results {
  double* marks;
  std::size_t mark_count;
  float *weights, *traded;
};

template <class T>
class Portfolio {
 public:
  static constexpr std::array<int, 2> kSlotsRead{kWeight, kEligible};
  static constexpr std::size_t kMarkFields = sizeof(AccountMark) / sizeof(double);

  // `costs` are as MemberCosts takes them. A ledger can be kept for one program alone.
  Portfolio(std::span<const std::string_view> programs, std::span<const std::uint64_t> given, std::span<const std::int32_t> groups,
            std::span<const T> costs, bool keep_ledger)
      : evaluator_(programs, kSlotsRead, given, groups), costs_(costs, members()) {
    if (keep_ledger && programs.size() != 1) throw std::invalid_argument("ledger: is kept for one program alone");
    if (keep_ledger) ledger.emplace(members());
    Program program;
    for (const std::string_view bytes : programs) {
      program.read(bytes);
      if (!program.slot(kWeight)) throw std::invalid_argument("program: has no weight");
      const auto constant = [&](Slot slot) {
        const Node* node = program.slot(slot);
        if (node && !(node->code == kConstant && node->value >= 0 && node->value <= 1e9)) throw std::invalid_argument("program: its sizing must be fixed numbers");
        return node ? node->value : 0;
      };
      accounts.emplace_back(members(), Sizing{constant(kRebalanceBars), constant(kBuffer), constant(kTargetVolatility), constant(kMaxLeverage)});
    }
  }

  std::size_t members() const { return evaluator_.members(); }

  void restart() {
    for (auto& account : accounts) account.restart();
    if (ledger) ledger.emplace(members());
  }

  // With `finish`, everything is closed at the last row's close.
  void advance(const Rows<T>& rows, bool finish, const Results& results) {
    const std::size_t n = members();
    std::vector<std::size_t> marked(accounts.size());
    evaluator_.advance(rows.count, rows.first.status, rows.tables, [&](std::size_t program, std::size_t first, std::size_t count) {
      WeightAccount<T>& account = accounts[program];
      const auto run = [&](auto width, auto& book) {
        constexpr bool detailed = std::is_same_v<decltype(book), MemberLedger&>;
        for (std::size_t row = first; row < first + count; ++row) {
          const Moves<T> moves = rows.at(row, n);
          if constexpr (detailed) book.begin_row(std::int64_t(row_ + row), account.equity, results.traded + row * n);
          AccountMark mark = account.step(width, moves, costs_, book);
          account.read(width, row_ + row, moves, evaluator_.row(program, 0, row - first), evaluator_.row(program, 1, row - first));
          if (finish && row + 1 == rows.count && mark.gross > 0) {
            const auto [traded, paid] = account.close_all(costs_, book);
            mark = {account.equity, mark.turnover + traded / mark.equity, mark.costs + paid / mark.equity, 0, 0};
          }
          if constexpr (detailed)
            for (std::size_t i = 0; i < n && mark.gross > 0; ++i) results.weights[row * n + i] = float(account.held[i] / mark.equity);
          if (marked[program] == results.mark_count) continue;
          double* into = results.marks + program * results.mark_count + marked[program];
          const std::size_t stride = accounts.size() * results.mark_count;
          into[0] = mark.equity, into[stride] += mark.turnover, into[2 * stride] += mark.costs;
          into[3 * stride] = mark.net, into[4 * stride] = mark.gross;
          marked[program] += rows.marked[row];
        }
      };
      if constexpr (std::is_same_v<T, double>)
        if (ledger) return run(Width<0>{}, *ledger);
      with_lanes<T>([&](auto width) {
        NoLedger none;
        run(width, none);
      });
    });
    row_ += rows.count;
  }

  std::vector<WeightAccount<T>> accounts;
  std::optional<MemberLedger> ledger;

 private:
  PanelEvaluator<T> evaluator_;
  MemberCosts<T> costs_;
  std::size_t row_ = 0;
};

// One member's entries and exits, made with a stake of 1 each time. On the bar of an entry, `before` is what the last
// trade still gained, and `after` what the new one did.
struct MemberBar {
  std::int64_t row, member;
  double before, after;
  std::int64_t enters;
};

// Rule 6: each trade is staked with an equal share of the account among the members then listed. `bars` are in order of
// row. Gives the equity at each row's close, and fills `stakes` with the stake in force after each of `bars`.
inline std::vector<double> share_account(std::span<const MemberBar> bars, std::span<const double> listed, std::size_t members,
                                         std::vector<double>& stakes) {
  std::vector<double> equities(listed.size()), stake(members);
  stakes.assign(bars.size(), 0);
  double equity = 1;
  std::size_t first = 0, stop = 0;
  for (std::size_t row = 0; row < listed.size() && equity > 0; ++row, first = stop) {
    for (; stop < bars.size() && bars[stop].row == std::int64_t(row); ++stop)
      equity += stake.at(std::size_t(bars[stop].member)) * bars[stop].before;
    const double share = std::max(equity, 0.0) / std::max(listed[row], 1.0);
    for (std::size_t i = first; i < stop; ++i) {
      double& own = stake[std::size_t(bars[i].member)];
      stakes[i] = own = bars[i].enters ? share : own;
      equity += own * bars[i].after;
    }
    equities[row] = std::max(equity, 0.0);
  }
  return equities;
}

}  // namespace forven

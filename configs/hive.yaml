# Settings at their defaults. Use with: forven research --market BTC --config configs/hive.yaml
# Any of them may be left out. docs/configuration.md gives their meanings and limits.

# home: ~/forven          # the workspace; without this line, FORVEN_HOME
total_capital: 100000
max_agents: 20
initial_mode: observe

costs:                    # a side, in basis points
  # fee_bps: 4.5          # without this line, the fee of the market's venue where that is known
  slippage_bps: 2.0

evolution:
  islands: 5
  population: 100         # genomes bred per island and generation
  migrate_every: 10       # generations
  migrants: 4
  min_trades_per_year: 20
  research_generations: 20
  universe_generations: 6
  cache_megabytes: 192    # per island

gauntlet:
  preset: default         # or relaxed, or strict
  capital: 10000

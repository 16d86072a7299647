"""Three agents and two searches. In an empty workspace, the markets are generated samples.

python examples/hive.py [EVOLVE_GENERATIONS [DREAM_GENERATIONS]]
"""

import sys

from forven_actors import AutonomyMode, HiveConfig, HiveController, PheromoneChannel

evolving = int(sys.argv[1]) if len(sys.argv) > 1 else 100
dreaming = int(sys.argv[2]) if len(sys.argv) > 2 else 10_000

hive = HiveController(HiveConfig(total_capital=50_000, max_agents=20, initial_mode=AutonomyMode.Observe))

hive.spawn_agent("momentum", markets=["BTC-YES"], capital=5000.0)
hive.spawn_agent("mean_reversion", markets=["ETH-YES"], capital=3000.0)
hive.spawn_agent("arbitrage", markets=["BTC-YES", "ETH-YES"], capital=8000.0)  # clamped to 15% of the total

print(hive.evolve(generations=evolving).evaluated, "rules evolved")
print(hive.dream(generations=dreaming).evaluated, "rules dreamed")

print(hive.coordinator.tick())
hive.pheromone.deposit("BTC-YES", PheromoneChannel.Bullish, amount=0.8, agent_fitness=1.5)
print(hive.pheromone.sense("BTC-YES"))
for agent in hive.agents():
    print(f"{agent.id}: {agent.capital:,.0f}, {agent.phase}, {agent.label}")

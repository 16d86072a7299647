"""One process for each agent. It imports nothing that trading does not need."""

import os

import ray

from swarm.agent import Agent


# An assignment carries the stored state, so one whose actor died can simply be sent again.
@ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=3, scheduling_strategy="SPREAD")
class AgentActor(Agent):
    def pid(self) -> int:
        return os.getpid()

"""Operations on the research loop: its crucibles, its scheduled jobs and where it stands."""

from typing import TYPE_CHECKING

from pydantic import Field

from daemon.research.desk import Desk
from daemon.research.jobs import check_job
from daemon.research.results import (
    Added,
    CrucibleDetail,
    CruciblePage,
    DaemonRun,
    Discovery,
    JobList,
    JobRun,
    Overview,
    Queued,
)
from forven_actors.operations.limits import MAX_CYCLES
from forven_actors.operations.local import LocalHive
from forven_actors.operations.operation import Lane, Operation, Paged, Read
from forven_core.store.crucibles import CrucibleStatus, Idea

if TYPE_CHECKING:
    from forven_actors.researcher import Researcher


class GetDaemon(Read):
    """The budget, each market's looks and needs, the skills and the latest decisions."""

    lane = Lane.QUICK

    def run(self, hive: LocalHive) -> Overview:
        return _desk(hive).overview()


class ListCrucibles(Paged):
    """Newest first."""

    status: CrucibleStatus | None = None

    def run(self, hive: LocalHive) -> CruciblePage:
        return _desk(hive).crucibles(self.status, self.limit, self.offset)


class GetCrucible(Read):
    """One crucible, with its candidates, tasks and decisions."""

    crucible_id: str

    def run(self, hive: LocalHive) -> CrucibleDetail:
        return _desk(hive).crucible(self.crucible_id)


class AddCrucible(Operation, Idea):
    """Adds a thesis of your own. `rule` is a strategy's text."""

    def run(self, hive: LocalHive) -> Added:
        return _desk(hive).add(Idea(**dict(self)))


class Discover(Operation):
    """Harvests the notes, feeds and pages that the settings list, in any mode."""

    lane = Lane.WAITING

    def run(self, hive: LocalHive) -> Discovery:
        return _desk(hive).discover()


class ResearchAgain(Operation):
    """Queues another attempt at a crucible, even a parked one."""

    hypothesis_id: str

    def run(self, hive: LocalHive) -> Queued:
        return _desk(hive).research_again(self.hypothesis_id)


class ListScheduledJobs(Read):
    """The research loop's jobs, with their last and next runs."""

    def run(self, hive: LocalHive) -> JobList:
        return _desk(hive).jobs()


class RunScheduled(Operation):
    """Runs one of the research loop's jobs now, and answers when it has ended."""

    lane = Lane.JOB
    acts_on = "research loop"

    job_id: str

    def model_post_init(self, context: object) -> None:
        check_job(self.job_id)

    def run(self, hive: LocalHive) -> JobRun:
        return _researcher(hive).run_job(self.job_id)


class RunCycles(Operation):
    """Runs each of the research loop's jobs this many times, without waiting."""

    lane = Lane.SEARCH
    acts_on = "research loop"

    cycles: int = Field(1, ge=1, le=MAX_CYCLES)

    def run(self, hive: LocalHive) -> DaemonRun:
        hive.progress("Cycles", 0, self.cycles, "")
        return _researcher(hive).run(self.cycles, lambda done: hive.progress("Cycles", done, self.cycles, ""))


def _desk(hive: LocalHive) -> Desk:
    return Desk(hive.store, hive.config)


def _researcher(hive: LocalHive) -> "Researcher":
    from forven_actors.researcher import Researcher

    return hive.shared(Researcher)

"""What becomes of jobs when their processes end, or their node is lost."""

from ..domain.job import Job
from ..domain.job_events import Exit, JobExited
from .transaction import Transaction


def lose_node(transaction: Transaction, name: str, how: str, *, commands_only: bool = False) -> None:
    for job in transaction.state.index.held_on(name):
        if not job.spec.is_lease:
            for rank in job.ranks_on(name):
                record_exit(transaction, job, rank, Exit(fault="lost", message=f"Node {name} {how}."))
        elif not commands_only:
            transaction.change_job(job, job.lose_node(name, how))


def record_exit(transaction: Transaction, job: Job, rank: int, exit: Exit) -> None:
    transaction.emit(JobExited(job.job_id, rank, exit))
    transaction.change_job(job, job.after_exit(rank, transaction.now))

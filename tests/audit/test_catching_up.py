"""A reader that has far to go."""

from contextlib import closing

from tenure.service import reader_progress
from tenure.service.reader import Reader


def test_it_says_how_far_it_is_and_a_question_waits_for_it(cluster, monkeypatch, capsys):
    cluster.node("n1", cpu=1)
    cluster.project("vision")
    for _ in range(3):
        cluster.release(cluster.submit("vision", cpu=1))
    head = cluster.position()
    cluster.stop()
    for file in cluster.storage.audit_files():
        file.unlink(missing_ok=True)
    cluster.snapshot_every = 2
    cluster.start()
    assert cluster.get("/v1/jobs/3/story")["lines"][-1]["type"] == "job.ended"
    progress = cluster.get("/v1/audit")
    assert head <= progress["position"] <= progress["head"] == cluster.position()
    cluster.stop()

    monkeypatch.setattr(reader_progress, "_FAR_BEHIND", 5)
    with closing(Reader(cluster.storage)) as reader:
        reader.audit.reset()
    with closing(Reader(cluster.storage, 8)) as reader:
        catching_up = reader_progress.CatchingUp()
        head = reader.catch_up(on_progress=lambda _: catching_up.look_at(reader))
    assert capsys.readouterr().err.splitlines() == [
        f"Catching up the audit tables: {done} of {head} events." for done in (8, 16, head)
    ]

"""Booking nodes, and what that does to the jobs inside and outside."""

import pytest

from support.cluster import DAY, HOUR, at


@pytest.fixture(autouse=True)
def one_node(cluster):
    cluster.node("n1", cpu=4)
    cluster.project("class")
    cluster.project("vision")


def book(cluster, start, duration, every=None, *, name="r", status=None, **fields):
    nodes = {} if "count" in fields else {"nodes": ["n1"]}
    body = {**nodes, "start": at(start), "duration": duration, "projects": ["class"], **fields}
    repeat = every and {"every": every}
    return cluster.put(f"/v1/reservations/{name}", {"repeat": repeat, **body}, status=status)


def starts(cluster, *jobs):
    return [cluster.job(job)["started_at"] for job in jobs]


def test_an_outsider_starts_only_if_it_ends_by_the_start(cluster):
    book(cluster, 100, 100)
    long, exact = (cluster.submit("vision", cpu=1, time_limit=limit) for limit in (150, 100))
    answer = cluster.get(f"/v1/jobs/{long['id']}/why")
    assert (answer["reasons"][0]["reservations"], answer["estimated_start"]) == (["r"], at(200))
    cluster.advance(200)
    assert starts(cluster, long, exact) == [at(200), at(0)]


@pytest.mark.parametrize(
    ("start", "every", "fits", "does_not"),
    [
        (100, None, [], [300, 4200]),
        (10000, None, [300, 3360, 3420], [3480, 4200]),
        (13600, None, [], [300, 2400, 4200]),
        (7000, 4000, [360, 420], [720, 3000, 6000]),
        (3000, 4000, [360], []),
        (6300, 4000, [], [60]),
    ],
)
def test_its_own_job_starts_only_if_it_ends_a_margin_before_the_end(cluster, start, every, fits, does_not):
    cluster.patch("/v1/scheduler", {"reservation_margin": 180})
    book(cluster, start, 3600, every)
    cluster.advance_to(10000)
    for limit in fits + does_not:
        body = {"project": "class", "resources": {"cpu": 1}, "time_limit": limit, "reservation": "r"}
        assert (cluster.send("POST", "/v1/jobs", body).json.get("state") == "running") == (limit in fits)
    if fits:
        assert cluster.submit("class", cpu=1, time_limit=300)["state"] == "pending"


def test_the_margin_also_keeps_outsiders_away_from_the_start(cluster):
    cluster.patch("/v1/scheduler", {"reservation_margin": 180})
    book(cluster, 300, 100)
    jobs = [cluster.submit("vision", cpu=1, time_limit=limit) for limit in (121, 120)]
    assert cluster.states(*jobs) == ["pending", "running"]


def test_its_own_jobs_are_not_charged_and_get_the_rest_of_the_occurrence(cluster):
    cluster.project("class", shared_limit={"cpu": 1})
    book(cluster, 100, 100, users=["ann"])
    job = cluster.submit("class", cpu=2, reservation="r")
    assert job["reason"]["code"] == "outside_occurrence"
    assert cluster.submit("vision", cpu=1, reservation="r", status=403)["code"] == "not_in_reservation"
    cluster.advance(130)
    assert cluster.submit("vision", cpu=1, reservation="r", user="ann")["time_limit"] == 70
    assert [cluster.job(job)[field] for field in ("tier", "stop_by")] == ["reserved", at(200)]
    assert not any(cluster.used("class")["shared"].values())
    assert not any(cluster.get("/v1/shares/class")["decayed_use"].values())


def test_an_overrunning_job_and_a_bad_edit_are_refused(cluster):
    before = book(cluster, 0, 100)
    refusal = cluster.submit("class", cpu=1, time_limit=500, reservation="r", status=422)
    assert [refusal["reasons"][0][key] for key in ("code", "limit", "asked")] == [
        "longer_than_reservation",
        100,
        500,
    ]
    position = cluster.position()
    for change, named in [
        ({"duration": 0}, "duration"),
        ({"repeat": {"every": 50}}, "period"),
        ({"repeat": {"every": "day", "zone": "Paris"}}, "Europe/Paris"),
        ({"nodes": ["n9"]}, "n9"),
        ({"nodes": []}, "nodes or count"),
        ({"nodes": None, "count": 2}, "2 nodes"),
        ({"start": at(-100)}, "past"),
        ({"start": "tomorrow"}, "start"),
        ({"projects": ["clas"]}, "class"),
    ]:
        assert named in cluster.patch("/v1/reservations/r", change, status=422)["detail"]
    assert (cluster.get("/v1/reservations/r"), cluster.position()) == (before, position)


def test_a_booking_is_all_or_nothing(cluster):
    for name in ("n2", "n3"):
        cluster.node(name, cpu=4)
    jobs = [cluster.submit("vision", cpu=4, time_limit=limit) for limit in (300, 500)]
    refusal = book(cluster, 100, 100, count=3, status=409)
    assert "Only 1 of the 3 nodes" in refusal["detail"]
    assert refusal["blocker"] == {"kind": "job", "id": jobs[0]["id"]}
    assert (refusal["first_conflict_at"], refusal["earliest_start"]) == (at(100), at(500))
    assert cluster.items("/v1/reservations") == []
    assert book(cluster, 100, 100, count=2, status=409)["earliest_start"] == at(300)
    assert book(cluster, 300, 100, count=2)["nodes"] == ["n1", "n3"]


@pytest.mark.parametrize(
    ("one", "other", "clash"),
    [((0, 10), (9, 10), 9), ((0, 10, 100), (50, 10, 75), 200), ((0, 10, 100), (100, 10, 100), 100)],
)
def test_the_second_of_two_that_ever_overlap_is_refused_in_either_order(cluster, one, other, clash):
    for first, second in (one, other), (other, one):
        book(cluster, *first, name="first")
        refusal = book(cluster, *second, force=True, status=409)
        assert refusal["blocker"] == {"kind": "reservation", "name": "first"}
        assert refusal["first_conflict_at"] == at(clash)
        cluster.delete("/v1/reservations/first")


def test_the_earliest_start_is_found_behind_a_long_row_of_bookings(cluster):
    for hour in range(40):
        book(cluster, hour * HOUR, HOUR, name=f"slot-{hour}")
    assert book(cluster, 0, 60, status=409)["earliest_start"] == at(40 * HOUR)


def test_force_books_over_running_work_and_stops_none_of_it(cluster):
    job = cluster.submit("vision", cpu=3)
    assert book(cluster, 10, 100, status=409)["earliest_start"] is None
    book(cluster, 10, 100, force=True)
    inside = [cluster.submit("class", cpu=cpu, time_limit=50, reservation="r") for cpu in (2, 1)]
    cluster.advance(10)
    assert cluster.states(job, *inside) == ["running", "pending", "running"]


def test_a_maintenance_window_admits_nobody_and_warns_of_the_quotas_that_it_cuts(cluster):
    cluster.node("n2", cpu=4)
    assert book(cluster, 0, 100, projects=[])["warnings"] == []
    cluster.submit("class", cpu=1, reservation="r", status=403)
    assert cluster.get("/v1/pool")["size"] == {"cpu": 4}
    cluster.project("vision", private={"cpu": 6})
    (warning,) = book(cluster, 0, 200, projects=[])["warnings"]
    assert "cuts into private quotas" in warning
    assert "2 CPUs" in warning


def test_a_shared_job_must_fit_the_pool_that_a_reservation_will_leave(cluster):
    cluster.node("n2", cpu=4)
    cluster.project("owner", private={"cpu": 3})
    book(cluster, 100, 100)
    job = cluster.submit("vision", cpu=2, time_limit=150)
    assert "too small for it during reservation r" in job["reason"]["message"]
    assert cluster.submit("vision", cpu=2, time_limit=150, preemptible=True)["state"] == "running"


def test_the_pool_gets_back_only_what_is_not_promised(cluster):
    cluster.node("n2", cpu=4)
    cluster.node("n3", cpu=4)
    cluster.project("owner", private={"cpu": 6})
    book(cluster, 0, 100, nodes=["n1", "n2"])
    _, second = (cluster.submit("vision", cpu=4, time_limit=50) for _ in range(2))
    assert cluster.get(f"/v1/jobs/{second['id']}/why")["estimated_start"] == at(150)


@pytest.mark.parametrize(
    ("now", "following"), [(20, 150), (105, 150), (110, 200), (120, 200), (155, 200), (170, 250)]
)
def test_defer_skips_the_occurrence_that_holds_or_else_the_next(cluster, now, following):
    booked = book(cluster, 100, 10, 50)
    cluster.advance_to(now)
    deferred = cluster.post("/v1/reservations/r/defer")
    assert (deferred["id"], deferred["state"]) == (booked["id"], "upcoming")
    assert deferred["occurrence"]["start"] == at(following)
    assert cluster.submit("vision", cpu=1, time_limit=following - now)["state"] == "running"


def test_each_occurrence_has_its_own_id_and_its_start_and_end_are_events(cluster):
    booked = book(cluster, 1000, 3, 120)
    cluster.advance_to(1004)
    rolled = cluster.get("/v1/reservations/r")
    assert (rolled["id"], rolled["state"], rolled["occurrence"]["start"]) == (1, "upcoming", at(1120))
    cluster.advance_to(1120)
    first, second = booked["occurrence"]["id"], rolled["occurrence"]["id"]
    events = cluster.events("reservation.occurrence_started", "reservation.occurrence_ended")
    assert first != second
    assert [(event["time"], event["data"]["occurrence_id"]) for event in events] == [
        (at(1000), first),
        (at(1003), first),
        (at(1120), second),
    ]


def test_a_named_occurrence_is_deferred_and_its_slot_is_free_for_good(cluster):
    cluster.node("n2", cpu=4)
    book(cluster, 100, 10, 100)
    page = cluster.get("/v1/reservations/r/occurrences?limit=2")
    cluster.post(f"/v1/reservations/r/defer?occurrence={page['items'][1]['id']}")
    cluster.post("/v1/reservations/r/defer?occurrence=9.9.9", status=422)
    listed = cluster.get("/v1/reservations/r/occurrences?limit=3")["items"]
    assert [one["state"] for one in listed] == ["upcoming", "deferred", "upcoming"]
    assert cluster.get(f"/v1/reservations/r/occurrences?limit=1&after={page['next']}")["items"] == listed[2:]
    book(cluster, 200, 10, name="other")
    assert cluster.post("/v1/reservations/other/defer", status=409)["code"] == "not_recurring"
    cluster.post("/v1/reservations/r/defer")
    assert cluster.submit("vision", cpu=4, count=2, time_limit=200)["state"] == "running"
    assert cluster.patch("/v1/reservations/r", {"nodes": ["n1", "n2"]})["occurrence"]["start"] == at(300)


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("2027-03-13T02:30:00-05:00", ["2027-03-13T07:30", "2027-03-14T07:30", "2027-03-15T06:30"]),
        ("2027-11-06T01:30:00-04:00", ["2027-11-06T05:30", "2027-11-07T05:30", "2027-11-08T06:30"]),
    ],
)
def test_a_local_time_that_is_missing_or_repeated_holds_once_that_day(cluster, start, expected):
    repeat = {"every": "day", "zone": "America/New_York"}
    cluster.put("/v1/reservations/r", {"count": 1, "start": start, "duration": "20m", "repeat": repeat})
    cluster.advance((15 if "-03-" in start else 253) * DAY)
    assert [event["time"][:16] for event in cluster.events("reservation.occurrence_started")] == expected


def test_release_cancels_what_waits_and_what_runs_keeps_its_end(cluster):
    book(cluster, 0, 2 * HOUR)
    running, waiting = (cluster.submit("class", cpu=4, time_limit=HOUR, reservation="r") for _ in range(2))
    outsider = cluster.submit("vision", cpu=4, time_limit=60)
    assert cluster.post("/v1/reservations/r/release")["state"] == "released"
    assert cluster.job(waiting)["end_reason"]["code"] == "reservation_ended"
    assert cluster.job(running)["stop_by"] == at(HOUR)
    assert cluster.get(f"/v1/jobs/{outsider['id']}/why")["estimated_start"] == at(HOUR)
    assert cluster.submit("class", cpu=1, reservation="r", status=422)["code"] == "reservation_ended"


def test_one_that_ends_while_the_server_is_down_cancels_its_jobs_and_others_start(cluster):
    booked = book(cluster, 100, 100)
    inside = cluster.submit("class", cpu=1, reservation="r", hold=True)
    outsider = cluster.submit("vision", cpu=1)
    cluster.restart(down_for=5)
    assert cluster.get("/v1/reservations/r") == booked
    cluster.restart(down_for=DAY)
    cluster.restart(down_for=61)
    assert cluster.get("/v1/reservations/r")["state"] == "ended"
    assert cluster.states(inside, outsider) == ["cancelled", "running"]
    assert len(cluster.events("job.started")) == 1


def test_an_id_is_never_reused_and_cannot_be_chosen(cluster):
    ids = []
    for _ in range(3):
        ids.append(book(cluster, 100, 10, id=1)["id"])
        assert book(cluster, 200, 10)["id"] == ids[-1]
        cluster.delete("/v1/reservations/r")
        cluster.restart()
    assert ids == [1, 2, 3]


def test_its_own_running_job_lets_it_grow_but_not_shrink_or_change_hands(cluster):
    book(cluster, 0, 100)
    job = cluster.submit("class", cpu=1, reservation="r")
    assert book(cluster, 0, 200, projects=["class", "vision"])["state"] == "active"
    assert book(cluster, 0, 50, status=409)["blocker"]["id"] == job["id"]
    assert book(cluster, 0, 200, projects=["vision"], status=409)["blocker"]["id"] == job["id"]
    cluster.post("/v1/reservations/r/release")
    assert book(cluster, 0, 200, projects=[], status=409)["blocker"]["id"] == job["id"]


def test_jobs_that_wait_for_an_occurrence_are_estimated_one_after_another(cluster):
    book(cluster, 100, 100, 1000)
    jobs = [cluster.submit("class", cpu=4, time_limit=40, reservation="r") for _ in range(3)]
    estimates = [cluster.get(f"/v1/jobs/{job['id']}/why")["estimated_start"] for job in jobs]
    cluster.advance(2000)
    assert estimates == starts(cluster, *jobs) == [at(100), at(140), at(1100)]


def test_an_urgent_job_for_a_later_occurrence_holds_up_nobody_now(cluster):
    cluster.put("/v1/queues/now", {"urgent": True})
    book(cluster, DAY, 100)
    cluster.submit("vision", cpu=1, time_limit=100)
    cluster.submit("class", cpu=4, reservation="r", queue="now")
    assert cluster.submit("vision", cpu=1, time_limit=100)["state"] == "running"


@pytest.mark.parametrize("mode", ["none", "easy", "conservative"])
def test_a_job_too_long_for_any_gap_has_a_promise_only_until_the_first_occurrence(cluster, mode):
    cluster.patch("/v1/scheduler", {"backfill": mode})
    book(cluster, 1000, 10, 100)
    _, big, small = (
        cluster.submit("vision", cpu=cpu, time_limit=limit) for cpu, limit in ((2, 50), (4, 500), (2, 80))
    )
    cluster.advance(1010)
    assert starts(cluster, big, small) == [at(50), at(550)]
    jobs = [cluster.submit("vision", cpu=4, time_limit=limit) for limit in (500, 80)]
    assert cluster.states(*jobs) == ["pending", "running"]

"""Who starts, rents and waits in the cloud. Many cases restate the tests of Arvados's dispatcher."""

from collections import Counter

import pytest

from support.overflow import Overflow, kind, provider
from tenure.domain.errors import Invalid
from tenure.domain.provider import Fault

TYPES = {"a": kind(1), "b": kind(1.2), "c": kind(1.4)}


def with_aws(cloud=None, types=TYPES, **settings):
    return Overflow({"aws": provider(types, **settings)}, cloud=cloud)


def with_line(jobs, *, idle="", booting="", cloud=None, **settings):
    """One pass over jobs, each as its types and priority. Each letter is a type, and `!` a supervisor."""
    overflow = with_aws(cloud, **settings)
    with overflow.at_once():
        for name in idle:
            overflow.give(name)
        for name in booting:
            overflow.give(name, is_ready=False)
        for types, priority in jobs:
            overflow.submit(only=types.strip("!"), priority=priority, supervisor="!" in types)
    return overflow


def test_the_first_job_takes_the_idle_instance_and_the_rest_rent():
    cloud = with_line([("a", 1), ("a", 2), ("a", 3), ("a", 4)], idle="abb")
    assert (cloud.running(), cloud.rented(), cloud.ended()) == ([4], ["a", "a", "a"], [])


def test_each_job_that_waits_for_a_boot_says_so_and_rents_nothing_more():
    cloud = with_line([("a", 1)] * 3, booting="aaa")
    assert (cloud.rented(), [cloud.codes(job) for job in (1, 2, 3)]) == ([], [["cloud_booting"]] * 3)


def test_idle_instances_go_to_the_first_jobs_and_booting_ones_to_the_next():
    cloud = with_line([("a", 1), ("a", 2), ("a", 3), ("b", 4), ("b", 5), ("b", 6)], idle="ab", booting="ab")
    assert (cloud.running(), cloud.rented()) == ([3, 6], ["b", "a"])


@pytest.mark.parametrize("booting", ["", "a"])
def test_a_dearer_idle_instance_is_used_before_one_is_rented_or_awaited(booting):
    cloud = with_line([("ab", 1)], idle="b", booting=booting)
    assert (cloud.running(), cloud.rented()) == ([1], [])


@pytest.mark.parametrize(("most", "shut_down"), [(1, 2), (2, 1)])
def test_at_the_limit_no_later_job_slips_ahead_and_spares_make_room(most, shut_down):
    cloud = with_line([("b", 2), ("c", 3)], idle="bb", max_instances=most)
    assert (cloud.running(), cloud.rented()) == ([], [])
    assert cloud.ended() == [("b", "room_wanted")] * shut_down
    cloud.vanish()
    assert cloud.rented() == ["c"]


def test_just_below_the_limit_both_jobs_are_served():
    cloud = with_line([("b", 2), ("c", 3)], idle="bb", max_instances=3)
    assert (cloud.running(), cloud.rented(), cloud.ended()) == ([1], ["c"], [])


def test_a_spare_that_is_booting_is_shut_down_before_an_idle_one():
    assert with_line([("c", 1)], idle="a", booting="b", max_instances=2).ended() == [("b", "room_wanted")]


def test_jobs_of_equal_priority_at_the_limit_shut_nothing_down():
    cloud = with_line([("c", 33)] * 8, idle="cc", max_instances=2)
    cloud.advance(600)
    assert (cloud.running(), cloud.rented(), cloud.ended()) == ([1, 2], [], [])


def test_a_lone_job_at_the_limit_keeps_its_place():
    cloud = with_line([("b", 9), ("a", 5)], idle="b", max_instances=1)
    later = cloud.submit(only="b", priority=1)
    cloud.release(1)
    cloud.vanish()
    cloud.boot()
    assert (cloud.rented(), cloud.running(), cloud.codes(later)) == (["a"], [2], ["cloud_limit"])


@pytest.mark.parametrize(
    ("is_ready", "running", "codes"),
    [(True, [1], None), (False, [], ["cloud_booting"]), (None, [], ["cloud_limit"])],
)
def test_at_the_quota_a_job_has_only_the_instances_that_exist(is_ready, running, codes):
    cloud = with_aws()
    with cloud.at_once():
        cloud.set_back("at_quota")
        if is_ready is not None:
            cloud.give("a", is_ready=is_ready)
        cloud.submit()
    assert (cloud.running(), cloud.rented(), cloud.ended()) == (running, [], [])
    assert running or cloud.codes(1) == codes


def test_the_quota_is_tried_again_when_an_instance_is_gone_or_after_a_while():
    cloud = with_line([], idle="bb")
    cloud.set_back("at_quota")
    cloud.submit(only="a")
    assert cloud.ended() == [("b", "room_wanted")]
    cloud.vanish()
    assert cloud.rented() == ["a"]
    cloud = with_aws()
    cloud.set_back("at_quota")
    cloud.submit()
    cloud.advance(59)
    assert cloud.rented() == []
    cloud.advance(1)
    assert cloud.rented() == ["a"]


def test_a_type_at_capacity_holds_up_no_later_job_of_another_type():
    cloud = with_aws()
    with cloud.at_once():
        cloud.give("c")
        cloud.set_back("at_capacity", "c")
        for priority, name in enumerate("accc"):
            cloud.submit(only=name, priority=priority)
    assert (cloud.running(), cloud.rented(), cloud.codes(3)) == ([4], ["a"], ["cloud_capacity"])


def test_at_capacity_the_next_zone_is_tried_and_then_the_next_type_and_later_the_first_again():
    cloud = with_aws(zones=["east", "west"])
    cloud.submit()
    cloud.fail(1, Fault.AT_CAPACITY)
    assert [(one.request.type_name, one.request.zone) for one in cloud.live()] == [("a", "west")]
    cloud.fail(2, Fault.AT_CAPACITY)
    cloud.advance(60)
    cloud.submit()
    assert [(one.request.type_name, one.request.zone) for one in cloud.live()] == [
        ("b", "east"),
        ("a", "east"),
    ]


def test_spot_at_capacity_says_nothing_of_the_same_flavor_on_demand():
    cloud = with_aws(types={"spot": kind(1, spot=True) | {"flavor": "x"}, "firm": kind(3) | {"flavor": "x"}})
    cloud.submit(preemptible=True)
    cloud.fail(1, Fault.AT_CAPACITY)
    cloud.submit()
    assert (cloud.rented(), cloud.codes(1)) == (["spot", "firm"], ["cloud_capacity"])


def test_the_cap_on_running_jobs_stops_starts_and_rentals_but_shuts_nothing_down():
    line = [("b", 9), ("c", 9), ("b", 5), ("c", 5), ("c", 5)]
    cloud = with_line(line, idle="bbcc", booting="bc", cloud={"max_running_jobs": 3})
    assert (cloud.running(), cloud.rented(), cloud.ended()) == ([1, 2, 3], [], [])
    assert "max_running_jobs of 3" in cloud.why(4)[0].message


def test_jobs_that_are_blocked_use_up_none_of_that_cap():
    cloud = with_aws({"max_running_jobs": 2})
    with cloud.at_once():
        cloud.give("b")
        cloud.set_back("at_capacity", "a")
        cloud.submit(2, only="a", priority=3)
        cloud.submit(only="b", priority=1)
    assert cloud.running() == [3]


def test_supervisors_past_their_share_are_passed_over():
    line = [("a", 1), ("a!", 2), ("a!", 3), ("a!", 4)]
    cloud = with_line(line, idle="aaaabbbb", cloud={"max_running_jobs": 10, "supervisor_fraction": 0.2})
    assert (cloud.running(), cloud.rented(), cloud.ended()) == ([1, 3, 4], [], [])


@pytest.mark.parametrize("cap", [{"cloud": {"max_running_jobs": 8}}, {"max_instances": 8}])
def test_supervisors_that_run_count_against_their_share_and_the_rest_claim_nothing(cap):
    cloud = with_line([("b!", 9)] * 4, idle="bbbbb", booting="b", **cap)
    cloud.submit(2, only="b", supervisor=True, priority=99)
    assert (cloud.running(), cloud.rented(), cloud.ended()) == ([1, 2, 3, 4], [], [])
    assert "Supervisor jobs have all of their share" in cloud.why(5)[0].message
    assert cloud.submit(only="b", priority=1) in cloud.running()


def test_only_a_queue_that_is_told_to_rents_and_only_once_owned_nodes_are_full():
    cloud = Overflow(
        {"aws": provider(TYPES)}, nodes={"own": {"resources": {"cpu": 1}}}, queues={"thrifty": {}}
    )
    cloud.submit()
    cloud.submit(queue="thrifty")
    assert (cloud.running(), cloud.rented()) == ([1], [])
    cloud.submit()
    cloud.boot()
    assert (cloud.running(), cloud.rented()) == ([1, 3], ["a"])


@pytest.mark.parametrize(
    ("sections", "code"),
    [
        ({"projects": {"lab": {"shared_limit": {"cpu": 2}}}}, "shared_limit"),
        ({"queues": {"default": {"cloud": True, "max_running_per_user": 2}}}, "user_limit"),
    ],
)
def test_a_job_that_waits_on_its_own_limit_rents_nothing(sections, code):
    cloud = Overflow({"aws": provider(TYPES)}, **sections)
    last = cloud.submit(5)
    cloud.boot()
    assert (cloud.rented(), cloud.running(), cloud.codes(last)) == (["a", "a"], [1, 2], [code])


def test_waiting_jobs_are_packed_onto_planned_instances_and_their_gpus():
    cloud = with_aws(types={"big": kind(1, cpu=8, gpu=2)})
    cloud.submit(9, cpu=1, gpu=0.5)
    cloud.submit(3, cpu=4)
    assert cloud.rented() == ["big"] * 3
    cloud.boot()
    assert len(cloud.running()) == 12


def test_a_gang_on_distinct_hosts_starts_when_the_last_is_ready():
    cloud = with_aws(types={"big": kind(1, cpu=8)})
    gang = cloud.submit(count=3, constraints=["distinct_hosts"])
    cloud.boot(1, 2)
    cloud.advance(300)
    assert (cloud.running(), cloud.ended()) == ([], [])
    cloud.boot(3)
    assert {place.node for place in cloud.state.jobs[gang].run.allocations} == {"aws@1", "aws@2", "aws@3"}


def test_a_gang_rents_all_its_instances_or_none():
    cloud = with_aws(max_instances=3)
    cloud.submit()
    cloud.boot()
    cloud.submit(count=3)
    assert cloud.rented() == ["a"]
    cloud.release(1)
    assert (cloud.rented(), cloud.ended()) == (["a"] * 3, [])
    with pytest.raises(Invalid, match="would pass the max_instances of aws"):
        cloud.submit(count=4)


def test_a_gang_that_meets_the_quota_gives_back_what_it_got_and_does_not_retry_at_once():
    cloud = with_aws()
    cloud.submit(count=3)
    cloud.launch(1, 2)
    cloud.fail(3, Fault.AT_QUOTA)
    cloud.vanish()
    assert (cloud.state.instances, len(cloud.rented())) == ({}, 3)
    cloud.advance(60)
    assert len(cloud.live()) == 3


def test_a_gang_that_waits_for_room_keeps_no_instance_idle_past_its_time():
    cloud = with_line([("a", 50)], idle="aa", max_instances=2)
    cloud.submit(count=2)
    cloud.advance(60)
    assert cloud.ended() == [("a", "idle")]


def test_demand_is_shared_among_providers_by_their_free_room():
    cloud = Overflow({"aws": provider(TYPES, max_instances=30), "ovh": provider(TYPES, max_instances=10)})
    cloud.submit(8)
    assert Counter(one.request.provider for one in cloud.live()) == {"aws": 6, "ovh": 2}


def test_a_type_that_few_providers_offer_gets_their_room_first():
    cloud = Overflow(
        {"aws": provider(TYPES, max_instances=2), "ovh": provider({"a": kind(1)}, max_instances=2)}
    )
    with cloud.at_once():
        cloud.submit(2, only="a")
        cloud.submit(2, only="b")
    assert Counter((one.request.provider, one.request.type_name) for one in cloud.live()) == {
        ("aws", "b"): 2,
        ("ovh", "a"): 2,
    }


def test_room_is_made_at_a_second_provider_when_the_first_has_no_spare():
    cloud = Overflow({name: provider(TYPES, max_instances=1) for name in ("aws", "ovh")})
    with cloud.at_once():
        cloud.give("a")
        cloud.give("b", at="ovh")
        cloud.submit(2, only="a")
    assert (cloud.running(), cloud.ended()) == ([1], [("b", "room_wanted")])


@pytest.mark.parametrize(
    ("limit", "count"),
    [({"max_instances": 5}, 2), ({"max_hourly_spend": "0.3"}, 3), ({"monthly_budget": "0.45"}, 4)],
)
def test_limits_count_slots_and_exact_money(limit, count):
    cloud = with_aws(types={"a": kind(0.1, slots=2)}, **limit)
    last = cloud.submit(6)
    assert len(cloud.rented()) == count
    assert next(iter(limit)) in cloud.why(last)[0].message


def test_a_spent_budget_lets_running_jobs_finish_and_starts_none_until_next_month():
    cloud = with_aws(types={"a": kind(1, cpu=2)}, monthly_budget=3)
    cloud.submit()
    cloud.boot()
    cloud.advance(3 * 3600)
    late = cloud.submit()
    assert (cloud.running(), cloud.codes(late)) == ([1], ["cloud_limit"])
    cloud.release(1)
    cloud.vanish()
    assert (cloud.ended(), cloud.state.providers["aws"].spent) == (
        [("a", "provider_closed")],
        {"2027-03": 3 * 10**6},
    )
    cloud.advance(31 * 86400 - 3 * 3600)
    assert cloud.rented() == ["a", "a"]


@pytest.mark.parametrize("count", [1, 2])
def test_a_spent_budget_does_not_rent_and_end_free_instances_in_a_loop(count):
    cloud = with_aws(types={"a": kind(1, cpu=2), "free": kind(0)}, monthly_budget=1)
    cloud.submit(cpu=2)
    cloud.boot()
    cloud.advance(3600)
    cloud.submit(count=count)
    cloud.apply(cloud={"warm_pools": {"free": {"min_ready": 1}}})
    assert cloud.rented() == ["a"]


def test_a_warm_pool_stays_and_is_refilled_as_it_is_used():
    cloud = with_aws({"warm_pools": {"a": {"min_ready": 2}}})
    cloud.boot()
    cloud.advance(3600)
    assert (cloud.rented(), cloud.ended()) == (["a", "a"], [])
    job = cloud.submit()
    assert (cloud.running(), len(cloud.live())) == ([job], 3)
    cloud.boot()
    cloud.release(job)
    cloud.advance(60)
    assert len(cloud.live()) == 2


def test_warm_instances_are_dealt_to_queues_by_weight_and_kept_for_them():
    pools = {"warm_pools": {"a": {"min_ready": 4, "queues": {"ci": 3, "gate": 1}}}}
    cloud = Overflow(
        {"aws": provider(TYPES)}, queues={"ci": {"cloud": True}, "gate": {"cloud": True}}, cloud=pools
    )
    cloud.boot()
    cloud.submit()
    gated = cloud.submit(queue="gate")
    assert cloud.running() == [gated]
    assert Counter(one.request.queue for one in cloud.live() if not one.was_used) == {
        "ci": 3,
        "gate": 1,
        None: 1,
    }


def test_a_warm_pool_gives_way_to_a_job_but_not_to_one_that_the_budget_stops_anyway():
    types, pools = {"a": kind(1), "big": kind(5, cpu=4)}, {"warm_pools": {"a": {"min_ready": 1}}}
    cloud = with_aws(pools, types, max_instances=1)
    cloud.submit(cpu=4)
    assert [one.request.type_name for one in cloud.live()] == ["big"]
    cloud = with_aws(pools, types, max_instances=1, monthly_budget=6)
    cloud.boot()
    cloud.advance(2 * 3600)
    cloud.submit(cpu=4)
    assert cloud.ended() == []

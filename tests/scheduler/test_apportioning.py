"""The tables of demands and rooms restate the allocator scenarios of OpenStack's Nodepool."""

from collections import Counter
from itertools import combinations
from random import Random

import pytest

from tenure.scheduler.apportioning import Cost, Want, apportion, deal

UNLIMITED = 10**18


def want(name, count, providers, slots=1, price=0):
    """Each letter of `providers` is one."""
    return Want(name, count, dict.fromkeys(providers, Cost(slots, price)))


def slots(**free):
    return {provider: Cost(count, UNLIMITED) for provider, count in free.items()}


def rooms_left(wants, rooms, grants):
    left = dict(rooms)
    for each in wants:
        for provider, count in grants.get(each.type, {}).items():
            cost, room = each.offers[provider], left[provider]
            left[provider] = Cost(room.slots - count * cost.slots, room.price - count * cost.price)
    return left


def granted(wants, rooms):
    """The sum for each want, having checked that no limit is passed and that nothing more would fit."""
    grants = apportion(wants, rooms)
    assert all(split and min(split.values()) > 0 for split in grants.values())
    left = rooms_left(wants, rooms, grants)
    for provider, room in rooms.items():
        assert left[provider].slots >= min(room.slots, 0)
        assert left[provider].price >= min(room.price, 0)
    sums = [sum(grants.get(each.type, {}).values()) for each in wants]
    for each, count in zip(wants, sums, strict=True):
        assert count <= each.demand
        if count < each.demand:
            for provider, cost in each.offers.items():
                assert cost.slots > left[provider].slots or cost.price > max(left[provider].price, 0)
    return sums


def rounds(wants, rooms, count):
    """The same demand and room again and again. Only the starvation carries over."""
    for _ in range(count):
        sums = granted(wants, rooms)
        yield sums
        wants = [
            each._replace(starved_rounds=0 if got else each.starved_rounds + 1)
            for each, got in zip(wants, sums, strict=True)
        ]


@pytest.mark.parametrize("demand", [1, 2, 3, 4])
@pytest.mark.parametrize("offers", [["a"], ["a", "a"], ["ab", "ab"], ["a", "ab"]], ids="+".join)
def test_ample_room_meets_all_demand(offers, demand):
    wants = [want(f"t{index}", demand, providers) for index, providers in enumerate(offers)]
    assert granted(wants, slots(a=10, b=10)) == [demand] * len(offers)


def test_three_small_demands_are_all_met():
    assert granted([want(name, 1, "a") for name in "xyz"], slots(a=10)) == [1, 1, 1]


@pytest.mark.parametrize("first", ["a", "ab"])
@pytest.mark.parametrize("room", [4, 2])
def test_two_types_fill_two_providers_evenly(first, room):
    assert granted([want("x", 4, first), want("y", 4, "ab")], slots(a=room, b=room)) == [room, room]


@pytest.mark.parametrize(
    ("demands", "room", "shares"),
    [([10, 10], 4, [2, 2]), ([30, 10], 8, [6, 2]), ([10, 20, 70], 10, [1, 2, 7])],
)
def test_scarce_room_is_shared_in_proportion_to_demand(demands, room, shares):
    wants = [want(f"t{index}", demand, "a") for index, demand in enumerate(demands)]
    assert granted(wants, slots(a=room)) == shares


def test_demand_is_shared_in_proportion_to_free_room():
    assert apportion([want("x", 10, "abc")], slots(a=10, b=30, c=60)) == {"x": {"a": 1, "b": 3, "c": 6}}


def test_single_instances_of_many_types_spread_over_providers():
    grants = apportion([want(name, 1, "ab") for name in "wxyz"], slots(a=10, b=10))
    assert sum(map(Counter, grants.values()), Counter()) == {"a": 2, "b": 2}


def test_a_provider_without_limits_takes_the_demand():
    assert apportion([want("x", 50, "ab", price=7)], slots(a=10, b=UNLIMITED)) == {"x": {"b": 50}}


def test_the_type_with_the_fewest_providers_goes_first():
    grants = apportion([want("free", 10, "ab"), want("pinned", 10, "a")], slots(a=4, b=1))
    assert grants == {"free": {"b": 1}, "pinned": {"a": 4}}


def test_an_instance_takes_all_of_its_slots():
    assert apportion([want("x", 4, "a", slots=2)], slots(a=4)) == {"x": {"a": 2}}


def test_hourly_spend_bounds_the_room():
    rooms = {"a": Cost(100, 2_500_000), "b": Cost(100, -1)}
    assert apportion([want("x", 9, "ab", price=1_000_000)], rooms) == {"x": {"a": 2}}


def test_a_free_type_is_not_held_back_by_spend():
    assert apportion([want("x", 3, "a")], {"a": Cost(5, -1)}) == {"x": {"a": 3}}


@pytest.mark.parametrize("names", ["x", "xy"])
def test_negative_room_counts_as_none(names):
    grants = apportion([want(name, 5, "ab") for name in names], slots(a=-5, b=20))
    assert grants == {name: {"b": 5} for name in names}


def test_no_demand_no_offer_and_no_known_provider_get_nothing():
    assert apportion([want("x", 0, "a"), want("y", 1, ""), want("z", 1, "b")], slots(a=5)) == {}


def test_a_type_leaves_a_provider_to_one_that_has_no_other_room():
    grants = apportion([want("x", 1, "bc"), want("y", 2, "ac")], slots(a=0, b=1, c=2))
    assert grants == {"x": {"b": 1}, "y": {"c": 2}}


def test_grants_move_along_a_chain_to_make_room():
    wants = [want("x", 1, "bc")._replace(starved_rounds=2), want("y", 1, "ab")._replace(starved_rounds=1)]
    grants = apportion([*wants, want("z", 1, "a")], slots(a=1, b=1, c=1))
    assert grants == {"x": {"c": 1}, "y": {"b": 1}, "z": {"a": 1}}


def test_several_small_grants_move_for_one_large():
    wants = [want(name, 1, "ab")._replace(starved_rounds=1) for name in "xy"]
    grants = apportion([*wants, want("large", 1, "a", slots=4)], slots(a=4, b=2))
    assert grants == {"x": {"b": 1}, "y": {"b": 1}, "large": {"a": 1}}


SHARED = ["ab"] * 8
TWO_PINNED = ["a", "b", *["ab"] * 6]


@pytest.mark.parametrize(
    ("offers", "demands", "a", "b"),
    [
        (SHARED, [1] * 8, 1, 0),
        (SHARED, [1] * 8, 4, 4),
        (SHARED, [100, *[1] * 7], 1, 1),
        (TWO_PINNED, [1] * 8, 1, 1),
        (TWO_PINNED, [20] * 8, 1, 1),
        (TWO_PINNED, [1] * 8, 4, 4),
    ],
)
def test_every_round_is_full_and_each_of_eight_types_is_served_in_any_eight_rounds(offers, demands, a, b):
    wants = [want(f"t{index}", demands[index], providers) for index, providers in enumerate(offers)]
    history = list(rounds(wants, slots(a=a, b=b), 20))
    assert {sum(sums) for sums in history} == {a + b}
    for start in range(len(history) - 7):
        assert all(map(any, zip(*history[start : start + 8], strict=True)))


def test_a_large_type_is_not_starved_by_small_ones():
    wants = [want("small", 100, "a"), want("large", 1, "a", slots=4)]
    assert list(rounds(wants, slots(a=4), 2)) == [[4, 0], [0, 1]]


def random_case(random, providers, types, most, cost):
    names = [f"p{index}" for index in range(providers)]
    wants = [
        Want(
            f"t{index}",
            random.randint(0, most),
            {name: cost() for name in random.sample(names, random.randint(1, min(providers, 3)))},
            random.choice([0, 0, 1, 5]),
        )
        for index in range(types)
    ]
    fair = most * types // providers
    return wants, {name: Cost(random.randint(-2, fair + 1), random.randint(-5, 9 * fair)) for name in names}


def maximum_flow(wants, capacities):
    """Equals the smallest cut: some providers in full, and all demand that can go to any other."""
    return min(
        sum(capacities[name] for name in cut)
        + sum(each.demand for each in wants if set(each.offers) - set(cut))
        for size in range(len(capacities) + 1)
        for cut in combinations(capacities, size)
    )


def test_instances_of_one_cost_reach_the_maximum_flow():
    random = Random(1)
    for _ in range(500):
        cost = Cost(random.randint(1, 2), random.randint(1, 6))
        wants, rooms = random_case(
            random, random.randint(1, 6), random.randint(1, 8), 6, lambda cost=cost: cost
        )
        capacities = {
            name: max(0, min(room.slots // cost.slots, room.price // cost.price))
            for name, room in rooms.items()
        }
        assert sum(granted(wants, rooms)) == maximum_flow(wants, capacities), (wants, rooms)


@pytest.mark.parametrize(("cases", "providers", "types", "most"), [(500, 4, 6, 6), (1, 8, 48, 400)])
def test_mixed_costs_pass_no_limit_and_leave_no_room_that_would_fit(cases, providers, types, most):
    random = Random(2)
    for _ in range(cases):
        wants, rooms = random_case(
            random, providers, types, most, lambda: Cost(random.randint(1, 4), random.randint(0, 20))
        )
        capacities = {name: max(room.slots, 0) for name, room in rooms.items()}
        assert sum(granted(wants, rooms)) <= maximum_flow(wants, capacities)


@pytest.mark.parametrize(
    ("count", "weights", "current", "dealt"),
    [
        (4, {"a": 1, "b": 1}, {}, {"a": 2, "b": 2}),
        (9, {"a": 1, "b": 1, "c": 1}, {}, {"a": 3, "b": 3, "c": 3}),
        (4, {"a": 1, "b": 1, "c": 1}, {"c": 10}, {"a": 2, "b": 2}),
        (8, {"a": 3, "b": 1}, {}, {"a": 6, "b": 2}),
        (4, {"a": 3, "b": 1}, {"a": 4}, {"a": 2, "b": 2}),
        (2, {"a": 0, "b": 1}, {"b": 50, "gone": 3}, {"b": 2}),
        (0, {"a": 1}, {}, {}),
        (3, {}, {}, {}),
    ],
)
def test_warm_nodes_are_dealt_by_weight_and_levelled(count, weights, current, dealt):
    assert deal(count, weights, current) == dealt

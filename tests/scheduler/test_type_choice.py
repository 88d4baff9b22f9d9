"""Which types a job may rent, best first. Most cases restate the tests of Arvados's dispatcher."""

import pytest

from support.overflow import Overflow, kind, provider, spec_of
from tenure.domain.errors import Invalid
from tenure.scheduler.demand import demand_of

GB, GIB = 10**9, 2**30


def sized(price, gigabytes, cpu, disk=2, **settings):
    return kind(price, memory=round(gigabytes * GB), cpu=cpu, disk=disk * GIB, **settings)


def with_gpu(price, capability, driver, gpu=1):
    return sized(price, 2, 4, gpu=gpu, attributes={"gpu.capability": capability, "gpu.driver": driver})


def choice(types, cloud=None, **request):
    state = Overflow({"aws": provider(types)}, cloud=cloud).state
    return [offer.name for offer in demand_of(state, spec_of(**request)).rental.offers]


SMALL, COSTLY = sized(1.1, 1, 2), sized(4.4, 4, 8)
REQUEST = {"memory": 1_850_392_406, "cpu": 2, "disk": 2 * GIB}
LESSER = {**REQUEST, "memory": 1_169_590_642}
GPUS = {
    "costly": with_gpu(4.4, "9.0", "11.0", gpu=2),
    "low_capability": with_gpu(2.1, "8.0", "11.0"),
    "best": with_gpu(2.2, "9.0", "11.0"),
    "low_driver": with_gpu(2.1, "9.0", "10.0"),
    "cheap_gpu": with_gpu(2.0, "8.0", "10.0"),
    "unreadable": with_gpu(1.9, "twelve", "twelve"),
    "no_gpu": sized(1.1, 2, 4),
}
CHEAPEST_ONLY = {"price_factor": 1}


@pytest.mark.parametrize(
    ("types", "expected"),
    [
        ({"costly": COSTLY, "best": sized(2.2, 2, 4), "small": SMALL}, ["best"]),
        ({"costly": COSTLY, "a": sized(2.2, 2, 4), "b": sized(2.2, 4, 4), "small": SMALL}, ["b", "a"]),
        ({"small": SMALL, "b": sized(2.2, 4, 4), "a": sized(2.2, 2, 4), "costly": COSTLY}, ["b", "a"]),
        ({"little_disk": sized(2.2, 2, 4, 1), "best": sized(3.3, 4, 4), "costly": COSTLY}, ["best"]),
        ({"little_memory": sized(2.2, 1.2, 4), "best": sized(3.3, 4, 4), "costly": COSTLY}, ["best"]),
    ],
)
def test_the_cheapest_type_that_fits_is_chosen_and_more_memory_breaks_a_tie(types, expected):
    assert choice(types, CHEAPEST_ONLY, **REQUEST) == expected


def test_a_tie_goes_to_memory_then_cpus_then_disk_then_the_name():
    types = {"e": sized(1, 2, 2, 1), "a": sized(1, 2, 2, 1), "b": sized(1, 2, 2, 2), "c": sized(1, 2, 4, 1)}
    assert choice({**types, "d": sized(1, 4, 1, 1)}, memory=GB, cpu=1) == ["d", "c", "b", "a", "e"]


def test_types_up_to_one_and_a_half_times_the_cheapest_are_eligible():
    types = {
        "at_3.4": sized(3.4, 8, 8, 64),
        "at_3.0": sized(3.0, 8, 8, 16),
        "at_2.6": sized(2.6, 4, 8, 16),
        "at_2.4": sized(2.4, 4, 8, 4),
        "at_2.2": sized(2.2, 2, 4, 4),
        "at_2.0": sized(2.0, 2, 4, 2),
        "little_memory": sized(1.1, 1, 2, 16),
        "little_disk": sized(1.0, 2, 2, 1),
    }
    assert choice(types, **LESSER) == ["at_2.0", "at_2.2", "at_2.4", "at_2.6", "at_3.0"]


def test_a_price_factor_of_one_keeps_the_ties_and_a_lower_one_is_refused():
    types = {"a": kind(1), "b": kind(1), "c": kind(1.1)}
    assert choice(types, CHEAPEST_ONLY) == ["a", "b"]
    with pytest.raises(Invalid, match="Give 1 or more"):
        choice(types, {"price_factor": 0.5})


@pytest.mark.parametrize("order", [1, -1])
def test_a_free_type_rules_out_all_that_cost_money(order):
    assert choice(dict([("free", kind(0)), ("paid", kind(5))][::order])) == ["free"]


@pytest.mark.parametrize(("memory", "expected"), [(950_000_000, "a"), (950_000_001, "b")])
def test_the_memory_overhead_is_kept_from_jobs_to_the_byte(memory, expected):
    types = {
        "a": sized(1, 1, 1, memory_overhead=50_000_000),
        "b": sized(2, 2, 1, memory_overhead=100_000_000),
    }
    assert choice(types, memory=memory) == [expected]


def test_a_large_overhead_rules_out_a_type_that_would_fit_without_it():
    types = {"nearly": sized(2.2, 4, 4, memory_overhead=3_070_431_308), "best": sized(3.3, 8, 4)}
    assert choice(types, **{**REQUEST, "memory": 1_111_111_110}) == ["best"]


def test_spot_is_only_for_preemptible_jobs_which_can_fall_back_to_on_demand():
    types = {
        "costly": sized(4.4, 4, 8, spot=True),
        "almost_best": sized(2.2, 2, 4),
        "best": sized(2.2, 2, 4, spot=True),
        "small": sized(1.1, 1, 2, spot=True),
    }
    assert choice(types, preemptible=True, **LESSER) == ["best", "almost_best"]
    assert choice(types, **LESSER) == ["almost_best"]


@pytest.mark.parametrize(
    ("gpu", "capability", "driver", "expected"),
    [
        (1, "9.0", "11.0", ["best"]),
        (2, "9.0", "11.0", ["costly"]),
        (1, "8.0", "11.0", ["low_capability"]),
        (1, "9.0", "10.0", ["low_driver"]),
        (1, "10.0", "10.0", []),
    ],
)
def test_a_type_must_have_the_gpus_and_versions_asked_for(gpu, capability, driver, expected):
    rules = [f"gpu.capability version >= {capability}", f"gpu.driver version >= {driver}"]
    assert choice(GPUS, CHEAPEST_ONLY, gpu=gpu, constraints=rules, **LESSER) == expected


def test_a_job_with_no_gpus_takes_a_type_with_none_and_a_blank_version_is_refused():
    assert choice(GPUS, CHEAPEST_ONLY, **LESSER) == ["no_gpu"]
    with pytest.raises(Invalid):
        choice(GPUS, gpu=1, constraints=["gpu.capability version >="])


def test_versions_are_not_compared_as_decimals():
    types = {"new": with_gpu(2, "9.0", "11.10"), "old": with_gpu(1, "9.0", "11.1")}
    assert choice(types, gpu=1, constraints=["gpu.driver version >= 11.2"]) == ["new"]


@pytest.mark.parametrize(
    "asked", [{"memory": 10_396_361_273}, {"memory": 11_695_906_421}, {"cpu": 20}, {"disk": 2 * GIB}]
)
def test_a_job_that_fits_no_type_is_refused_with_what_is_wrong_with_each(asked):
    types = {"one": sized(1.1, 1, 2, 0), "two": sized(2.2, 2, 4, 0), "four": sized(4.4, 4, 8, 1)}
    with pytest.raises(Invalid) as refusal:
        Overflow({"aws": provider(types)}).submit(**asked)
    (reason,) = refusal.value.facts["reasons"]
    assert reason["code"] == "no_instance_fits"
    assert reason["types"] == {f"{name} of aws": "is too small" for name in types}


def test_having_no_types_is_another_refusal():
    with pytest.raises(Invalid, match="No provider offers any type"):
        Overflow({"aws": provider({})}).submit()


def test_a_disabled_provider_does_not_price_the_others_out():
    cloud = Overflow({"aws": provider({"dear": kind(5)}), "ours": provider({"free": kind(0)}, enabled=False)})
    cloud.submit()
    assert cloud.rented() == ["dear"]

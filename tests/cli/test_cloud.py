"""The cloud's commands. The server launches nothing for a provider with the driver of simulations."""

import pytest

ADD = "provider add aws --driver virtual --type m5.large:cpu=32,memory=8GiB,price=0.107,cpu.kind=xeon"
FILE = """
providers:
  aws:
    driver: virtual
    monthly_budget: 999999999.999999
    setup: |
      echo one
      echo two
    types:
      m5.large: {resources: {cpu: 2, memory: 8GiB}, memory_overhead: 600MiB, price: PRICE}
cloud:
  price_factor: 2
  warm_pools: {m5.large: {min_ready: 1}}
"""


def test_a_provider_is_added_rented_from_steered_and_removed(tenure):
    tenure(f"{ADD} --monthly-budget 50 --max-instances 4")
    assert "exists" in tenure(ADD, 1).err
    tenure("queue set default --cloud")
    assert tenure("submit --project vision --cpu 32 --supervisor --json").json["supervisor"]
    assert "An instance of m5.large at aws must boot" in tenure("why 1").out
    assert (
        " ".join(tenure("provider").out.split()[-9:])
        == "aws virtual enabled 1/4 0.107 0.00 50.00 1 requested"
    )
    assert all(word in tenure("provider aws").out for word in ("cpu.kind=xeon", "aws@1"))
    assert "ovh@1" in tenure("provider terminate ovh@1", 1).err
    assert tenure("provider hold aws@1").out == "Instance aws@1 is requested, and held.\n"
    tenure("provider disable aws")
    assert "has 1 instance" in tenure("provider remove aws", 1).err
    assert tenure("provider terminate 1").out.startswith("Instance aws@1 is gone")
    assert tenure("provider instances").out == "No instances.\n"
    tenure("provider remove aws")


def test_setting_a_provider_changes_only_what_is_named(tenure):
    tenure(f"{ADD} --monthly-budget 50 --option a=1 --option b=2")
    changes = "--type m5.large:price=0.000001,spot=true --option a= --unset monthly-budget --idle-timeout 0"
    shown = tenure(f"provider set aws {changes} --json").json
    (kind,) = shown["types"].values()
    assert (kind["price"], kind["spot"], kind["resources"]["cpu"]) == (0.000001, True, 32)
    assert (shown["options"], shown["monthly_budget"], shown["idle_timeout"]) == ({"b": "2"}, None, 0)
    assert tenure("provider set aws --remove-type m5.large --json").json["types"] == {}


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("provider add aws --driver ec3 --type a:cpu=1,price=1", 1, "ec2"),
        ("provider add aws --driver virtual --type a:cpu=1", 2, "price"),
        ("provider add aws --driver virtual --type a:cpu=1,price=$1", 1, "with no currency"),
        ("provider hold aws", 1, "is not an instance"),
    ],
)
def test_a_slip_is_named(tenure, line, status, words):
    assert words in tenure(line, status).err


def test_the_settings_of_the_cloud_and_its_warm_pools_are_changed(tenure):
    tenure(ADD)
    tenure("queue create ci --cloud")
    assert tenure("cloud set --max-running-jobs 5 --price-factor 2 --json").json["max_running_jobs"] == 5
    assert tenure("cloud set --max-running-jobs unlimited --json").json["max_running_jobs"] is None
    assert "2 for ci=3" in tenure("cloud warm m5.large 2 --queue ci=3").out
    assert tenure("provider instances aws").out.count("kept for ci") == 2
    assert tenure("cloud warm m5.large 0 --json").json["warm_pools"] == {}


def test_a_cluster_file_keeps_prices_exact_and_names_the_line_of_a_bad_one(tenure, tmp_path):
    file = tmp_path / "cloud.yaml"
    file.write_text(FILE.replace("PRICE", "0.1070001"))
    assert "line 10" in tenure(f"apply {file}", 1).err
    file.write_text(FILE.replace("PRICE", "0.107001"))
    assert "No queue has `cloud: true`" in tenure(f"apply {file}").err
    assert "already matches" in tenure(f"apply {file}").out
    tenure("provider set aws --max-instances 3")
    assert all(money in tenure("provider aws").out for money in ("0.107001", "999,999,999.999999"))

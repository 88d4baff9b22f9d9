"""Schemathesis against a real server on loopback, whose every provider is a cloud on paper."""

from contextlib import suppress
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi import checks

from support.calls import ADMIN_TOKEN
from support.cluster import Cluster
from support.furnished import IDS, NAMES, example_call, furnish
from support.paper_cloud import PaperCloud
from tenure.domain.errors import Invalid
from tenure.domain.times import parse_duration

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


class Fuzzed(NamedTuple):
    route: str
    statuses: list[int]
    failures: list[str]


def fuzz(folder, *, number, examples, modes=tuple(GenerationMode), wanted=lambda route: True):
    """Yields what each route did. The log must verify afterwards."""
    with Cluster(folder, load_driver=PaperCloud().load) as cluster:
        tokens = furnish(cluster)
        schema = schemathesis.openapi.from_url(f"{cluster.url}/openapi.json")
        schema.config.generation.update(with_security_parameters=False)
        operations = [result.ok() for result in schema.get_all_operations()]
        for operation in sorted(operations, key=lambda one: one.method.upper() == "DELETE"):
            if wanted(operation.label):
                token = tokens["owner"] if operation.path.endswith("/environment") else ADMIN_TOKEN
                if operation.definition.raw.get("description") == "Roles: node.":
                    token = tokens["node"]
                yield _fuzz_one(operation, token, number, examples, modes)
    cluster.verify()


def _fuzz_one(operation, token, number, examples, modes):
    statuses, failures = [], []

    @seed(number)
    @settings(
        max_examples=examples,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.one_of([operation.as_strategy(generation_mode=mode) for mode in modes]), st.randoms())
    def run(case, chance):
        _aim(case, chance)
        reply = case.call(headers={"Authorization": f"Bearer {token}"}, allow_redirects=False, timeout=60)
        statuses.append(reply.status_code)
        try:
            case.validate_response(reply, checks=CHECKS)
        except FailureGroup as group:
            faults = "; ".join(f"{one.title}: {one.message}" for one in group.exceptions)
            failures.append(
                f"{operation.label}: {faults}\n  {reply.request.url}\n  {reply.request.body!r:.999}"
            )

    run()
    return Fuzzed(operation.label, statuses, failures)


def _aim(case, chance):
    """Random names find nothing and random bodies fail at their first field, so most get real parts."""
    noun, path = [*case.path.split("/"), ""][2], case.path_parameters or {}
    if chance.random() < 0.8:
        path.update({key: (NAMES if key == "name" else IDS)[noun] for key in path})
    target, sound = example_call(case.method.upper(), case.path, case.operation.definition.raw)
    if sound is not None and isinstance(case.body, dict) and chance.random() < 0.7:
        kept = chance.sample(sorted(case.body), min(len(case.body), chance.randint(0, 2)))
        case.body = sound | {name: case.body[name] for name in kept}
    if isinstance(query := case.query, dict):
        if chance.random() < 0.7:
            for name in chance.sample(sorted(query), max(0, len(query) - chance.randint(0, 2))):
                del query[name]
            case.headers.pop("Idempotency-Key", None)
            query.update(parse_qsl(urlsplit(target).query))
        with suppress(Invalid):
            for wait in query["wait"] if isinstance(query.get("wait"), list) else [query.get("wait", "")]:
                parse_duration(str(wait), "wait")
                query["wait"] = "0.01s"
    if noun == "tokens" and case.method.upper() == "DELETE" and str(path.get("id")).lstrip("0") == "1":
        # The fuzzer's own.
        path["id"] = IDS[noun]

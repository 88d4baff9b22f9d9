"""The OpenAPI document is valid, and true of the server."""

from openapi_schema_validator import OAS31Validator
from openapi_spec_validator import OpenAPIV31SpecValidator

from tenure.api.routes.catalog import ROUTES


def test_the_document_is_valid_and_has_every_route(cluster):
    document = cluster.get("/openapi.json", token=None)
    OpenAPIV31SpecValidator(document).validate()
    assert all(route.method.lower() in document["paths"][route.path] for route in ROUTES)


def test_replies_match_their_schemas(cluster):
    cluster.node("gpu-01", cpu=4, gpu=1)
    cluster.project("vision", private={"cpu": "unlimited"})
    cluster.release(cluster.submit("vision", cpu=1))
    for _ in range(2):
        cluster.submit("vision", gpu=0.75, time_limit=60)
    document = cluster.get("/openapi.json")
    for route in ROUTES:
        if route.method == "GET" and "{" not in route.path:
            content = document["paths"][route.path]["get"]["responses"]["200"]["content"]
            schema = content["application/json"]["schema"] | {"components": document["components"]}
            OAS31Validator(schema).validate(cluster.get(route.path))

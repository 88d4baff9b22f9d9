"""The OpenAPI 3.1 document, generated from the routes and their msgspec types."""

import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from msgspec import json

from .responses import PROBLEM_TYPE
from .routing import READERS, Route
from .schemas.common import Problem

_Schema = dict[str, Any]

_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "For 24 hours, a repeat changes nothing and returns the object as it is now.",
    "schema": {"type": "string"},
}


def document(routes: Sequence[Route]) -> _Schema:
    types = list(
        {Problem: None} | {kind: None for route in routes for kind in (route.body, route.reply) if kind}
    )
    references, components = json.schema_components(types, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(types, references, strict=True))
    paths: dict[str, _Schema] = {
        path: {"get": {"summary": summary, "security": [], "responses": {"200": {"description": "OK"}}}}
        for path, summary in (
            ("/healthz", "Whether the process is alive"),
            ("/readyz", "Whether this server can write the log; 503 if not"),
            ("/openapi.json", "This document"),
        )
    }
    paths["/metrics"] = {
        "get": {
            "summary": "Metrics, as Prometheus text",
            "description": f"Roles: {', '.join(sorted(READERS))}.",
            "responses": {
                "200": {"description": "Success", "content": {"text/plain": {"schema": {"type": "string"}}}},
                "default": _refusal(schemas),
            },
        }
    }
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Tenure", "version": version("tenure")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, schemas: dict[Any, _Schema]) -> _Schema:
    operation: _Schema = {
        "operationId": "_".join([route.method.lower(), *re.findall(r"[\w-]+", route.path)[1:]]).replace(
            "-", "_"
        ),
        "summary": route.summary,
        "description": f"Roles: {', '.join(sorted(route.roles))}.",
        "tags": [route.path.split("/")[2]],
        "parameters": _parameters(route),
        "responses": {
            str(route.status): {
                "description": "Success",
                "content": {"application/json": {"schema": schemas[route.reply]}},
            },
            "default": _refusal(schemas),
        },
    }
    if route.also:
        operation["responses"][str(route.status)]["content"][route.also] = {"schema": {"type": "string"}}
    if route.body and route.method == "PATCH":
        patch = {
            "schema": {"type": "object", "description": f"A JSON merge patch of a {route.body.__name__}."}
        }
        operation["requestBody"] = {
            "required": True,
            "content": {"application/merge-patch+json": patch, "application/json": patch},
        }
    elif route.body:
        operation["requestBody"] = {
            "required": True,
            "content": {"application/json": {"schema": schemas[route.body]}},
        }
    return operation


def _refusal(schemas: dict[Any, _Schema]) -> _Schema:
    return {"description": "A refusal", "content": {PROBLEM_TYPE: {"schema": schemas[Problem]}}}


def _parameters(route: Route) -> list[_Schema]:
    parameters: list[_Schema] = [
        {
            "name": name,
            "in": "path",
            "required": True,
            "schema": {"type": "integer" if name == "id" else "string"},
        }
        for name in re.findall(r"{(\w+)}", route.path)
    ]
    query = json.schema(route.query)["$defs"][route.query.__name__]
    required = query["required"]
    for name, schema in query["properties"].items():
        # A parameter is absent, never null.
        given = next((option for option in schema.get("anyOf", ()) if option.get("type") != "null"), schema)
        parameters.append({"name": name, "in": "query", "required": name in required, "schema": given})
    return parameters if route.method == "GET" else [*parameters, _IDEMPOTENCY_KEY]

"""What an instance is launched with. It holds the instance's token, so it is kept beside the log."""

import shlex

from ...domain.instance import Instance
from ...domain.provider import ProviderSettings
from .driver import Launch

_USER_DATA = """#!/bin/sh
set -e
{setup}
export TENURE_URL={url} TENURE_TOKEN={token}
setsid sh -c 'while :; do "$@" && break; sleep 5; done' agent tenure agent {arguments} \\
  >/var/log/tenure-agent.log 2>&1 </dev/null &
"""


def launch_record(
    instance: Instance, settings: ProviderSettings, server_urls: str, token: str
) -> dict[str, str]:
    arguments = shlex.join(["--name", instance.name, *settings.agent_arguments])
    url = settings.join_url or server_urls
    user_data = _USER_DATA.format(
        setup=settings.setup, url=shlex.quote(url), token=token, arguments=arguments
    )
    return {"url": url, "token": token, "arguments": arguments, "user_data": user_data}


def launch_from(instance: Instance, record: dict[str, str]) -> Launch:
    request = instance.request
    return Launch(
        name=instance.name,
        client_token=request.client_token,
        flavor=request.type.flavor,
        is_spot=request.type.spot,
        zone=request.zone,
        user_data=record["user_data"],
        agent_arguments=shlex.split(record["arguments"]),
        agent_environment={"TENURE_URL": record["url"], "TENURE_TOKEN": record["token"]},
    )

"""Providers, their instances, and the settings of cloud overflow."""

from collections.abc import Callable
from functools import partial

from ...domain.instance import Instance
from ...service.commands import providers
from ...service.moment import Moment
from ...service.transaction import Transaction
from ...service.writer import Repeat
from ..call import Call
from ..kinds import CLOUD, PROVIDER
from ..routing import Routes
from ..schemas.cloud import InstanceView
from ..schemas.common import Page
from ..schemas.queries import InstancesQuery, ReadQuery, WriteQuery
from ..views.cloud import instance_by_id, instance_page, instance_view
from .settings import add_collection_routes, add_settings_routes

routes = Routes()
add_collection_routes(routes, PROVIDER)
add_settings_routes(routes, CLOUD)


@routes.add(
    "GET /v1/instances", "List the instances that are not gone", Page[InstanceView], query=InstancesQuery
)
async def list_instances(call: Call[InstancesQuery]) -> object:
    return await call.read(partial(instance_page, call.query), call.query.at)


@routes.add("GET /v1/instances/{id}", "Read an instance that is not gone", InstanceView)
async def read(call: Call[ReadQuery]) -> object:
    return await call.read(partial(instance_by_id, call.number("instance")), call.query.at)


@routes.add("POST /v1/instances/{id}/hold", "Keep an instance, with no new work on it", InstanceView)
async def hold(call: Call[WriteQuery]) -> object:
    return await _steer(call, partial(providers.hold_instance, held=True))


@routes.add("POST /v1/instances/{id}/resume", "End the hold on an instance", InstanceView)
async def resume(call: Call[WriteQuery]) -> object:
    return await _steer(call, partial(providers.hold_instance, held=False))


@routes.add("POST /v1/instances/{id}/drain", "Shut an instance down once it is empty", InstanceView)
async def drain(call: Call[WriteQuery]) -> object:
    return await _steer(call, providers.drain_instance)


@routes.add("POST /v1/instances/{id}/terminate", "Shut an instance down now; its jobs lose it", InstanceView)
async def terminate(call: Call[WriteQuery]) -> object:
    return await _steer(call, providers.terminate_instance)


async def _steer(call: Call[WriteQuery], command: Callable[[Transaction, Instance], None]) -> InstanceView:
    instance_id = call.number("instance")

    def steer(transaction: Transaction) -> Instance:
        instance = providers.find_instance(transaction.state, instance_id)
        command(transaction, instance)
        return instance

    def reply(moment: Moment, result: Instance | Repeat) -> InstanceView:
        is_repeat = isinstance(result, Repeat)
        return instance_view(
            moment, providers.find_instance(moment.state, instance_id) if is_repeat else result
        )

    return await call.write(steer, reply)

"""Serves the function over gRPC. It converts protobuf, keeps the deadline, and gives every failure a result."""

import asyncio
import ssl
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from crossplane.function import logging, resource, response, runtime
from crossplane.function.proto.v1 import run_function_pb2 as fnv1
from crossplane.function.proto.v1 import run_function_pb2_grpc as grpcv1

from nodeyard.function.compose import Answer, Call, compose
from nodeyard.model.settings import Settings
from nodeyard.util.errors import InputError, NodeyardError

_LONGEST_RUN = 100.0
# After the first share of the caller's time no cloud call starts, and after the second none is waited for.
_READING_SHARE, _WAITING_SHARE = 0.8, 0.9
_CALLS_AT_ONCE = 16
# A request repeats every composed resource, which for hundreds of pools passes gRPC's default of 4 MB.
_OPTIONS = [("grpc.max_receive_message_length", 64 * 2**20), ("grpc.so_reuseport", 0)]


class Function(grpcv1.FunctionRunnerServiceServicer):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._threads = ThreadPoolExecutor(_CALLS_AT_ONCE)
        self._log = logging.get_logger()

    async def RunFunction(self, request: fnv1.RunFunctionRequest, context: Any) -> fnv1.RunFunctionResponse:
        remaining = context.time_remaining()
        allowed = _LONGEST_RUN if remaining is None else min(remaining, _LONGEST_RUN)
        deadline = time.monotonic() + allowed * _READING_SHARE
        work = asyncio.get_running_loop().run_in_executor(self._threads, _respond, request, deadline, self._settings)
        try:
            reply = await asyncio.wait_for(work, allowed * _WAITING_SHARE)
        except TimeoutError:
            reply = _fatal(request, "the deadline came while a call to the cloud was still unanswered")
        except NodeyardError as error:
            reply = _fatal(request, str(error))
        except Exception as error:
            # Only the type and the place are logged, because the text of an unforeseen error could hold a credential.
            self._log.error("unexpected failure", stack="".join(traceback.format_tb(error.__traceback__)))
            reply = _fatal(request, f"unexpected {type(error).__name__}; the function's log says where")
        for result in reply.results:
            write = self._log.error if result.severity == fnv1.SEVERITY_FATAL else self._log.debug
            write(result.message, tag=request.meta.tag)
        return reply


def serve(address: str, certificates: Path | None, settings: Settings, *, debug: bool) -> None:
    """Serves until SIGTERM. Without certificates, it serves anyone in plain text."""
    logging.configure(logging.Level.DEBUG if debug else logging.Level.INFO)
    credentials = _mutual_tls(certificates) if certificates else None
    logging.get_logger().info("starting", address=address, mutual_tls=credentials is not None)
    try:
        runtime.serve(Function(settings), address, creds=credentials, insecure=credentials is None, options=_OPTIONS)
    except RuntimeError as error:
        raise InputError(f"cannot listen on {address}", fix="give a free HOST:PORT as --address") from error


def _mutual_tls(folder: Path) -> Any:
    """gRPC reports a bad certificate only as a failure to listen, so they are tried here first."""
    try:
        trial = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        trial.load_cert_chain(folder / "tls.crt", folder / "tls.key", password="")
        trial.load_verify_locations(folder / "ca.crt")
        return runtime.load_credentials(str(folder))
    except OSError as error:
        fix = "the folder must hold tls.crt, tls.key and ca.crt, as PEM"
        raise InputError(f"cannot use these certificates: {error.strerror}", file=str(folder), fix=fix) from error


def _respond(request: fnv1.RunFunctionRequest, deadline: float, settings: Settings) -> fnv1.RunFunctionResponse:
    answers = {**request.extra_resources, **request.required_resources}
    call = Call(
        input=resource.struct_to_dict(request.input),
        composite=resource.struct_to_dict(request.observed.composite.resource),
        observed={key: resource.struct_to_dict(each.resource) for key, each in request.observed.resources.items()},
        desired=frozenset(request.desired.resources),
        credentials={name: dict(each.credential_data.data) for name, each in request.credentials.items()},
        fetched={key: [resource.struct_to_dict(item.resource) for item in each.items] for key, each in answers.items()},
        deadline=deadline,
        settings=settings,
    )
    return _filled(_start(request), compose(call))


def _start(request: fnv1.RunFunctionRequest) -> fnv1.RunFunctionResponse:
    reply = response.to(request)
    observed = request.observed.composite.resource
    resource.update(reply.desired.composite, {key: observed[key] for key in ("apiVersion", "kind") if key in observed})
    return reply


def _fatal(request: fnv1.RunFunctionRequest, message: str) -> fnv1.RunFunctionResponse:
    reply = _start(request)
    response.fatal(reply, message)
    return reply


def _filled(reply: fnv1.RunFunctionResponse, answer: Answer) -> fnv1.RunFunctionResponse:
    for key, document in answer.resources.items():
        resource.update(reply.desired.resources[key], document)
        reply.desired.resources[key].ready = fnv1.READY_TRUE if key in answer.ready else fnv1.READY_FALSE
    for key, wanted in answer.requirements.items():
        response.require_resources(
            reply, key, wanted.api_version, wanted.kind, match_name=wanted.name, namespace=wanted.namespace
        )
        # Crossplane 1 reads only the older field.
        reply.requirements.extra_resources[key].CopyFrom(reply.requirements.resources[key])
    for warning in answer.warnings:
        response.warning(reply, warning)
    if answer.summary:
        response.normal(reply, answer.summary)
    return reply

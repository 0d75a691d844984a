"""DescribeConfigs. Each resource succeeds or fails alone."""

import logging
from collections.abc import Iterable, Mapping

from kbroker.api.admin.config_resources import (
    ConfigResourceType,
    check_is_this_broker,
    configured_node,
    each_config_resource,
    guarded_as,
    unknown_resource_type,
)
from kbroker.api.dispatch.call import Call
from kbroker.api.dispatch.handler import handles
from kbroker.api.dispatch.pacing import check_repeats, paced
from kbroker.broker.runtime.safe_writes import Steps
from kbroker.config.descriptions import (
    REGISTRY_ENDPOINT,
    ConfigSource,
    Description,
    describe_broker,
    describe_cluster_defaults,
    describe_group,
    describe_topic,
    describe_topic_defaults,
)
from kbroker.security.resources import Operation
from kbroker.topics.names import check_topic_name
from kbroker_protocol.errors import ErrorCode, KafkaError
from kbroker_protocol.messages.describe_configs import (
    DescribeConfigsRequest,
    DescribeConfigsResource,
    DescribeConfigsResourceResult,
    DescribeConfigsResponse,
    DescribeConfigsResult,
    DescribeConfigsSynonym,
)

_LOG4J_LEVELS = {logging.DEBUG: "DEBUG", logging.INFO: "INFO", logging.WARNING: "WARN", logging.ERROR: "ERROR"}


def _refuse(call: Call, request: DescribeConfigsRequest, error: KafkaError) -> DescribeConfigsResponse:
    return DescribeConfigsResponse(results=[_not_described(wanted, error) for wanted in request.resources])


@handles(
    DescribeConfigsRequest, versions=range(5), access=each_config_resource(Operation.DESCRIBE_CONFIGS), refuse=_refuse
)
@paced
def describe_configs(call: Call, request: DescribeConfigsRequest) -> Steps[DescribeConfigsResponse]:
    if len(request.resources) > (limit := call.config.request_max_config_resources):
        message = f"The request names too many resources: request.max.config.resources is {limit}."
        raise KafkaError(ErrorCode.INVALID_REQUEST, message)
    check_repeats(call, ((wanted.resource_type, wanted.resource_name) for wanted in request.resources))
    for wanted in request.resources:
        if wanted.resource_type not in set(ConfigResourceType):
            raise unknown_resource_type(wanted.resource_type)
    topic_defaults = describe_topic_defaults(call.config)
    response = DescribeConfigsResponse()
    for wanted in request.resources:
        yield None
        names = set(wanted.configuration_keys or ())
        try:
            call.check(*guarded_as(wanted))
            described = _describe(call, wanted, topic_defaults)
            configs = [_entry(request, each) for each in described if not names or each.name in names]
            response.results.append(DescribeConfigsResult(0, "", wanted.resource_type, wanted.resource_name, configs))
        except KafkaError as error:
            response.results.append(_not_described(wanted, error))
    return response


def _describe(
    call: Call, wanted: DescribeConfigsResource, topic_defaults: Mapping[str, Description]
) -> Iterable[Description]:
    config, name = call.config, wanted.resource_name
    match wanted.resource_type:
        case ConfigResourceType.TOPIC:
            check_topic_name(name)
            return describe_topic(topic_defaults, call.topic(name).config)
        case ConfigResourceType.BROKER if configured_node(call, name) is None:
            return describe_cluster_defaults(config)
        case ConfigResourceType.BROKER if wanted.configuration_keys == [REGISTRY_ENDPOINT]:
            endpoint = call.cluster.registry_endpoint
            return [Description(REGISTRY_ENDPOINT, endpoint, ConfigSource.DEFAULT, is_read_only=True)]
        case ConfigResourceType.BROKER:
            ids = {"node.id": call.node.id, "broker.id": call.node.id, "cluster.id": call.cluster.id}
            return describe_broker(config, ids | {"log.dirs": config.log_dirs})
        case ConfigResourceType.BROKER_LOGGER:
            check_is_this_broker(call, name)
            return [Description("root", _log_level(), ConfigSource.BROKER_LOGGER, is_read_only=True)]
        case ConfigResourceType.GROUP if name:
            return describe_group(config, call.cluster.group_configs.of(name))
    if not name:
        raise KafkaError(ErrorCode.INVALID_REQUEST, "A group or a metrics subscription needs a name.")
    return []  # Telemetry is not served.


def _log_level() -> str:
    logger = logging.getLogger("kbroker")
    return next((name for level, name in _LOG4J_LEVELS.items() if logger.isEnabledFor(level)), "FATAL")


def _entry(request: DescribeConfigsRequest, described: Description) -> DescribeConfigsResourceResult:
    synonyms = described.synonyms if request.include_synonyms else ()
    return DescribeConfigsResourceResult(
        name=described.name,
        value=described.value,
        read_only=described.is_read_only,
        is_default=described.source is ConfigSource.DEFAULT,
        config_source=described.source,
        is_sensitive=described.is_sensitive,
        synonyms=[DescribeConfigsSynonym(each.name, each.value, each.source) for each in synonyms],
        config_type=described.type_code,
        documentation=described.documentation if request.include_documentation else None,
    )


def _not_described(wanted: DescribeConfigsResource, error: KafkaError) -> DescribeConfigsResult:
    return DescribeConfigsResult(error.code, error.message, wanted.resource_type, wanted.resource_name)

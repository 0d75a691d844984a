"""Admin requests in brief."""

from kbroker.api.admin.config_resources import ConfigResourceType
from kbroker.config.edits import EditOperation
from kbroker_protocol.messages import alter_client_quotas, alter_configs, incremental_alter_configs
from kbroker_protocol.messages.create_partitions import (
    CreatePartitionsAssignment,
    CreatePartitionsRequest,
    CreatePartitionsTopic,
)
from kbroker_protocol.messages.describe_client_quotas import ComponentData, DescribeClientQuotasRequest
from kbroker_protocol.messages.describe_configs import DescribeConfigsRequest, DescribeConfigsResource

TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP = ConfigResourceType
SET, DELETE, APPEND, SUBTRACT = EditOperation


def grow(topic, count, assignments=None, **fields):
    assignments = assignments and [CreatePartitionsAssignment(broker_ids) for broker_ids in assignments]
    return CreatePartitionsRequest([CreatePartitionsTopic(topic, count, assignments)], timeout_ms=30_000, **fields)


def describe(resource_type, name, *keys):
    return DescribeConfigsRequest([DescribeConfigsResource(resource_type, name, list(keys) or None)], True)


def edit(resource_type, name, *edits, **fields):
    """Each edit is a name, an operation and a value."""
    configs = [incremental_alter_configs.AlterableConfig(*each) for each in edits]
    resource = incremental_alter_configs.AlterConfigsResource(resource_type, name, configs)
    return incremental_alter_configs.IncrementalAlterConfigsRequest([resource], **fields)


def replace(resource_type, name, values, **fields):
    configs = [alter_configs.AlterableConfig(*each) for each in values.items()]
    return alter_configs.AlterConfigsRequest(
        [alter_configs.AlterConfigsResource(resource_type, name, configs)], **fields
    )


def set_quotas(entity, quotas, **fields):
    """A quota of None is removed."""
    parts = [alter_client_quotas.EntityData(*part) for part in entity.items()]
    operations = [alter_client_quotas.OpData(key, value or 0.0, value is None) for key, value in quotas.items()]
    entry = alter_client_quotas.RequestEntryData(parts, operations)
    return alter_client_quotas.AlterClientQuotasRequest([entry], **fields)


def find_quotas(*components, **fields):
    """Each component is an entity type, a type of match and a name."""
    return DescribeClientQuotasRequest([ComponentData(*each) for each in components], **fields)

"""Takes a new broker's id from ZooKeeper's sequence. A cluster also uses up the ids that follow it."""

import logging
import threading
from concurrent.futures import Future

from kbroker.config import BrokerConfig
from kbroker.zookeeper import nodes
from kbroker.zookeeper.claim import check_is_ours
from kbroker.zookeeper.errors import ZooKeeperError
from kbroker.zookeeper.session import open_session

logger = logging.getLogger(__name__)

_PATIENCE_S = 2
_RETRY_S = 0.1


def generate_broker_id(config: BrokerConfig) -> int:
    """The first id of the sequence if ZooKeeper does not answer in time. Raises ForeignZooKeeper."""
    sequence_number: Future[int] = Future()
    given_up = threading.Event()

    def ask() -> None:
        while not sequence_number.done():
            try:
                with open_session(config) as session:
                    check_is_ours(session, config.cluster_id, own_session_ids=())
                    if not given_up.is_set():
                        taken = [session.touch(nodes.BROKER_SEQUENCE) for _ in range(config.cluster_brokers)]
                        sequence_number.set_result(taken[0])
            except ZooKeeperError as trouble:
                logger.debug("No broker id from ZooKeeper yet: %s", trouble)
            except Exception as error:
                sequence_number.set_exception(error)
            if given_up.wait(_RETRY_S):
                return

    threading.Thread(target=ask, name="kbroker-zookeeper-id", daemon=True).start()
    try:
        return config.reserved_broker_max_id + sequence_number.result(_PATIENCE_S)
    except TimeoutError:
        return config.reserved_broker_max_id + 1
    finally:
        given_up.set()

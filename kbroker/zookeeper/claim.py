"""Takes a ZooKeeper for this cluster, having first made sure that it is nobody else's."""

from collections.abc import Callable, Collection

from kbroker.zookeeper import nodes
from kbroker.zookeeper.errors import ForeignZooKeeper
from kbroker.zookeeper.session import Session


def check_is_ours(
    session: Session,
    cluster_id: str | None,
    own_session_ids: Collection[int | None],
    on_change: Callable[..., None] | None = None,
) -> dict[str, int]:
    """Only reads. Returns our ephemeral nodes' paths, each with the session that owns it, which may have ended."""
    if stored := session.read(nodes.CLUSTER_ID):
        if (found_id := nodes.read_cluster_id(stored.content)) != cluster_id:
            raise ForeignZooKeeper(session.address, f"belongs to the cluster {found_id}")
    elif session.children(nodes.TOPICS):
        raise ForeignZooKeeper(session.address, "holds another cluster's topics")
    holders = {f"{nodes.BROKER_IDS}/{name}": f"broker {name}" for name in session.children(nodes.BROKER_IDS, on_change)}
    ours = {}
    for path, holder in (holders | {nodes.CONTROLLER: "controller"}).items():
        if node := session.read(path, on_change):
            if node.owner_session_id not in own_session_ids:
                raise ForeignZooKeeper(session.address, f"already has a live {holder}")
            ours[path] = node.owner_session_id
    return ours


def raise_controller_epoch(session: Session) -> int:
    stored = session.read(nodes.CONTROLLER_EPOCH)
    epoch = int(stored.content) + 1 if stored and stored.content.isdigit() else 1
    session.write({nodes.CONTROLLER_EPOCH: b"%d" % epoch})
    return epoch


def take(session: Session, path: str, content: bytes, own_session_ids: Collection[int] = ()) -> bool:
    """False if one of our brokers was first. A stranger may have passed the check at the same moment as this one."""
    if session.create_ephemeral(path, content):
        return True
    if (winner := session.read(path)) and winner.owner_session_id not in own_session_ids:
        raise ForeignZooKeeper(session.address, "has just been taken by another live broker")
    return False

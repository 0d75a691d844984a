"""The cluster's nodes and the links between them. All that passes between nodes asks here, so a test can cut it."""

from kbroker.broker.node import Node

NO_CONTROLLER = -1


class Links:
    def __init__(self) -> None:
        self.nodes: dict[int, Node] = {}
        """Each one's latest run, whether or not that has ended."""
        self.live: set[int] = set()
        """Those that the controller counts on. An isolated node is among them until its session times out."""
        self.controller_id = NO_CONTROLLER
        self.isolated: set[int] = set()
        self.held: set[int] = set()
        """They copy nothing from their leaders."""

    def running(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.is_running]

    def connects(self, one: int, other: int) -> bool:
        is_cut = one != other and (one in self.isolated or other in self.isolated)
        return not is_cut and self.nodes[one].is_running and self.nodes[other].is_running

    def reaches_controller(self, node_id: int) -> bool:
        return self.controller_id != NO_CONTROLLER and self.connects(node_id, self.controller_id)

    def replicates(self, leader_id: int, follower_id: int) -> bool:
        return follower_id not in self.held and self.connects(leader_id, follower_id)

"""Leaders, followers and failover: runs the controller's and the leaders' rules against the nodes and the clock."""

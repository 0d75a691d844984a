"""The transaction coordinator, its log, and the markers that commit or abort."""

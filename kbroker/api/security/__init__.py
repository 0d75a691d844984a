"""Logins, credentials and the ACL calls."""

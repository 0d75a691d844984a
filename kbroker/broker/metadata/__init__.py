"""The metadata log, and the tables that it stores."""

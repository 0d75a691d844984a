"""More of what the Python fixture can do, for tests in other languages. The work is done in `kbroker.control`."""

"""`kbroker serve`: running a broker as the whole process."""

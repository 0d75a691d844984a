"""Looking at a running broker, waiting on it and steering it, for whatever front end asks.

Everything here runs on the broker's loop, and costs the broker nothing until it is called.
"""

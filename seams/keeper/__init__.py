"""The keeper: a small process beside a worker that starts commands, spools their output and records their exit.

It imports only the standard library, so that it starts quickly and keeps running through an upgrade.
"""

"""Keeps a program's libraries loaded on a host from one run to the next. See docs/rounds.md.

Each SuperNode, and the server's supervisor, has a standby process of its own, since libraries read variables
such as CUDA_VISIBLE_DEVICES as they load. It never imports the app, and each run gets a new fork of it.
"""

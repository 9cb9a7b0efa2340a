"""Moves all of a message's objects in one exchange, where Flower makes a request for each array and chunk.

Flower still announces, stores and confirms each message. What a transfer leaves undone goes Flower's way.
"""

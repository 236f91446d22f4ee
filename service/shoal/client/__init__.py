"""Shoal's Python client. It speaks only HTTP, and raises the errors of `shoal.errors`."""

from shoal.client.answers import Answers
from shoal.client.blocking import Client
from shoal.client.calls import AsyncClient
from shoal.errors import ShoalError

__all__ = ["Answers", "AsyncClient", "Client", "ShoalError"]

"""A run at work: readings in over HTTP, and forecasts, their accuracy and a live map out."""

from roadcast.service.app import create_app
from roadcast.service.live import Live
from roadcast.service.server import serve

__all__ = ["Live", "create_app", "serve"]

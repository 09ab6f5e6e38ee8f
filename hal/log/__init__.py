"""Logs, in MCAP: one format for the simulator, the bench and the car. docs/logs.md describes it."""

from hal.log.reader import Log
from hal.log.records import FORMAT_VERSION, Header, Image, LogEntry, Truth
from hal.log.writer import LogWriter

__all__ = ["FORMAT_VERSION", "Header", "Image", "Log", "LogEntry", "LogWriter", "Truth"]

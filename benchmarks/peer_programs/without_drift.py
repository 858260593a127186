"""`marginserve` with drift monitoring taken out, to measure what it costs."""

from marginserve.cli.main import main
from marginserve.serving.watch.drift import DriftMonitor

DriftMonitor.sample = lambda *_: None
main()

"""What a topic needs to state its cases."""

from benchmarks.harness.case import Answer, Case, Peer, RPeer

__all__ = ["Answer", "Case", "Peer", "RPeer"]

"""What runs on a participant's own machine."""

from fedsense_participant.participant import Participant, join

__all__ = ["Participant", "join"]

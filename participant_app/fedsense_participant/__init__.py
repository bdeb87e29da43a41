"""What runs on a participant's own machine."""

from fedsense_participant.audit import audit_task
from fedsense_participant.participant import Participant, join

__all__ = ["Participant", "audit_task", "join"]

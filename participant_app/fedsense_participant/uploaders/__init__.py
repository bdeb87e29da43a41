"""How an agent's update gets from the device into a round."""

from fedsense.round.methods import Methods
from fedsense_participant.uploaders.edge import EdgeUploader
from fedsense_participant.uploaders.masked import MaskedUploader
from fedsense_participant.uploaders.plain import PlainUploader

# The participant's side of each upload protocol, by its name. A peer sends anchors by itself.
_UPLOADERS = {"edge": EdgeUploader, "masked": MaskedUploader}


def uploader_for(methods: Methods) -> type[PlainUploader]:
    return _UPLOADERS.get(methods.uploads.name, PlainUploader)

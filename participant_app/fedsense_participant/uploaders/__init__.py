"""How an agent's update gets from the device into a round."""

from fedsense_participant.offer import Offer
from fedsense_participant.uploaders.edge import EdgeUploader
from fedsense_participant.uploaders.masked import MaskedUploader
from fedsense_participant.uploaders.plain import PlainUploader


def uploader_for(offer: Offer) -> type[PlainUploader]:
    if not offer.methods.intake.takes_uploads:
        return EdgeUploader
    return MaskedUploader if offer.spec.settings.privacy.secure_aggregation else PlainUploader

"""How an agent's update gets from the device into a round."""

from fedsense_participant.couriers.direct import Direct
from fedsense_participant.couriers.masked import Masked
from fedsense_participant.couriers.relayed import Relayed
from fedsense_participant.offer import Offer


def courier_for(offer: Offer) -> type[Direct]:
    if not offer.methods.intake.takes_uploads:
        return Relayed
    return Masked if offer.spec.settings.privacy.secure_aggregation else Direct

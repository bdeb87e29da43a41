"""A payout plug-in with a flaw, on which the task of the bundle `unjudged` ended."""

from fedsense.rules.payout.equal import Equal


class Fragile(Equal):
    def appraise(self, scene, scales):
        if len(scales) == 2:
            raise ZeroDivisionError
        return super().appraise(scene, scales)

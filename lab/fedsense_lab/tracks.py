"""What a result adds where a task has several models."""

from fedsense.wire.records import Record


class Tracks(Record):
    # The names of each coalition's or group's members.
    groups: list[list[str]]
    # Forks: the score of the merged model, on the same tests.
    merged_score: float | None = None
    # Coalitions: by forecast, and then by who trades together.
    daily_cost: dict[str, dict[str, float]] | None = None

    def rows(self) -> dict[str, str]:
        rows = {
            "Tested": "each member's own model",
            "Members of each group": ", ".join(str(len(group)) for group in self.groups),
        }
        if self.merged_score is not None:
            rows["Score of the merged model"] = f"{self.merged_score:.4g} (this one is exported)"
        if self.daily_cost:
            rows["Costs take the target as"] = "load less generation, in kW"
        for forecast, cost in (self.daily_cost or {}).items():
            together, alone = cost["coalitions"], cost["alone"]
            rows[f"Cost a day, {forecast} forecasts"] = f"{together:.2f} ({alone:.2f} alone)"
        return rows

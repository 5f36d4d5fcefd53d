"""The leaderboard's reward."""


def reward(o0: int, oz: int, final: int) -> float:
    """Instructions removed, as a share of those that -Oz removes."""
    return (o0 - final) / max(o0 - oz, 1)

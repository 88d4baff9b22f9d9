"""Where projects and users stand in the fair-share order."""

from .common import Number, Numbers, View


class UserShareView(View):
    user: str
    rank: int
    decayed_use: Numbers


class ShareView(View):
    """`entitled` is its part of all shares, and `received` its part of all decayed use of the shared pool.

    Rank 1 goes first. `decayed_use` is in resource-hours.
    """

    project: str
    share: Number
    entitled: float
    received: float
    rank: int
    decayed_use: Numbers
    users: list[UserShareView]

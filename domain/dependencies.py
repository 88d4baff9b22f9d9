"""What a job waits for before it may start."""

from enum import StrEnum

from msgspec import Struct


class Condition(StrEnum):
    """Success is ending as `completed`, and failure is any other end. An array succeeds if all of it does."""

    SUCCESS = "success"
    FAILURE = "failure"
    ANY = "any"


class Dependency(Struct, frozen=True, omit_defaults=True):
    """`target` is the id of a job, or of an array."""

    target: int
    on: Condition = Condition.SUCCESS
    is_array: bool = False

    def verdict(self, *, is_over: bool, has_failed: bool) -> bool | None:
        """True once it is met, False once it no longer can be, and None until then."""
        if has_failed and self.on is Condition.SUCCESS:
            return False
        if not is_over:
            return None
        return has_failed or self.on is not Condition.FAILURE

    def __str__(self) -> str:
        verb = {Condition.SUCCESS: "succeed", Condition.FAILURE: "fail", Condition.ANY: "end"}[self.on]
        return f"{'array' if self.is_array else 'job'} {self.target} to {verb}"

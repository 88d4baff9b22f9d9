"""Faults of the log itself. Their text is for the operator."""


class LogError(Exception):
    pass


class LogInUse(LogError):
    pass


class LogFault(LogError):
    """Something wrong at one position."""

    def __init__(self, position: int, fault: str) -> None:
        super().__init__(position, fault)
        self.position = position
        self.fault = fault


class LogDamaged(LogFault):
    def __str__(self) -> str:
        return f"The log is damaged at position {self.position}: {self.fault}."


class LogTooNew(LogError):
    def __init__(self, what: str) -> None:
        super().__init__(what)

    def __str__(self) -> str:
        return f"The log was written by a newer Tenure ({self.args[0]}). Upgrade to open it."

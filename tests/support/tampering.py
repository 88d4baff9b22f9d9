"""Changes to a test's own database, made behind the server's back."""


def execute(storage, statement, *, audit=False):
    """Runs SQL on the log, or on the audit tables, and returns any rows."""
    engine = storage.audit_engine() if audit else storage.log_engine()
    try:
        with engine.begin() as connection:
            result = connection.exec_driver_sql(statement)
            return result.all() if result.returns_rows else None
    finally:
        engine.dispose()


def overwrite(file, offset, data):
    with file.open("r+b") as opened:
        opened.seek(offset)
        opened.write(data)
